"""Once the trials are over, the chosen ones train on the rows that they were denied."""

import logging
import math
import time
from collections import deque
from dataclasses import replace

from foldwise.trainers.outcome import Outcome
from foldwise.trainers.selection import last_fit_order

from .context import JobContext
from .errand import Errand
from .ledger import Ledger
from .timetable import Timetable
from .trials import Trials
from .work import Report, Train

LEAST_SECONDS = 0.25
MOST_WITHOUT_A_TIME = 4

logger = logging.getLogger(__name__)


class LastFits(Errand[Train]):
    def __init__(
        self, context: JobContext, ledger: Ledger, timetable: Timetable, trials: Trials
    ) -> None:
        self._context, self._ledger, self._timetable = context, ledger, timetable
        self._trials = trials
        self._waiting: deque[int] | None = None
        self._started = 0

    def reopen(self) -> None:
        self._waiting, self._started = None, 0

    @property
    def has_work(self) -> bool:
        is_due = self._timetable.last_fit and self._trials.is_done and self._trials.shelf
        has_time = self._timetable.has_time(self._timetable.end, LEAST_SECONDS)
        return bool(is_due and has_time and (self._waiting is None or self._waiting))

    def next_work(self) -> Train | None:
        context, timetable, shelf = self._context, self._timetable, self._trials.shelf
        assert timetable.last_fit
        if self._waiting is None:
            order = last_fit_order(context.problem, shelf.candidates(), bool(context.spec.ensemble))
            most = None if context.spec.search.time else MOST_WITHOUT_A_TIME
            chosen = order[: most if context.spec.ensemble else 1]
            self._waiting = deque(trial for trial in chosen if trial not in shelf.refitted)
        if not self._waiting:
            return None
        trial = self._ledger.trials[self._waiting.popleft()]
        turns_left = timetable.last_fit.turns - self._started // max(1, context.slots)
        turns_left = min(turns_left, math.ceil((1 + len(self._waiting)) / max(1, context.slots)))
        self._started += 1
        deadline = time.time() + (timetable.end - time.time()) / max(1, turns_left)
        work = context.training(f"last fit {trial.id}", trial, deadline)
        return replace(
            work, start=context.notes.post(f"networks {trial.id}", shelf.networks(trial.id))
        )

    def put_back(self, work: Train) -> None:
        assert self._waiting is not None
        self._waiting.appendleft(work.trial)
        self._started -= 1

    def on_report(self, work: Train, report: Report) -> bool:
        if report.error:
            # The trial's own networks are still there to deliver.
            logger.warning("%s failed: %s", work.title, report.error)
        elif report.outcome and self._has_caught_up(work.trial, report.outcome):
            self._trials.shelf.add_last_fit(work.trial, report.outcome)
        self._ledger.save_progress()
        return not report.is_over

    def _has_caught_up(self, trial: int, outcome: Outcome) -> bool:
        """By time a last fit starts afresh, so a deadline may leave it worse than its trial.

        It has trained on the rows that the trial was tested on, so it should fit them no worse.
        """
        problem, before = self._context.problem, self._ledger.trials[trial].test
        if not problem.splits.by_time or before is None:
            return True
        return problem.metric.sign * outcome.test.mean <= problem.metric.sign * before.mean
