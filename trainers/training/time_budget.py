"""How much of its time a training has used."""

import math
import time

# Better a little late than untrained, where scoring alone would take all the time.
MIN_SHARE_TRAINED = 0.1


class TrialTimeBudget:
    def __init__(self, deadline: float) -> None:
        self._used = 0.0
        self.resume(deadline)

    def resume(self, deadline: float) -> None:
        """After a pause, the share still unused is spread over the time that is now left."""
        self._began, self._unused = time.time(), 1 - self._used
        self._seconds = deadline - self._began
        self.reserve(0.0)

    def reserve(self, seconds: float) -> None:
        """Run out this long before the deadline."""
        self._allowed = max(self._seconds - seconds, MIN_SHARE_TRAINED * self._seconds, 1e-6)

    def used(self) -> float:
        """From 0 to 1."""
        if self._allowed < math.inf:
            spent = (time.time() - self._began) / self._allowed
            self._used = 1 - self._unused * max(0.0, 1 - spent)
        return self._used
