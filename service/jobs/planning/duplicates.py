"""Finding the rows that must stay on one side of every split.

A copy of a training row among the test rows makes the score too good. But rows also repeat
naturally, as two customers of one shop do. New data will repeat those too, so they may be split up.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.types import Inputs, Rows, Targets

from ...datasets.load import Examples

# A row is common if it makes up more than this share of the table, and occurs more often than this.
COMMON_SHARE, COMMON_COUNT = 0.02, 20
# Common inputs repeat naturally, as a sensor's default reading does, if this many of their rows
# have another target than the usual one. One or two could match an oversampled row by chance.
MIN_OTHER_TARGETS = 3
# Repeats are put down to chance up to this multiple of what independent columns would give.
CHANCE_MARGIN = 1.25
# With fewer distinct rows, their counts can share a divisor by chance or by design.
MIN_PATTERNS = 12
# Groups that share a copy are merged, unless one would then have more than this share of the rows.
MAX_MERGED_SHARE = 0.25


def copies(inputs: Inputs, targets: Targets) -> Rows:
    """Number the rows from 0, so that copies share a number."""
    columns = [*inputs.numbers.T, *inputs.categories.T, *_digests(inputs)]
    alike, alone = _patterns(columns), np.arange(len(inputs))
    counts = np.bincount(alike)
    if len(counts) == len(alone):
        return alone
    same = _patterns([alike, *targets.values.reshape(len(alone), -1).T])
    firsts = np.unique(same, return_index=True)[1]
    is_natural = _repeats_naturally(inputs, alike, same, firsts)
    agree = np.bincount(alike[firsts])[(counts > 1) & ~is_natural] == 1
    if len(agree) and agree.mean() >= 0.5 and not _is_chance(inputs, columns, counts):
        return _numbered(np.where(is_natural[alike], -1 - alone, alike))
    occurrences = np.bincount(same)
    if len(occurrences) >= MIN_PATTERNS and (repeated := np.gcd.reduce(occurrences)) > 1:
        # The whole table occurs that many times, whatever else repeats within it.
        return _numbered(same.argsort(kind="stable").argsort() // repeated)
    # Natural repeats seldom agree on a target that takes many values.
    is_fine_grained = targets.task == "regression" and len(occurrences) > len(alone) / 2
    if is_fine_grained and not _is_chance(inputs, [alike, *targets.values.T], occurrences):
        is_free = is_natural[alike] & (occurrences[same] > COMMON_COUNT)
        return _numbered(np.where(is_free, -1 - alone, same))
    return alone


def split_groups(examples: Examples, copies: Rows) -> Rows:
    """Number the rows from 0, so that those which no split may separate share a number."""
    if examples.times is not None:  # or a fold would train on the time that it is tested on
        return np.unique(examples.times, return_inverse=True)[1]
    return copies if examples.groups is None else _merge_groups(examples.groups, copies)


def _merge_groups(groups: Rows, copies: Rows) -> Rows:
    if copies.max() + 1 == len(copies):
        return groups
    from scipy.sparse import coo_array, csgraph

    offset = groups.max() + 1
    nodes = offset + copies.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, offset + copies)), shape=(nodes, nodes))
    merged = csgraph.connected_components(links, directed=False)[1][groups]
    # Chance matches can chain most groups into one, which would leave nothing to split.
    limit = max(2 * np.bincount(groups).max(), MAX_MERGED_SHARE * len(groups))
    return groups if np.bincount(merged).max() > limit else merged


def _repeats_naturally(inputs: Inputs, alike: Rows, same: Rows, firsts: Rows) -> NDArray[np.bool_]:
    """For each distinct row of inputs, whether it is common because new data will have it too.

    `alike` numbers the rows by their inputs and `same` by inputs and targets. `firsts` has one row
    for each number of `same`.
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
    """For each column of images or text, a hash of each cell."""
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
    """Numbered by first appearance, since hashes change between releases of Polars."""
    _, first, positions = np.unique(keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[positions]


def _is_chance(inputs: Inputs, columns: list[np.ndarray], counts: Rows) -> bool:
    if len(columns) == 1:
        # A single column gives no evidence. Grouping by a number is safe, since a model can
        # interpolate, but grouping by a category would leave every test value unseen.
        return bool(inputs.ordered)
    chance = 1.0
    for column in columns:
        chance *= _chance_of_a_match(np.unique(column, return_counts=True)[1])
        if chance * len(inputs) ** 2 < 1:
            return False
    return _chance_of_a_match(counts) <= CHANCE_MARGIN * chance


def _chance_of_a_match(counts: Rows) -> float:
    """The probability that two rows have the same value."""
    total = float(counts.sum())
    return float((counts * (counts - 1.0)).sum() / (total * (total - 1)))
