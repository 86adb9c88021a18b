"""Cross-validation folds: the rows that each fold model trains, stops early and is tested on.

Rows are assigned in groups that are never split up. A group is the rows of one time, the rows that
share a value of `validation.group`, the copies of a row, or a single row.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..data.types import Floats, Rows, Targets

# A smaller dataset has no holdout by default, and so no refit.
MIN_ROWS_FOR_HOLDOUT = 2_000
# In leave-one-out, the share of the remaining rows that is used for early stopping.
INNER_SHARE = 0.2
# A split by time scores only the latest rows, in short blocks. A fold model with little history, or
# one tested long after its last training row, says little about the delivered model.
MAX_SCORED_SHARE_BY_TIME, MAX_BLOCK_SHARE_BY_TIME = 0.45, 0.075


@dataclass(frozen=True)
class Fold:
    train: Rows
    validation: Rows
    test: Rows


@dataclass(frozen=True)
class Splits:
    folds: tuple[Fold, ...]
    holdout: Rows  # kept from the whole search
    groups: Rows  # each row's group, numbered from 0 (in order of time, in a split by time)
    kind: Literal["folds", "fixed", "leave_one_out"]
    by_time: bool = False
    is_holdout_reserved: bool = False  # the user's own test set, on which nothing ever trains
    by_group: bool = False  # by a column of entities, and not only to keep copies together


@dataclass(frozen=True)
class Scheme:
    folds: int | Literal["leave_one_out"] | None = None
    fixed: float | None = None
    holdout: float | Rows = 0.0  # a share to set aside, or the rows of the user's own test set
    by_time: bool = False  # the groups are numbered in order of time
    by_group: bool = False


def make_splits(targets: Targets, groups: Rows, scheme: Scheme, seed: int) -> Splits:
    assigner = _FoldAssigner(targets, groups, scheme.by_time, np.random.default_rng(seed))
    if isinstance(scheme.holdout, np.ndarray):
        is_held = np.isin(assigner.order, groups[scheme.holdout])
        searched, held, is_reserved = assigner.order[~is_held], assigner.order[is_held], True
    else:
        (searched, held), is_reserved = assigner.set_aside(assigner.order, scheme.holdout), False
    kind: Literal["folds", "fixed", "leave_one_out"]
    if scheme.fixed is not None:
        rest, test = assigner.set_aside(searched, scheme.fixed)
        parts = [(*assigner.set_aside(rest, scheme.fixed / (1 - scheme.fixed)), test)]
        kind = "fixed"
    elif isinstance(scheme.folds, int):
        parts, kind = assigner.folds(searched, scheme.folds), "folds"
    else:
        parts = [
            (*assigner.set_aside(searched[searched != group], INNER_SHARE), np.array([group]))
            for group in np.sort(searched)
        ]
        kind = "leave_one_out"
    folds = tuple(Fold(*map(assigner.rows_of, part)) for part in parts)
    holdout = assigner.rows_of(held)
    return Splits(folds, holdout, groups, kind, scheme.by_time, is_reserved, scheme.by_group)


class _FoldAssigner:
    """Sorts the groups, by time or by target, and takes folds and holdouts from that order."""

    def __init__(
        self, targets: Targets, groups: Rows, by_time: bool, random: np.random.Generator
    ) -> None:
        self._groups, self._by_time, self._random = groups, by_time, random
        self._sizes = np.bincount(groups)
        count = len(self._sizes)
        self.order: Rows = np.arange(count)
        if not by_time:
            self.order = np.lexsort((random.random(count), -self._sizes, self._strata(targets)))

    def _strata(self, targets: Targets) -> Rows:
        count = len(self._sizes)
        if targets.task == "regression":
            means = np.bincount(self._groups, targets.values[:, 0]) / self._sizes
            ranks = np.lexsort((self._random.random(count), means)).argsort()
            return ranks // max(20, count // 50)
        # A group with several classes counts as its rarest, which most needs stratifying.
        labels = targets.values.astype(np.int64)
        rarity = np.bincount(labels).argsort(kind="stable").argsort()
        strata = np.full(count, len(rarity))
        np.minimum.at(strata, self._groups, rarity[labels])
        return strata

    def set_aside(self, order: Rows, share: float) -> tuple[Rows, Rows]:
        """The other groups, and `share` of them: the latest, or evenly spaced in the order."""
        if self._by_time:
            taken = self._positions(order) > 1 - share
        else:
            marks = np.floor(np.arange(len(order) + 1) * share + self._random.random())
            taken = np.diff(marks) > 0
        return order[~taken], order[taken]

    def folds(self, order: Rows, folds: int) -> list[tuple[Rows, Rows, Rows]]:
        """The training, validation and test groups of each fold."""
        if self._by_time:
            blocks = np.split(order, self._block_starts(order, folds + 1))
            return [
                (np.concatenate(blocks[: i + 1]), blocks[i + 1], blocks[i + 2])
                for i in range(folds)
            ]
        fold = np.arange(len(order)) % folds
        pairs = [((i + 1) % folds, i) for i in range(folds)]
        return [
            (order[(fold != stop) & (fold != test)], order[fold == stop], order[fold == test])
            for stop, test in pairs
        ]

    def _block_starts(self, order: Rows, blocks: int) -> Rows:
        """Where each scored block begins. They have about equally many rows, and none is empty."""
        scored = min(MAX_SCORED_SHARE_BY_TIME, blocks * MAX_BLOCK_SHARE_BY_TIME)
        shares = np.linspace(1 - scored, 1, blocks, endpoint=False)
        starts, steps = self._positions(order).searchsorted(shares), np.arange(blocks)
        return np.maximum.accumulate((starts - steps).clip(1, len(order) - blocks)) + steps

    def _positions(self, order: Rows) -> Floats:
        """The position of each group's middle row among all their rows, from 0 to 1."""
        sizes = self._sizes[order]
        return (sizes.cumsum() - sizes / 2) / max(1, sizes.sum())

    def rows_of(self, groups: Rows) -> Rows:
        return np.flatnonzero(np.isin(self._groups, groups, kind="table")).astype(np.int32)
