"""A job's trials: what to try next, and when to stop one."""

import math
import time
from collections import deque
from dataclasses import replace

from foldwise.service.runner.early_stopping import EarlyStopper
from foldwise.trainers.evaluation.trial_result import FoldScores, TrialResult
from foldwise.trainers.training.rungs import rung_epochs

from ...schemas.responses import TrialState
from ...store.rows import StoredTrial
from ..candidate_store import CandidateStore
from ..job_context import JobContext
from ..ray.messages import TaskUpdate, TrainTask
from ..time_budget import JobTimeBudget
from ..trial_log import TrialLog
from .base import JobPhase

# A trial with less time than this, or than this share of the best one's, would only be cut.
MIN_SECONDS, MIN_SHARE_OF_BEST = 0.1, 0.1
# A search whose trials all fail would otherwise go on failing for its whole time.
MAX_FAILURES_WITHOUT_SUCCESS = 200


class SearchPhase(JobPhase[TrainTask]):
    """Starts from whatever the store holds, so that resuming and extending need nothing more."""

    def __init__(
        self, context: JobContext, trial_log: TrialLog, time_budget: JobTimeBudget
    ) -> None:
        self._context, self._trial_log, self._time_budget = context, trial_log, time_budget
        self._stopper = EarlyStopper(context.spec.scheduler, context.spec.search.seed)
        self._waiting = deque(trial_log.in_state("running"))
        self._is_over = self._is_used_up = False
        scores = {
            t.id: FoldScores(**dict(t.validation))
            for t in trial_log.trials.values()
            if t.validation
        }
        self.candidate_store = CandidateStore(
            context.folder / "trials", context.problem, bool(context.spec.ensemble), scores
        )
        for trial in trial_log.trials.values():
            context.sampler.claim(trial.config)
            for loss in trial.rungs:
                self._stopper.passes(trial.id, loss)
            if trial.validation or trial.state == "failed":
                context.sampler.tell(trial.config, trial_log.losses(trial))

    @property
    def has_work(self) -> bool:
        self._is_over = self._is_over or self._is_spent()
        return bool(self._waiting) or not self._is_over

    def reopen(self) -> None:
        self._is_over = self._is_used_up

    def _is_spent(self) -> bool:
        trials, progress = self._trial_log.trials, self._trial_log.progress
        if len(trials) >= (self._context.spec.search.trials or math.inf):
            return True
        if progress.best_trial is None:
            # However short the time, one trial is started, so that there is a model.
            is_late = bool(trials) and time.time() > self._time_budget.search_end
            return is_late or progress.failed >= MAX_FAILURES_WITHOUT_SUCCESS
        least = max(MIN_SECONDS, MIN_SHARE_OF_BEST * trials[progress.best_trial].seconds)
        return not self._time_budget.has_time(self._time_budget.search_end, least)

    def next_work(self) -> TrainTask | None:
        if self._waiting:
            trial = self._waiting.popleft()
        elif (config := self._context.sampler.ask()) is not None:
            trial = self._trial_log.open(config)
        else:
            self._is_over = self._is_used_up = True
            return None
        work = self._context.training(f"trial {trial.id}", trial, self._time_budget.search_end)
        if self._context.spec.scheduler == "none" or trial.id <= self._context.n_protected_trials:
            return work
        return replace(work, rungs=tuple(rung_epochs(work.config)))

    def put_back(self, work: TrainTask) -> None:
        self._waiting.append(self._trial_log.trials[work.trial])

    def on_report(self, work: TrainTask, report: TaskUpdate) -> bool:
        trial, outcome = self._trial_log.trials[work.trial], report.outcome
        self._trial_log.advance(trial, report.epochs, report.seconds)
        self._time_budget.note(report)
        if report.error:
            self._close(trial, "failed", None, report.error)
            return False
        passes = not outcome or report.was_cut or self._passes(trial, work, report)
        if report.is_over or not passes:
            is_whole = report.is_over and not report.was_cut
            self._close(trial, "completed" if is_whole else "stopped", outcome)
            return False
        self._trial_log.save(trial, with_curve=report.checkpoint is not None)
        return True

    def _passes(self, trial: StoredTrial, work: TrainTask, report: TaskUpdate) -> bool:
        # One that ended early stands at its final score on the later rungs.
        reached = len(work.rungs) if report.is_over else work.rungs.index(trial.epochs) + 1
        loss, passes = self._context.problem.metric.sign * trial.curve[-1]["best_validation"], True
        while len(trial.rungs) < reached:
            trial.rungs.append(loss)
            passes = self._stopper.passes(trial.id, loss)
        return passes

    def _close(
        self,
        trial: StoredTrial,
        state: TrialState,
        outcome: TrialResult | None,
        error: str | None = None,
    ) -> None:
        if outcome:
            self.candidate_store.offer(trial.id, outcome)
        self._trial_log.close(trial, state, outcome, error)
        self.candidate_store.tidy()
        self._context.sampler.tell(trial.config, self._trial_log.losses(trial))
