"""Finding the rows that must stay on one side of every split."""

import numpy as np
import polars as pl

from foldwise.trainers.data import Inputs, Rows

# A row that makes up more of the table than this will recur in new data too, and would fill a fold.
COMMON_SHARE, COMMON_COUNT = 0.02, 20
# Repeats count as chance up to this multiple of what independent columns would give.
CHANCE_MARGIN = 1.25


def copies(inputs: Inputs) -> Rows:
    """Number the rows from 0 so that copies share a number, unless they are expected to repeat."""
    rows = len(inputs)
    columns = [*inputs.numbers.T, *inputs.categories.T]
    digest = pl.zeros(rows, pl.UInt64, eager=True)
    for column in columns:
        digest = pl.DataFrame({"so_far": digest, "value": column}).hash_rows()
    _, first, pattern, counts = np.unique(
        digest.to_numpy(), return_index=True, return_inverse=True, return_counts=True
    )
    if len(counts) == rows:
        return np.arange(rows)
    chance = 1.0
    for column in columns:
        chance *= _chance_of_a_match(np.unique(column, return_counts=True)[1])
        if chance * rows**2 < 1:
            break
    if _chance_of_a_match(counts) <= CHANCE_MARGIN * chance:
        return np.arange(rows)
    is_common = counts > max(COMMON_COUNT, COMMON_SHARE * rows)
    # Numbered by first row, since hashes change between releases of Polars and folds must not.
    leader = np.where(is_common[pattern], np.arange(rows), first[pattern])
    return np.unique(leader, return_inverse=True)[1]


def _chance_of_a_match(counts: Rows) -> float:
    """That two different rows have the same value."""
    total = float(counts.sum())
    return float((counts * (counts - 1.0)).sum() / (total * (total - 1)))


def join_groups(groups: Rows, copies: Rows) -> Rows:
    """Units that part neither a group nor the copies of a row."""
    groups = np.unique(groups, return_inverse=True)[1]
    if copies.max() + 1 == len(copies):
        return groups
    from scipy.sparse import coo_array, csgraph

    offset = groups.max() + 1
    nodes = offset + copies.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, offset + copies)), shape=(nodes, nodes))
    joined = csgraph.connected_components(links, directed=False)[1][groups]
    # Chance matches can chain many groups into one; then the user's groups are the better guide.
    if np.bincount(joined).max() > max(2 * np.bincount(groups).max(), COMMON_SHARE * len(groups)):
        return groups
    return np.unique(joined, return_inverse=True)[1]
