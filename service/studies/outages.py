"""What a study does while its database is down or its disk is full."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..errors import Conflict, Invalid, NotFound
from ..resources.disk import is_disk_full
from ..store.database import is_outage

RETRY_SECONDS, MAX_OUTAGE_SECONDS = 0.5, 900

Returned = TypeVar("Returned")

logger = logging.getLogger(__name__)


class Uptime:
    """Since when holders have been able to renew their leases. No lease runs out sooner."""

    def __init__(self) -> None:
        self.since = time.time()

    @contextmanager
    def watch(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _passes_with_time(error):
                self.since = time.time()
            raise


def patiently(call: Callable[..., Returned], *arguments: object) -> Returned:
    """Repeat a call through an outage, since giving up would lose a trial's training."""
    deadline = None
    while True:
        try:
            return call(*arguments)
        except Exception as error:
            if not _passes_with_time(error) or (deadline and time.monotonic() > deadline):
                raise
            if not deadline:
                deadline = time.monotonic() + MAX_OUTAGE_SECONDS
                cause = str(getattr(error, "orig", error)).partition("\n")[0]
                logger.warning("The study cannot be stored: %s. Trying for 15 minutes.", cause)
        time.sleep(RETRY_SECONDS)


def _passes_with_time(error: Exception) -> bool:
    # A refusal may quote a user's text, which could read like a full disk.
    return not isinstance(error, Invalid | Conflict | NotFound) and (
        is_outage(error) or is_disk_full(error)
    )
