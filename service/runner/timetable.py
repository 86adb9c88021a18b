"""How a job's time is divided."""

import math
import time

from foldwise.search_spaces.auto import LastFit, auto_last_fit
from foldwise.trainers.last_fit import wants_last_fit

from .context import JobContext
from .ledger import Ledger
from .work import Report

DELIVERY_SECONDS, DELIVERY_SECONDS_A_VALUE = 0.15, 5e-7
BASELINE_SHARE, MOST_BASELINE_SECONDS = 0.1, 60
LAST_FIT_OF_ONE_TRIAL = LastFit(share=0.25, turns=1)
SCORINGS_A_TRAINING = 3
LEAST_LEFT_OVER = 0.6
LAST_FIT_COST = 2  # in the trial's own time
# The first trials are the cheapest, and say little of what the winner will cost.
TRIALS_BEFORE_TRUSTING_COST = 5


class Timetable:
    """All deadlines are infinite for a job with no time."""

    def __init__(self, context: JobContext, ledger: Ledger) -> None:
        self._ledger, problem = ledger, context.problem
        self._whole = whole = context.spec.search.time or math.inf
        # Of an extended job, only the added time is to be divided.
        self._seconds = whole - (ledger.progress.seconds if context.job.result else 0)
        values = len(problem.inputs) * problem.targets.outputs
        delivery = min(self._seconds / 4, DELIVERY_SECONDS + values * DELIVERY_SECONDS_A_VALUE)
        self._training_seconds = whole - delivery
        self._scoring_seconds = 0.0
        self.last_fit: LastFit | None = None
        if wants_last_fit(problem.splits):
            is_blend = context.spec.ensemble
            self.last_fit = auto_last_fit(context.situation) if is_blend else LAST_FIT_OF_ONE_TRIAL
        share = BASELINE_SHARE * min(context.slots, 5)
        self.baseline_seconds = min(MOST_BASELINE_SECONDS, share * self._seconds)

    @property
    def end(self) -> float:
        return self._ledger.began + self._training_seconds

    def note(self, report: Report) -> None:
        if report.outcome:
            self._scoring_seconds = report.scoring_seconds

    def renew(self) -> bool:
        """Divide again what the last fits have left, if that is worth having."""
        left = self.end - time.time()
        if not self.last_fit or not max(LEAST_LEFT_OVER, self._whole / 20) < left < math.inf:
            return False
        self._seconds = left
        return True

    def has_time(self, deadline: float, least: float) -> bool:
        """For one more training, which needs at least that long and must be scored as well."""
        return time.time() + max(least, SCORINGS_A_TRAINING * self._scoring_seconds) < deadline

    @property
    def search_end(self) -> float:
        if self.last_fit is None or self.end == math.inf:
            return self.end
        kept, progress = self.last_fit.share * self._seconds, self._ledger.progress
        if progress.best_trial and progress.finished >= TRIALS_BEFORE_TRUSTING_COST:
            best = self._ledger.trials[progress.best_trial]
            kept = min(kept, self.last_fit.turns * LAST_FIT_COST * best.seconds)
        return self.end - kept
