"""Who holds a running trial, and until when."""

import math
import time

from ..config import Settings
from ..processes.group import is_alive
from ..schemas.studies import Ask
from ..store.rows import Lease, StoredTrial
from .outages import Uptime

# A configuration whose holders keep dying is most likely what kills them.
MAX_ATTEMPTS = 4


def lease_of(trial: StoredTrial) -> Lease:
    assert trial.lease, "a study's trial is stored only once it has been handed out"
    return trial.lease


def hand_out(trial: StoredTrial, request: Ask, seconds: float, process_group: str | None) -> None:
    """The trial starts afresh under a new lease."""
    earlier = trial.lease or Lease()
    trial.started_at, trial.curve, trial.epochs = time.time(), [], 0
    trial.lease = Lease(
        attempt=earlier.attempt + 1,
        cancels=earlier.cancels,
        key=request.key,
        process_group=process_group,
        seconds=request.lease or seconds,
    )


def is_holder(trial: StoredTrial, attempt: int | None) -> bool:
    """A caller that names no attempt is taken for the present holder."""
    return attempt in (None, lease_of(trial).attempt)


def held_until(trial: StoredTrial, settings: Settings, uptime: Uptime | None = None) -> float:
    """With `uptime`, a holder has its whole lease again after a restart or an outage."""
    lease = lease_of(trial)
    if lease.is_released:
        return -math.inf
    if lease.process_group:
        return math.inf if is_alive(settings, lease.process_group) else -math.inf
    return max(lease.renewed_at, uptime.since if uptime else 0) + lease.seconds
