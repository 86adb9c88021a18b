"""Once the search is over, the chosen trials train on the rows that were held out from them."""

import logging
import math
import time
from collections import deque
from dataclasses import replace

from foldwise.trainers.evaluation.selection import refit_order
from foldwise.trainers.evaluation.trial_result import TrialResult

from ..job_context import JobContext
from ..tasks import TaskUpdate, TrainTask
from ..time_budget import JobTimeBudget
from ..trial_log import DatasetTrialLog
from .base import JobPhase
from .search import SearchPhase

MIN_SECONDS = 0.25
MAX_REFITS_WITHOUT_TIME_LIMIT = 4

logger = logging.getLogger(__name__)


class RefitPhase(JobPhase[TrainTask]):
    def __init__(
        self, context: JobContext, log: DatasetTrialLog, budget: JobTimeBudget, search: SearchPhase
    ) -> None:
        self._context, self._log, self._budget, self._search = context, log, budget, search
        self._candidates = search.candidates
        self.reopen()

    def reopen(self) -> None:
        self._waiting: deque[int] | None = None  # None until the trials are chosen
        self._started = 0

    @property
    def has_task(self) -> bool:
        is_due = self._budget.refit and not (self._search.running_tasks or self._search.has_task)
        has_time = self._budget.has_time(self._budget.end, MIN_SECONDS)
        has_more = self._candidates and (self._waiting is None or self._waiting)
        return bool(is_due and has_time and has_more)

    def next_task(self) -> TrainTask | None:
        context, budget, slots = self._context, self._budget, max(1, self._context.slots)
        assert budget.refit
        if self._waiting is None:
            self._waiting = deque(t for t in self._chosen() if t not in self._candidates.refitted)
        if not self._waiting:
            return None
        # The time left is divided among the refits that this slot will still run.
        to_run = min(
            budget.refit.per_slot - self._started // slots, math.ceil(len(self._waiting) / slots)
        )
        deadline = time.time() + (budget.end - time.time()) / max(1, to_run)
        trial = self._log.trials[self._waiting.popleft()]
        self._started += 1
        key = context.objects.put(f"artifacts {trial.id}", self._candidates.artifacts(trial.id))
        return replace(context.train_task(f"refit {trial.id}", trial, deadline), refit_from=key)

    def _chosen(self) -> list[int]:
        context = self._context
        if context.delivering:
            return [context.delivering]
        order = refit_order(context.problem, self._candidates.load(), context.is_ensemble)
        most = None if context.spec.search.time else MAX_REFITS_WITHOUT_TIME_LIMIT
        with_weights = [trial for trial in order if trial in self._candidates.with_weights]
        return with_weights[: most if context.is_ensemble else 1]

    def requeue(self, task: TrainTask) -> None:
        assert self._waiting is not None
        self._waiting.appendleft(task.trial)
        self._started -= 1

    def on_update(self, task: TrainTask, update: TaskUpdate) -> bool:
        if update.error:
            # The trial's own models are still there to deliver.
            logger.warning("%s failed: %s", task.title, update.error)
        elif update.result and self._has_caught_up(task.trial, update.result):
            self._candidates.add_refit(task.trial, update.result)
        self._log.save_progress()
        return not update.is_over

    def _has_caught_up(self, trial: int, refit: TrialResult) -> bool:
        """With a split by time a refit starts afresh, so a deadline may leave it undertrained.

        It has trained on the rows that the trial was tested on, so it should fit them no worse.
        """
        problem, before = self._context.problem, self._log.trials[trial].test
        if not problem.splits.by_time or before is None:
            return True
        return problem.metric.sign * refit.test.mean <= problem.metric.sign * before.mean
