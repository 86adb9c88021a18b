"""How a job's time is divided."""

import math
import time

from foldwise.search_spaces.auto import RefitBudget, auto_refit
from foldwise.trainers.evaluation.refit import needs_refit

from .job_context import JobContext
from .ray.messages import TaskUpdate
from .trial_log import TrialLog

DELIVERY_SECONDS, DELIVERY_SECONDS_PER_VALUE = 0.15, 5e-7
BASELINE_SHARE, MAX_BASELINE_SECONDS = 0.1, 60
REFIT_OF_ONE_TRIAL = RefitBudget(share=0.25, per_slot=1)
SCORINGS_PER_TRAINING = 3
MIN_LEFT_OVER = 0.6
REFIT_COST = 2  # in the trial's own time
# The first trials are the cheapest, and say little of what the winner will cost.
TRIALS_BEFORE_TRUSTING_COST = 5


class JobTimeBudget:
    """All deadlines are infinite for a job with no time."""

    def __init__(self, context: JobContext, trial_log: TrialLog) -> None:
        self._trial_log, problem = trial_log, context.problem
        self._whole = whole = context.spec.search.time or math.inf
        # Of an extended job, only the added time is to be divided.
        self._seconds = whole - (trial_log.progress.seconds if context.job.result else 0)
        values = len(problem.inputs) * problem.targets.outputs
        delivery = min(self._seconds / 4, DELIVERY_SECONDS + values * DELIVERY_SECONDS_PER_VALUE)
        self._training_seconds = whole - delivery
        self._scoring_seconds = 0.0
        self.refit: RefitBudget | None = None
        if needs_refit(problem.splits):
            is_blend = context.spec.ensemble
            self.refit = auto_refit(context.profile) if is_blend else REFIT_OF_ONE_TRIAL
        share = BASELINE_SHARE * min(context.slots, 5)
        self.baseline_seconds = min(MAX_BASELINE_SECONDS, share * self._seconds)

    @property
    def end(self) -> float:
        return self._trial_log.began + self._training_seconds

    def note(self, report: TaskUpdate) -> None:
        if report.outcome:
            self._scoring_seconds = report.scoring_seconds

    def renew(self) -> bool:
        """Divide again what the last fits have left, if that is worth having."""
        left = self.end - time.time()
        if not self.refit or not max(MIN_LEFT_OVER, self._whole / 20) < left < math.inf:
            return False
        self._seconds = left
        return True

    def has_time(self, deadline: float, least: float) -> bool:
        """For one more training, which needs at least that long and must be scored as well."""
        return time.time() + max(least, SCORINGS_PER_TRAINING * self._scoring_seconds) < deadline

    @property
    def search_end(self) -> float:
        if self.refit is None or self.end == math.inf:
            return self.end
        kept, progress = self.refit.share * self._seconds, self._trial_log.progress
        if progress.best_trial and progress.finished >= TRIALS_BEFORE_TRUSTING_COST:
            best = self._trial_log.trials[progress.best_trial]
            kept = min(kept, self.refit.per_slot * REFIT_COST * best.seconds)
        return self.end - kept
