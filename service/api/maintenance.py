"""Making a home and its database ready for a service, and keeping them so."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from types import TracebackType

import sqlalchemy.exc

from ..config import Settings
from ..errors import Conflict, Unavailable
from ..jobs.deletion import finish_deletions
from ..resources.disk import DiskReserve, has_free_space, is_disk_full
from ..store.store import Store

UPKEEP_SECONDS = 2
# A database that is not there by then is more likely misnamed than starting.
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

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._stopping.set()
        if self._conflict:
            raise self._conflict

    def start(self, on_conflict: Callable[[], None]) -> None:
        """`on_conflict` must stop the service: another took the database while it was down."""
        threading.Thread(target=self._keep_up, args=[on_conflict], daemon=True).start()

    def _keep_up(self, on_conflict: Callable[[], None]) -> None:
        while not self._stopping.wait(UPKEEP_SECONDS):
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
                if (
                    not self._settings.database
                    or is_disk_full(error)
                    or time.monotonic() > deadline
                ):
                    raise
                logger.warning("Waiting for the database. %s", error)
                time.sleep(UPKEEP_SECONDS)
