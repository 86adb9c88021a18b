"""Once the trials are over, the chosen ones train on the rows that they were denied."""

import logging
import math
import time
from collections import deque
from dataclasses import replace

from foldwise.trainers.evaluation.selection import refit_order
from foldwise.trainers.evaluation.trial_result import TrialResult

from ..job_context import JobContext
from ..ray.messages import TaskUpdate, TrainTask
from ..time_budget import JobTimeBudget
from ..trial_log import TrialLog
from .base import JobPhase
from .search import SearchPhase

MIN_SECONDS = 0.25
MAX_REFITS_WITHOUT_TIME_LIMIT = 4

logger = logging.getLogger(__name__)


class RefitPhase(JobPhase[TrainTask]):
    def __init__(
        self,
        context: JobContext,
        trial_log: TrialLog,
        time_budget: JobTimeBudget,
        trials: SearchPhase,
    ) -> None:
        self._context, self._trial_log, self._time_budget = context, trial_log, time_budget
        self._trials = trials
        self._waiting: deque[int] | None = None
        self._started = 0

    def reopen(self) -> None:
        self._waiting, self._started = None, 0

    @property
    def has_work(self) -> bool:
        is_due = self._time_budget.refit and self._trials.is_done and self._trials.candidate_store
        has_time = self._time_budget.has_time(self._time_budget.end, MIN_SECONDS)
        return bool(is_due and has_time and (self._waiting is None or self._waiting))

    def next_work(self) -> TrainTask | None:
        context, time_budget, candidate_store = (
            self._context,
            self._time_budget,
            self._trials.candidate_store,
        )
        assert time_budget.refit
        if self._waiting is None:
            order = refit_order(
                context.problem, candidate_store.candidates(), bool(context.spec.ensemble)
            )
            most = None if context.spec.search.time else MAX_REFITS_WITHOUT_TIME_LIMIT
            chosen = order[: most if context.spec.ensemble else 1]
            self._waiting = deque(
                trial for trial in chosen if trial not in candidate_store.refitted
            )
        if not self._waiting:
            return None
        trial = self._trial_log.trials[self._waiting.popleft()]
        turns_left = time_budget.refit.per_slot - self._started // max(1, context.slots)
        turns_left = min(turns_left, math.ceil((1 + len(self._waiting)) / max(1, context.slots)))
        self._started += 1
        deadline = time.time() + (time_budget.end - time.time()) / max(1, turns_left)
        work = context.training(f"last fit {trial.id}", trial, deadline)
        return replace(
            work,
            start=context.notes.post(f"networks {trial.id}", candidate_store.networks(trial.id)),
        )

    def put_back(self, work: TrainTask) -> None:
        assert self._waiting is not None
        self._waiting.appendleft(work.trial)
        self._started -= 1

    def on_report(self, work: TrainTask, report: TaskUpdate) -> bool:
        if report.error:
            # The trial's own networks are still there to deliver.
            logger.warning("%s failed: %s", work.title, report.error)
        elif report.outcome and self._has_caught_up(work.trial, report.outcome):
            self._trials.candidate_store.add_refit(work.trial, report.outcome)
        self._trial_log.save_progress()
        return not report.is_over

    def _has_caught_up(self, trial: int, outcome: TrialResult) -> bool:
        """By time a last fit starts afresh, so a deadline may leave it worse than its trial.

        It has trained on the rows that the trial was tested on, so it should fit them no worse.
        """
        problem, before = self._context.problem, self._trial_log.trials[trial].test
        if not problem.splits.by_time or before is None:
            return True
        return problem.metric.sign * outcome.test.mean <= problem.metric.sign * before.mean
