"""Deciding when to kill a worker that has stopped sending updates.

A worker stops by itself between two training steps. One that is stuck inside a step, as in a custom
model that never returns, cannot, and only the time since its last update tells it from a slow one.
"""

from dataclasses import dataclass
from typing import Literal

KillReason = Literal["cancel", "deadline", "slot"]

# Seconds without an update. A cancelled trial has nothing to lose; one past its deadline may still
# be scoring its rows; one whose slot another job wants is most likely only slow.
TIMEOUTS: dict[KillReason, float] = {"cancel": 2, "deadline": 8, "slot": 30}
# Scoring can take several times as long as the longest step so far.
SLOW_STEP_FACTOR = 10


@dataclass
class Watchdog:
    """For one task. Times are `time.time()`."""

    updated_at: float
    deadline: float
    grace_seconds: float  # beyond TIMEOUTS, for the size of the table and for earlier kills
    reason: KillReason | None = None  # what the last `check` found

    def reset(self, now: float, step_seconds: float) -> None:
        self.updated_at, self.reason = now, None
        self.grace_seconds = max(self.grace_seconds, SLOW_STEP_FACTOR * step_seconds)

    def timeout(self, reason: KillReason) -> float:
        return TIMEOUTS[reason] + (0 if reason == "cancel" else self.grace_seconds)

    def check(self, now: float, is_cancelled: bool, is_slot_wanted: bool) -> KillReason | None:
        applies = {"cancel": is_cancelled, "deadline": now > self.deadline, "slot": is_slot_wanted}
        overdue = (r for r in TIMEOUTS if applies[r] and now > self.updated_at + self.timeout(r))
        self.reason = next(overdue, None)
        return self.reason
