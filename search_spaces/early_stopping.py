"""The schedulers, which stop trials that are doing worse than others did at the same point.

That point is a rung. A trial has up to three, so trials of different lengths are compared at the
same fraction of their training. The rules are those of Ray Tune's `ASHAScheduler` (Li et al., 2020)
and `MedianStoppingRule`, which a study cannot use because it must work without Ray.
"""

import functools
from collections.abc import Callable
from typing import Literal

import numpy as np

Scheduler = Literal["asha", "median", "hyperband", "none"]

REDUCTION_FACTOR, N_RUNGS = 3, 3
MIN_TRIALS_FOR_MEDIAN = 3
# A decision's cost grows with the history, so only this many trials are remembered.
MAX_REMEMBERED = 400


class EarlyStopper:
    """With `competes(trial, other)`, a trial is compared only with the others that it accepts."""

    def __init__(
        self, scheduler: Scheduler, seed: int, competes: Callable[[int, int], bool] | None = None
    ) -> None:
        self._scheduler, self._seed, self._competes = scheduler, seed, competes
        self._losses: dict[int, list[float]] = {}  # at each rung, by trial; the latest comes last

    def should_continue(self, trial: int, loss: float) -> bool:
        """Record the loss with which a trial has reached its next rung, and decide."""
        own = [*self._losses.pop(trial, []), loss]
        if len(self._losses) >= MAX_REMEMBERED:
            self._losses = dict(list(self._losses.items())[MAX_REMEMBERED // 2 :])
        rung, bracket = len(own) - 1, self._bracket(trial)
        others = [
            losses[: rung + 1]
            for other, losses in self._losses.items()
            if len(losses) > rung and self._bracket(other) == bracket
            if not self._competes or self._competes(trial, other)
        ]
        self._losses[trial] = own
        if self._scheduler == "none" or rung < bracket or not others:
            return True
        if self._scheduler == "median":
            median = np.median(np.mean(others, axis=1))
            return len(others) < MIN_TRIALS_FOR_MEDIAN or bool(min(own) <= median)
        return bool(loss <= np.quantile([each[rung] for each in others], 1 / REDUCTION_FACTOR))

    def _bracket(self, trial: int) -> int:
        """The first rung at which the trial can be stopped. Only Hyperband varies it."""
        return _draw_bracket(self._seed, trial) if self._scheduler == "hyperband" else 0


@functools.lru_cache(8 * MAX_REMEMBERED)
def _draw_bracket(seed: int, trial: int) -> int:
    weights = np.exp(-np.arange(N_RUNGS))
    return int(np.random.RandomState([seed, trial]).choice(N_RUNGS, p=weights / weights.sum()))
