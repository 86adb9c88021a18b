"""A study on a user's code, as a job for the slot scheduler: each trial becomes one task."""

import contextlib
import secrets

from ...errors import Conflict, Invalid, LeaseLost
from ...resources.cluster import ResourceSpec
from ...schemas.studies import Ask, LeasedTrial, Report, Tell
from ...studies.outages import patiently
from ...studies.stored_study import StoredStudy
from ..ray.coordinator import JobObjectRefs
from ..slot_scheduler import Job, JobStatus
from ..tasks import ObjectiveTask, TaskUpdate
from ..watchdog import KillReason


class StudyRun(Job):
    """It is finished when it has nothing to run. Others may still hold trials of its study."""

    is_cancelled = False  # a cancel ends the whole runner

    def __init__(
        self,
        job: str,
        study: StoredStudy,
        holder: str,
        resources: ResourceSpec,
        objects: JobObjectRefs,
        objective_key: str,
    ) -> None:
        self.id, self.resources, self._study, self._holder = job, resources, study, holder
        self._objects, self._objective_key = objects, objective_key
        self.status = JobStatus(0, wants_slot=True, has_started=True)

    def next_task(self) -> ObjectiveTask | None:
        trial = patiently(self._study.ask, Ask(key=secrets.token_hex(8)), self._holder)
        self._count(int(bool(trial)), wants_slot=bool(trial))
        if not trial:
            return None
        title = f"job {self.id} trial {trial.id}"
        return ObjectiveTask(
            resources=self.resources,
            title=title,
            trial=trial,
            objective=self._objective_key,
            stop=self._objects.key(f"stop {trial.id} {trial.attempt}"),
        )

    def on_update(self, task: ObjectiveTask, update: TaskUpdate, is_preempted: bool) -> bool:
        trial = task.trial
        if update.is_over:
            if told := update.told or (update.error and Tell(error=update.error)):
                self._tell(trial, told)
            else:
                patiently(self._study.release, trial.id, trial.attempt)
            self._count(-1, wants_slot=True)
            return False
        # With nothing to report, an empty report finds out whether the time is up.
        for report in update.reports or [Report()]:
            should_stop = patiently(self._study.report, trial.id, trial.own(report))
        if should_stop:
            # Tune could only end the task, but the user's code must get to return its values.
            self._objects.put(f"stop {trial.id} {trial.attempt}", True)
        return True

    def on_worker_lost(
        self, task: ObjectiveTask, cause: str, killed_for: KillReason | None
    ) -> None:
        patiently(self._study.release, task.trial.id, task.trial.attempt)
        self._count(-1, wants_slot=True)

    def refresh(self, cancel: bool = False) -> None:
        """The study keeps its own time, and answers reports with `stop` once that is up."""

    def set_paused(self, is_paused: bool) -> None:
        """It shares its slots with no other job."""

    def grace_seconds(self, task: ObjectiveTask) -> float:
        return 0

    def _tell(self, trial: LeasedTrial, told: Tell) -> None:
        with contextlib.suppress(Conflict, LeaseLost):
            try:
                patiently(self._study.tell, trial.id, trial.own(told))
            except Invalid as error:  # it stopped without some objective
                patiently(self._study.tell, trial.id, trial.own(Tell(error=str(error))))

    def _count(self, tasks: int, wants_slot: bool) -> None:
        # Only Tune's thread writes this.
        self.status = JobStatus(self.status.running_tasks + tasks, wants_slot, has_started=True)
