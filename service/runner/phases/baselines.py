"""Scoring the baselines with which a job's model is compared."""

from ...schemas.warnings import JobWarning
from ...store.store import Store
from ..job_context import JobContext
from ..tasks import BaselineTask, TaskUpdate
from ..time_budget import JobTimeBudget
from .base import JobPhase


class BaselinePhase(JobPhase[BaselineTask]):
    def __init__(self, context: JobContext, store: Store, budget: JobTimeBudget) -> None:
        self._context, self._store, self._budget = context, store, budget
        self.estimates, self.warnings = context.job.baselines, list(context.job.warnings)
        self._is_wanted = context.spec.baselines and self.estimates is None

    @property
    def has_task(self) -> bool:
        return self._is_wanted

    def next_task(self) -> BaselineTask:
        self._is_wanted = False
        fields = self._context.task_fields("baselines", self._budget.end)
        return BaselineTask(**fields, seconds=self._budget.baseline_seconds)

    def requeue(self, task: BaselineTask) -> None:
        self._is_wanted = True

    def on_update(self, task: BaselineTask, update: TaskUpdate) -> bool:
        if not update.is_over:
            return True
        self.estimates = update.baselines
        self.warnings = [warning for warning in self.warnings if warning.code != "baselines"]
        if update.error:
            cause = update.error.strip().splitlines()[-1]
            self.warnings.append(
                JobWarning(code="baselines", message=f"The baselines failed: {cause}")
            )
        elif update.timed_out:
            message = (
                "To fit the time, the baselines had fewer rows or rounds than they could use, so "
                "they may score better when given longer."
            )
            self.warnings.append(JobWarning(code="baselines", message=message))
        self._store.update_job(
            self._context.job.id, baselines=self.estimates, warnings=self.warnings
        )
        return False
