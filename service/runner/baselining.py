"""Having a job's baselines scored."""

from ..notices import Notice
from ..store.store import Store
from .context import JobContext
from .errand import Errand
from .timetable import Timetable
from .work import Report, ScoreBaselines


class Baselining(Errand[ScoreBaselines]):
    def __init__(self, context: JobContext, store: Store, timetable: Timetable) -> None:
        self._context, self._store, self._timetable = context, store, timetable
        self.estimates, self.notices = context.job.baselines, list(context.job.warnings)
        self._is_wanted = context.spec.baselines and self.estimates is None

    @property
    def has_work(self) -> bool:
        return self._is_wanted

    def next_work(self) -> ScoreBaselines:
        self._is_wanted, timetable = False, self._timetable
        fields = self._context.work_fields("baselines", timetable.end)
        return ScoreBaselines(**fields, seconds=timetable.baseline_seconds)

    def put_back(self, work: ScoreBaselines) -> None:
        self._is_wanted = True

    def on_report(self, work: ScoreBaselines, report: Report) -> bool:
        if not report.is_over:
            return True
        self.estimates = report.baselines
        self.notices = [notice for notice in self.notices if notice.code != "baselines"]
        if report.error:
            cause = report.error.strip().splitlines()[-1]
            self.notices.append(Notice(code="baselines", message=f"The baselines failed: {cause}"))
        elif report.was_cut:
            message = (
                "To fit the time, the baselines had fewer rows or rounds than they could use, so "
                "they may score better when given longer."
            )
            self.notices.append(Notice(code="baselines", message=message))
        self._store.update_job(work.job, baselines=self.estimates, warnings=self.notices)
        return False
