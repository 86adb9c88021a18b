"""The fraction of its time that a trial has used, which drives its schedule when time is short."""

import math
import time

from ..models.stateful import Stateful

# If scoring alone would take all the time, it is better to be a little late than untrained.
MIN_TRAINING_FRACTION = 0.1


class TrialTimeBudget(Stateful):
    checkpointed = ("_used",)

    def __init__(self, deadline: float) -> None:
        self._used = 0.0
        self.resume(deadline)

    def resume(self, deadline: float) -> None:
        """Spread the fraction still unused over the time that is now left."""
        self._began, self._unused = time.time(), 1 - self._used
        self._seconds = float(deadline - self._began)
        self.reserve(0.0)

    def reserve(self, seconds: float) -> None:
        """Make the budget end this long before the deadline."""
        self._allowed = max(self._seconds - seconds, MIN_TRAINING_FRACTION * self._seconds, 1e-6)

    def fraction_used(self) -> float:
        if self._allowed < math.inf:
            spent = (time.time() - self._began) / self._allowed
            self._used = 1 - self._unused * max(0.0, 1 - spent)
        return self._used
