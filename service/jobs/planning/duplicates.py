"""Finding the rows that must stay on one side of every split.

A copy of a row flatters the score if it lies across a split. An honest repeat, such as another
customer of the same shop, does not, and keeping those together would leave nothing to learn from.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.types import Inputs, Rows, Targets

# A row is common if it makes up more of the table than this, and occurs more often than this.
COMMON_SHARE, COMMON_COUNT = 0.02, 20
# Rows that repeat the inputs of a common one with another target show that it recurs by itself,
# as a default reading does. One or two may meet a resampled row by chance.
MIN_OTHER_TARGETS = 3
# Repeats count as chance up to this multiple of what independent columns would give.
CHANCE_MARGIN = 1.25
# With fewer kinds of row, counts can share a divisor by chance or by design.
MIN_PATTERNS = 12


def copies(inputs: Inputs, targets: Targets) -> Rows:
    """Number the rows from 0, so that copies share a number."""
    columns, alone = (
        [*inputs.numbers.T, *inputs.categories.T, *_digests(inputs)],
        np.arange(len(inputs)),
    )
    alike = _patterns(columns)
    counts = np.bincount(alike)
    if len(counts) == len(alone):
        return alone
    same = _patterns([alike, *targets.values.reshape(len(alone), -1).T])
    firsts = np.unique(same, return_index=True)[1]
    recurs = _recurs(inputs, alike, same, firsts)
    agree = np.bincount(alike[firsts])[(counts > 1) & ~recurs] == 1
    if len(agree) and agree.mean() >= 0.5 and not _is_chance(inputs, columns, counts):
        return _numbered(np.where(recurs[alike], -1 - alone, alike))
    times = np.bincount(same)
    if len(times) >= MIN_PATTERNS and (repeated := np.gcd.reduce(times)) > 1:
        # The whole table occurs that many times, whatever else repeats within it.
        return _numbered(same.argsort(kind="stable").argsort() // repeated)
    # Honest repeats seldom agree on a number that takes many values.
    is_fine_grained = targets.task == "regression" and len(times) > len(alone) / 2
    if is_fine_grained and not _is_chance(inputs, [alike, *targets.values.T], times):
        return _numbered(np.where(recurs[alike] & (times[same] > COMMON_COUNT), -1 - alone, same))
    return alone


def join_groups(groups: Rows, copies: Rows) -> Rows:
    """Units that part neither a group nor, if it can be helped, the copies of a row."""
    groups = np.unique(groups, return_inverse=True)[1]
    if copies.max() + 1 == len(copies):
        return groups
    from scipy.sparse import coo_array, csgraph

    offset = groups.max() + 1
    nodes = offset + copies.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, offset + copies)), shape=(nodes, nodes))
    joined = csgraph.connected_components(links, directed=False)[1][groups]
    # Matches can chain many groups into one; then the user's groups are the better guide.
    if np.bincount(joined).max() > max(2 * np.bincount(groups).max(), COMMON_SHARE * len(groups)):
        return groups
    return np.unique(joined, return_inverse=True)[1]


def _recurs(inputs: Inputs, alike: Rows, same: Rows, firsts: Rows) -> NDArray[np.bool_]:
    """For each pattern of inputs, whether it is common because new rows will have it too.

    `same` numbers the patterns of inputs and targets together, and `firsts` has a row of each.
    """
    counts = np.bincount(alike)
    is_common = counts > max(COMMON_COUNT, COMMON_SHARE * len(alike))
    if len(counts) < MIN_PATTERNS or not is_common.any():
        return is_common
    has_measurements = bool(inputs.images is not None or inputs.texts) or any(
        len(np.unique(column)) > len(counts) / 2 for column in inputs.numbers[firsts].T
    )
    if is_common.mean() > 0.5 and not has_measurements:
        return is_common  # a few categories, of which new rows can only repeat the combinations
    usual = np.zeros_like(counts)
    np.maximum.at(usual, alike[firsts], np.bincount(same))
    return is_common & (counts - usual >= MIN_OTHER_TARGETS)


def _digests(inputs: Inputs) -> Iterator[np.ndarray]:
    """For each column of images or text, a number that stands for each cell."""
    if inputs.images is not None:
        yield np.array([hash(image.tobytes()) for image in inputs.images])
    for texts in inputs.texts:
        values, edges = texts.characters.values, texts.characters.edges.tolist()
        yield np.array([hash(values[a:b].tobytes()) for a, b in itertools.pairwise(edges)])


def _patterns(columns: Iterable[np.ndarray]) -> Rows:
    digest = None
    for column in columns:
        digest = pl.DataFrame({"so_far": digest, "value": column}).hash_rows()
    assert digest is not None
    return _numbered(digest.to_numpy())


def _numbered(keys: np.ndarray) -> Rows:
    """By first appearance: hashes change between releases of Polars, and folds must not."""
    _, first, positions = np.unique(keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[positions]


def _is_chance(inputs: Inputs, columns: list[np.ndarray], counts: Rows) -> bool:
    if len(columns) == 1:
        # One column always repeats as often as chance says. A number can be learnt between its
        # values, so it can afford caution; a category cannot.
        return bool(inputs.ordered)
    chance = 1.0
    for column in columns:
        chance *= _chance_of_a_match(np.unique(column, return_counts=True)[1])
        if chance * len(inputs) ** 2 < 1:
            return False
    return _chance_of_a_match(counts) <= CHANCE_MARGIN * chance


def _chance_of_a_match(counts: Rows) -> float:
    """That two different rows have the same value."""
    total = float(counts.sum())
    return float((counts * (counts - 1.0)).sum() / (total * (total - 1)))
