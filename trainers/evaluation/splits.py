"""Which rows each member trains, stops and is tested on.

Rows are dealt in units that are never parted: a user's group, the copies of a row, or one row.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..data.types import Floats, Rows, Targets

# The share of the other rows on which a leave-one-out member stops.
INNER_SHARE = 0.2
# By time, only the latest rows are scored: a member with little history says little about a model
# that has all of it. Nor does one that is tested long after its last training row.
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
    groups: Rows  # each row's unit, numbered from 0, and in order of time if split by it
    kind: Literal["folds", "fixed", "leave_one_out"]
    by_time: bool = False
    is_holdout_reserved: bool = False  # the user's own test set, on which nothing ever trains


@dataclass(frozen=True)
class Scheme:
    folds: int | Literal["leave_one_out"] | None = None
    fixed: float | None = None
    holdout: float | Rows = 0.0  # a share to set aside, or the rows of the user's own test set


def make_splits(
    targets: Targets, units: Rows, times: Floats | None, scheme: Scheme, seed: int
) -> Splits:
    assigner = _FoldAssigner(targets, units, times, np.random.default_rng(seed))
    if isinstance(scheme.holdout, np.ndarray):
        is_held = np.isin(assigner.order, assigner.units[scheme.holdout])
        searched, held, is_reserved = assigner.order[~is_held], assigner.order[is_held], True
    else:
        (searched, held), is_reserved = assigner.set_aside(assigner.order, scheme.holdout), False
    kind: Literal["folds", "fixed", "leave_one_out"]
    if scheme.fixed is not None:
        rest, test = assigner.set_aside(searched, scheme.fixed)
        parts = [(*assigner.set_aside(rest, scheme.fixed / (1 - scheme.fixed)), test)]
        kind = "fixed"
    elif isinstance(scheme.folds, int):
        parts, kind = assigner.rotate(searched, scheme.folds), "folds"
    else:
        parts = [
            (*assigner.set_aside(searched[searched != unit], INNER_SHARE), np.array([unit]))
            for unit in np.sort(searched)
        ]
        kind = "leave_one_out"
    folds = tuple(Fold(*map(assigner.rows_of, part)) for part in parts)
    return Splits(
        folds, assigner.rows_of(held), assigner.units, kind, times is not None, is_reserved
    )


class _FoldAssigner:
    """Lines the units up, by time or so that neighbours are alike, and deals from that line."""

    def __init__(
        self, targets: Targets, units: Rows, times: Floats | None, random: np.random.Generator
    ) -> None:
        self._by_time = times is not None
        # Rows of one instant stay together, or a rotation would train on its own present.
        self.units = units if times is None else np.unique(times, return_inverse=True)[1]
        self._sizes = np.bincount(self.units)
        self._random = random
        count = len(self._sizes)
        if self._by_time:
            self.order: Rows = np.arange(count)
        else:
            self.order = np.lexsort((random.random(count), -self._sizes, self._strata(targets)))

    def _strata(self, targets: Targets) -> Rows:
        count = len(self._sizes)
        if targets.task == "regression":
            means = np.bincount(self.units, targets.values[:, 0]) / self._sizes
            ranks = np.lexsort((self._random.random(count), means)).argsort()
            return ranks // max(20, count // 50)
        # A mixed unit goes with its rarest class, which most needs spreading over the folds.
        labels = targets.values.astype(np.int64)
        rarity = np.bincount(labels).argsort(kind="stable").argsort()
        strata = np.full(count, len(rarity))
        np.minimum.at(strata, self.units, rarity[labels])
        return strata

    def set_aside(self, line: Rows, share: float) -> tuple[Rows, Rows]:
        """Part a line into the rest and `share` of it: the latest rows, or evenly spaced units."""
        if self._by_time:
            taken = self._positions(line) > 1 - share
        else:
            marks = np.floor(np.arange(len(line) + 1) * share + self._random.random())
            taken = np.diff(marks) > 0
        return line[~taken], line[taken]

    def rotate(self, line: Rows, folds: int) -> list[tuple[Rows, Rows, Rows]]:
        if self._by_time:
            blocks = np.split(line, self._block_starts(line, folds + 1))
            return [
                (np.concatenate(blocks[: i + 1]), blocks[i + 1], blocks[i + 2])
                for i in range(folds)
            ]
        fold = np.arange(len(line)) % folds
        pairs = [((i + 1) % folds, i) for i in range(folds)]
        return [
            (line[(fold != stop) & (fold != test)], line[fold == stop], line[fold == test])
            for stop, test in pairs
        ]

    def _block_starts(self, line: Rows, blocks: int) -> Rows:
        """Where in the line the scored blocks begin: equal in rows, and none without a unit."""
        scored = min(MAX_SCORED_SHARE_BY_TIME, blocks * MAX_BLOCK_SHARE_BY_TIME)
        shares = np.linspace(1 - scored, 1, blocks, endpoint=False)
        starts, steps = self._positions(line).searchsorted(shares), np.arange(blocks)
        return np.maximum.accumulate((starts - steps).clip(1, len(line) - blocks)) + steps

    def _positions(self, line: Rows) -> Floats:
        """Where each unit's middle row stands among the line's rows, from 0 to 1."""
        sizes = self._sizes[line]
        return (sizes.cumsum() - sizes / 2) / max(1, sizes.sum())

    def rows_of(self, units: Rows) -> Rows:
        chosen = np.zeros(len(self._sizes), dtype=bool)
        chosen[units] = True
        return np.flatnonzero(chosen[self.units]).astype(np.int32)
