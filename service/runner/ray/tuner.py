"""One Tuner for all jobs, which lives on between them so that its workers stay warm."""

import shutil
import time
from collections import deque
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from ..slot_scheduler import MAX_START_SECONDS, SlotScheduler
from .messages import JobTask
from .trainable import TuneTrainable

RESTING_SECONDS = 0.5


class _Searcher(Searcher):
    def __init__(self, slot_scheduler: SlotScheduler) -> None:
        super().__init__()
        self._slot_scheduler = slot_scheduler

    def suggest(self, trial_id: str) -> Any:
        if self._slot_scheduler.should_recycle():
            return Searcher.FINISHED
        work = self._slot_scheduler.next_work(trial_id)
        if work is None:
            # Tune would ask again ten times a second.
            self._slot_scheduler.rest(RESTING_SECONDS)
        return work and {"work": work}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already seen all there is."""

    def save(self, checkpoint_path: str) -> None:
        """The store is the record."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Scheduler(FIFOScheduler):
    def __init__(self, slot_scheduler: SlotScheduler) -> None:
        super().__init__()
        self._slot_scheduler = slot_scheduler
        self._added: deque[tuple[Trial, float]] = deque()
        self._woke_at = 0.0

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self._slot_scheduler.on_report(trial.trial_id, result["report"].pop())
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        # `get_error` reads a copy of this file that only a sync of the experiment would make.
        cause = (
            Path(trial.error_file).read_text(errors="replace") if trial.error_file else "unknown"
        )
        self._slot_scheduler.on_loss(trial.trial_id, cause.strip()[-600:])

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if isinstance(trial.config["work"], JobTask):
            self._added.append((trial, time.monotonic()))

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts pending trials unasked, and gives a trial named here the next free actor.

        That throws away the actor being started for it, so only one that is overdue is named.
        """
        while self._added and self._added[0][0].status != Trial.PENDING:
            self._added.popleft()
        if not self._added or time.monotonic() < self._added[0][1] + MAX_START_SECONDS:
            return None
        if time.monotonic() > self._woke_at + 1:
            self._woke_at = time.monotonic()
            self._slot_scheduler.wake_waiting()
        return self._added[0][0]

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_tuner(slot_scheduler: SlotScheduler, storage: Path) -> None:
    """Returns when the dispatcher asks for a fresh Tuner."""
    tune.Tuner(
        TuneTrainable,
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(slot_scheduler),
            scheduler=_Scheduler(slot_scheduler),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="foldwise",
            storage_path=str(storage),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    for folder in (storage, *storage.parent.glob("session_latest/artifacts")):
        shutil.rmtree(folder, ignore_errors=True)
