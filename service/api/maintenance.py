"""Opening the store when the service starts, then keeping its lock and its disk reserve."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

import sqlalchemy.exc

from ..config import Settings
from ..errors import Conflict, Unavailable
from ..jobs.deletion import finish_deletions
from ..resources.disk import DiskReserve, has_free_space, is_disk_full
from ..store.store import Store

INTERVAL_SECONDS = 2
# A database that has not answered by then more likely has a wrong URL than a slow start.
MAX_DATABASE_START_SECONDS = 60

logger = logging.getLogger(__name__)


class Maintenance:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._reserve = settings, DiskReserve(settings.folder())
        self._stopping = threading.Event()
        self._conflict: Conflict | None = None

    def __enter__(self) -> "Maintenance":
        if not has_free_space(self._settings.home):
            self._reserve.release()  # for the logs, and SQLite's side files
        self.store = self._reserve.run(self._open_store)
        self._lock = self.store.service_lock()
        if self._settings.database:
            self._lock.hold()
        finish_deletions(self._settings, self.store)
        self._reserve.refill()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        if self._conflict:
            raise self._conflict

    def start(self, on_conflict: Callable[[], None]) -> None:
        """Call `on_conflict` if another service takes the database's lock during an outage."""
        threading.Thread(target=self._maintain, args=[on_conflict], daemon=True).start()

    def _maintain(self, on_conflict: Callable[[], None]) -> None:
        while not self._stopping.wait(INTERVAL_SECONDS):
            try:
                with contextlib.suppress(OSError, sqlalchemy.exc.SQLAlchemyError):
                    self._reserve.refill()
                    if self._settings.database:
                        self._lock.hold()
            except Conflict as conflict:
                self._conflict = conflict
                on_conflict()
                return

    def _open_store(self) -> Store:
        deadline = time.monotonic() + MAX_DATABASE_START_SECONDS
        while True:
            try:
                return Store(self._settings)
            except Unavailable as error:
                may_be_starting = self._settings.database and not is_disk_full(error)
                if not may_be_starting or time.monotonic() > deadline:
                    raise
                logger.warning("Waiting for the database. %s", error)
                time.sleep(INTERVAL_SECONDS)
