"""One job's early stopping, by Tune's schedulers.

They are told rung numbers, not epochs, so trials with different epochs meet at the same share of
their training.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.tune.schedulers import (
    AsyncHyperBandScheduler,
    FIFOScheduler,
    MedianStoppingRule,
    TrialScheduler,
)

from ..schemas.requests import Scheduler

REDUCTION, RUNGS = 3, 3
# A verdict's cost grows with the history, so only this many trials are remembered.
MAX_REMEMBERED = 400


@dataclass(frozen=True)
class _Trial:
    """All that the schedulers read of a trial."""

    trial_id: int


class EarlyStopper:
    def __init__(self, kind: Scheduler, seed: int) -> None:
        self._kind, self._seed = kind, seed
        self._losses: dict[int, list[float]] = {}
        self._scheduler = self._new_scheduler()

    def passes(self, trial: int, loss: float) -> bool:
        """Whether a trial may go on from its next rung, which it reached with this loss."""
        losses = self._losses.pop(trial, [])
        if len(self._losses) >= MAX_REMEMBERED:
            self._forget_the_older_half(keep=(trial, losses))
        self._losses[trial] = [*losses, loss]
        return self._tell(trial, len(losses), loss)

    def _tell(self, trial: int, rung: int, loss: float) -> bool:
        handle = _Trial(trial)
        if rung == 0:
            # Hyperband draws a bracket from NumPy's global generator.
            np.random.seed([self._seed, trial])
            self._scheduler.on_trial_add(None, handle)
        result = {"rung": REDUCTION**rung, "loss": loss}
        return self._scheduler.on_trial_result(None, handle, result) != TrialScheduler.STOP

    def _forget_the_older_half(self, keep: tuple[int, list[float]]) -> None:
        self._losses = dict(list(self._losses.items())[MAX_REMEMBERED // 2 :])
        self._scheduler = self._new_scheduler()
        for trial, losses in [*self._losses.items(), keep]:
            for rung, loss in enumerate(losses):
                self._tell(trial, rung, loss)

    def _new_scheduler(self) -> Any:
        shared: dict[str, Any] = {
            "time_attr": "rung",
            "metric": "loss",
            "mode": "min",
            "grace_period": 1,
        }
        if self._kind == "none":
            return FIFOScheduler()
        if self._kind == "median":
            return _Median(**shared)
        return AsyncHyperBandScheduler(
            **shared,
            max_t=REDUCTION**RUNGS - 1,
            reduction_factor=REDUCTION,
            brackets=RUNGS if self._kind == "hyperband" else 1,
        )


class _Median(MedianStoppingRule):
    def __init__(self, **options: Any) -> None:
        # An endless time slice keeps it from pausing a trial to let others catch up.
        super().__init__(**options, min_time_slice=float("inf"))  # type: ignore[arg-type]

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        # A trial that has ended by itself reports its later rungs, whatever the verdicts were.
        self._stopped_trials.discard(trial)
        return super().on_trial_result(tune_controller, trial, result)
