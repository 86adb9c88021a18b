"""The jobs that the database or a full disk has interrupted, and when to try each again.

Such a job stays `running` in the store, and goes on from there as it would after a crash.
"""

import threading
import time
from collections import Counter
from pathlib import Path

from ..resources.disk import DiskReserve, has_free_space, is_disk_full
from ..store.database import is_outage

DATABASE_SECONDS, MAX_DISK_SECONDS = 1, 30
# A cancelled job must end, so it gets this many tries, each with more of the reserve.
MAX_CANCELLED_TRIES = 3
DATABASE_DOWN = "The database does not answer. Jobs are waiting for it."
DISK_FULL = "The disk is full. Jobs are waiting for room."


def cause_of(error: BaseException) -> str:
    return DISK_FULL if is_disk_full(error) else DATABASE_DOWN


class Outages:
    def __init__(self, home: Path) -> None:
        self._home, self.reserve = home, DiskReserve(home)
        self._lock = threading.Lock()
        self._waiting: dict[str, tuple[float, str]] = {}  # until when, and for what
        self._full_disks: Counter[str] = Counter()
        self._cancelled_tries: Counter[str] = Counter()

    @staticmethod
    def explains(error: BaseException) -> bool:
        return is_disk_full(error) or is_outage(error)

    @property
    def cause(self) -> str | None:
        with self._lock:
            return next((cause for _, cause in self._waiting.values()), None)

    def interrupt(self, job: str, error: BaseException) -> None:
        with self._lock:
            pause = DATABASE_SECONDS
            if is_disk_full(error):
                # The disk may have room, and still too little for this job.
                pause = min(MAX_DISK_SECONDS, 2 ** self._full_disks[job])
                self._full_disks[job] += 1
            self._waiting[job] = time.monotonic() + pause, cause_of(error)

    def admit(self, job: str, is_cancelled: bool) -> bool:
        """Whether to start the job now."""
        with self._lock:
            if is_cancelled and (self._full_disks[job] or not has_free_space(self._home)):
                self._cancelled_tries[job] += 1
                self.reserve.release()
            elif not has_free_space(self._home):
                self._waiting[job] = 0, DISK_FULL
                return False
            elif job in self._waiting and time.monotonic() < self._waiting[job][0]:
                return False
            self._waiting.pop(job, None)
            return True

    def has_no_more_tries(self, job: str) -> bool:
        return self._cancelled_tries[job] > MAX_CANCELLED_TRIES

    def keep_only(self, jobs: set[str]) -> None:
        with self._lock:
            for record in (self._waiting, self._full_disks, self._cancelled_tries):
                for job in record.keys() - jobs:
                    del record[job]
