"""All use of Ray Tune. One Tuner runs every job's tasks, and keeps its workers between jobs.

Its searcher and its scheduler only pass Tune's calls on to the `SlotScheduler`.
"""

import shutil
import time
from collections import deque
from dataclasses import astuple
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from ..slot_scheduler import MAX_START_SECONDS, SlotScheduler
from ..tasks import IdleTask
from .executor import TaskExecutor

IDLE_POLL_SECONDS = 0.5


class TuneTrainable(tune.Trainable):
    """One actor runs many tasks, of any job."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        cpus, gpus, memory = astuple(config["task"].resources)
        return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus, "memory": memory}])

    def setup(self, config: dict[str, Any]) -> None:
        self._executor = TaskExecutor(config["task"].resources.cpus)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._updates = self._executor.run(new_config["task"], self.trial_id)
        return True

    def step(self) -> dict[str, Any]:
        # Tune keeps every trial's last result; the scheduler empties the list to free the arrays.
        return {"update": [next(self._updates)]}


class _Searcher(Searcher):
    def __init__(self, slots: SlotScheduler[Any]) -> None:
        super().__init__()
        self._slots = slots

    def suggest(self, trial_id: str) -> Any:
        if self._slots.should_recycle():
            return Searcher.FINISHED
        task = self._slots.next_task(trial_id)
        if task is None:
            # Tune would ask again ten times a second.
            self._slots.wait_for_job(IDLE_POLL_SECONDS)
        return task and {"task": task}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already seen the last result."""

    def save(self, checkpoint_path: str) -> None:
        """Jobs resume from the store, so there is nothing to save."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Scheduler(FIFOScheduler):
    def __init__(self, slots: SlotScheduler[Any]) -> None:
        super().__init__()
        self._slots = slots
        self._added: deque[tuple[Trial, float]] = deque()
        self._woke_at = 0.0

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        goes_on = self._slots.on_update(trial.trial_id, result["update"].pop())
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        # `get_error` reads a copy of this file that only a sync of the experiment would make.
        cause = (
            Path(trial.error_file).read_text(errors="replace") if trial.error_file else "unknown"
        )
        self._slots.on_worker_lost(trial.trial_id, cause.strip()[-600:])

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if not isinstance(trial.config["task"], IdleTask):
            self._added.append((trial, time.monotonic()))

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune starts pending trials by itself, and gives a trial named here the next free actor.

        That throws away the actor being started for it, so only one that is overdue is named.
        """
        while self._added and self._added[0][0].status != Trial.PENDING:
            self._added.popleft()
        if not self._added or time.monotonic() < self._added[0][1] + MAX_START_SECONDS:
            return None
        if time.monotonic() > self._woke_at + 1:
            self._woke_at = time.monotonic()
            self._slots.end_idle_tasks()
        return self._added[0][0]

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_tuner(slots: SlotScheduler[Any], storage: Path) -> None:
    """Returns when the slot scheduler asks for a fresh Tuner."""
    tune.Tuner(
        TuneTrainable,
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(slots),
            scheduler=_Scheduler(slots),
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
