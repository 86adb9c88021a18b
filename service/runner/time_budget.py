"""How a job's time is divided among the search, the baselines, the refits and the delivery."""

import math
import time

from foldwise.search_spaces.auto import RefitBudget, auto_refit
from foldwise.trainers.evaluation.refit import needs_refit

from .job_context import JobContext
from .trial_log import DatasetTrialLog

DELIVERY_SECONDS, DELIVERY_SECONDS_PER_VALUE = 0.15, 5e-7
BASELINE_SHARE, MAX_BASELINE_SECONDS = 0.1, 60
REFIT_OF_ONE_TRIAL = RefitBudget(share=0.25, per_slot=1)
SCORINGS_PER_TRAINING = 3
MIN_SECONDS_TO_RENEW = 0.6
REFIT_COST = 2  # as a multiple of the trial's own time
# The first trials are the cheapest, and say little of what the winner will cost.
TRIALS_BEFORE_TRUSTING_COST = 5


class JobTimeBudget:
    """All deadlines are infinite for a job with no time."""

    def __init__(self, context: JobContext, log: DatasetTrialLog) -> None:
        self._log, problem = log, context.problem
        # A delivery comes after the job's time, and its one refit takes as long as it needs.
        self._total = total = (not context.delivering and context.spec.search.time) or math.inf
        # Of an extended job, only the added time is to be divided.
        self._seconds = total - (log.progress.seconds if context.job.result else 0)
        values = len(problem.inputs) * problem.targets.outputs
        delivery = min(self._seconds / 4, DELIVERY_SECONDS + values * DELIVERY_SECONDS_PER_VALUE)
        self._training_seconds = total - delivery
        self.scoring_seconds = 0.0
        self.refit: RefitBudget | None = None
        if needs_refit(problem.splits):
            self.refit = auto_refit(context.profile) if context.is_ensemble else REFIT_OF_ONE_TRIAL
        share = BASELINE_SHARE * min(context.slots, 5)
        self.baseline_seconds = min(MAX_BASELINE_SECONDS, share * self._seconds)

    @property
    def end(self) -> float:
        return self._log.started_at + self._training_seconds

    def renew(self) -> bool:
        """Divide the time that the refits have left over again, if there is enough of it."""
        left = self.end - time.time()
        if not self.refit or not max(MIN_SECONDS_TO_RENEW, self._total / 20) < left < math.inf:
            return False
        self._seconds = left
        return True

    def has_time(self, deadline: float, needed: float) -> bool:
        """Whether a trial that trains for `needed` seconds could end, and be scored, in time."""
        return time.time() + max(needed, SCORINGS_PER_TRAINING * self.scoring_seconds) < deadline

    @property
    def search_end(self) -> float:
        if self.refit is None or self.end == math.inf:
            return self.end
        reserved, progress = self.refit.share * self._seconds, self._log.progress
        if progress.best_trial and progress.finished >= TRIALS_BEFORE_TRUSTING_COST:
            best = self._log.trials[progress.best_trial]
            reserved = min(reserved, self.refit.per_slot * REFIT_COST * best.seconds)
        return self.end - reserved
