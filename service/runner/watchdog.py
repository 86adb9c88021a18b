"""Deciding when a worker that has gone silent is to be killed.

A worker stops by itself between two steps. One that is stuck inside a step, as in an own model
that never returns, cannot, and only its silence tells it from one that is slow.
"""

from dataclasses import dataclass
from typing import Literal

Reason = Literal["cancel", "deadline", "slot"]

# Seconds of silence. A cancelled trial has nothing to lose; one past its deadline may still be
# scoring its rows; one whose slot another job wants is most likely only slow.
PATIENCE: dict[Reason, float] = {"cancel": 2, "deadline": 8, "slot": 30}
# Scoring can take several times as long as the longest step so far.
SLOW_STEP_FACTOR = 10


@dataclass
class Silence:
    """Of one piece of work. Times are `time.time()`."""

    since: float
    allowance: float  # beyond PATIENCE, for the size of the table and for earlier kills
    longest: float = 0.0
    reason: Reason | None = None  # for which the worker was told to be killed

    def end(self, now: float, step_seconds: float) -> None:
        self.since, self.longest, self.reason = now, max(self.longest, step_seconds), None

    def limit(self, reason: Reason) -> float:
        if reason == "cancel":
            return PATIENCE[reason]
        return PATIENCE[reason] + max(self.allowance, SLOW_STEP_FACTOR * self.longest)

    def verdict(
        self, now: float, deadline: float, is_cancelled: bool, is_slot_wanted: bool
    ) -> Reason | None:
        applies: dict[Reason, bool] = {
            "cancel": is_cancelled,
            "deadline": now > deadline,
            "slot": is_slot_wanted,
        }
        return next((r for r in PATIENCE if applies[r] and now > self.since + self.limit(r)), None)
