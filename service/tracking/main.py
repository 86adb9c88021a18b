"""The tracker process: brings MLflow up to date with the store, whenever MLflow can be reached."""

import logging
import os

from ..processes.child import Link
from ..processes.memory import trim_heap
from ..store.store import Store
from .publisher import Publisher
from .server import start_ui

POLL_SECONDS, IDLE_POLL_SECONDS, RETRY_SECONDS = 0.5, 1, 3
NICENESS = 19

logger = logging.getLogger(__name__)


def main(link: Link) -> None:
    if link.has_pages and not link.settings.mlflow_uri:
        start_ui(link)
    # Trials come first; MLflow gets the time that they leave.
    os.nice(NICENESS)
    store = Store(link.settings)
    publisher: Publisher | None = None
    trouble: str | None = None
    is_busy = False
    while True:
        try:
            if publisher is None:
                publisher = Publisher(link.settings, store)
                link.tell(is_ready=True)
            was_busy, is_busy = is_busy, publisher.publish_all(link.engine)
            if was_busy and not is_busy:
                trim_heap()
            if trouble:
                link.tell(trouble=(trouble := None))
        except Exception as error:
            if not trouble:
                logger.warning("MLflow is behind: %s", link.settings.redact(repr(error)))
            # A new publisher first asks MLflow what it already has.
            publisher, trouble = None, link.settings.redact(f"{type(error).__name__}: {error}")
            link.tell(is_ready=True, trouble=trouble[:300])
        link.sleep(RETRY_SECONDS if trouble else POLL_SECONDS if is_busy else IDLE_POLL_SECONDS)
