"""Having a job's baselines scored."""

from ...schemas.warnings import JobWarning
from ...store.store import Store
from ..job_context import JobContext
from ..ray.messages import BaselineTask, TaskUpdate
from ..time_budget import JobTimeBudget
from .base import JobPhase


class BaselinePhase(JobPhase[BaselineTask]):
    def __init__(self, context: JobContext, store: Store, time_budget: JobTimeBudget) -> None:
        self._context, self._store, self._time_budget = context, store, time_budget
        self.estimates, self.warnings = context.job.baselines, list(context.job.warnings)
        self._is_wanted = context.spec.baselines and self.estimates is None

    @property
    def has_work(self) -> bool:
        return self._is_wanted

    def next_work(self) -> BaselineTask:
        self._is_wanted, time_budget = False, self._time_budget
        fields = self._context.work_fields("baselines", time_budget.end)
        return BaselineTask(**fields, seconds=time_budget.baseline_seconds)

    def put_back(self, work: BaselineTask) -> None:
        self._is_wanted = True

    def on_report(self, work: BaselineTask, report: TaskUpdate) -> bool:
        if not report.is_over:
            return True
        self.estimates = report.baselines
        self.warnings = [warning for warning in self.warnings if warning.code != "baselines"]
        if report.error:
            cause = report.error.strip().splitlines()[-1]
            self.warnings.append(
                JobWarning(code="baselines", message=f"The baselines failed: {cause}")
            )
        elif report.was_cut:
            message = (
                "To fit the time, the baselines had fewer rows or rounds than they could use, so "
                "they may score better when given longer."
            )
            self.warnings.append(JobWarning(code="baselines", message=message))
        self._store.update_job(work.job, baselines=self.estimates, warnings=self.warnings)
        return False
