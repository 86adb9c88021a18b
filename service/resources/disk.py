"""Atomic writes, and reserved space for deleting and cancelling when the disk is full."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeVar

from .memory import MIB

# Below this much free space, the disk counts as full.
MIN_FREE_BYTES = 4 * MIB
RESERVE_BYTES, RESERVE_STEP_BYTES = 8 * MIB, MIB // 2
# SQLite, PostgreSQL, Polars and DuckDB give no errno, only a message.
_DISK_FULL_MESSAGES = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "or disk is full")

Returned = TypeVar("Returned")


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A reader, or a restart after a crash, finds the old file or the new one and never a part."""
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(*paths: Path) -> None:
    """fsync files and folders, so that a power cut cannot lose what the database says is there."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_disk_full(error: BaseException | None) -> bool:
    """Whether a full disk caused the error, however many libraries have wrapped it since."""
    while error:
        # SQLite reports a shared-memory file that cannot grow as an I/O error.
        if getattr(error, "sqlite_errorname", None) == "SQLITE_IOERR_SHMSIZE":
            return True
        if any(text in str(getattr(error, "orig", error)) for text in _DISK_FULL_MESSAGES):
            return True
        error = error.__cause__ or error.__context__
    return False


def has_free_space(folder: Path) -> bool:
    return shutil.disk_usage(folder).free >= MIN_FREE_BYTES


class DiskReserve:
    """A ballast file. Recording a deletion needs disk space before the deletion frees any."""

    def __init__(self, home: Path) -> None:
        self._file = home / "reserve"

    def refill(self) -> None:
        """Grow the file to its full size, unless the disk is nearly full."""
        missing = RESERVE_BYTES - self._size
        if missing > 0 and shutil.disk_usage(self._file.parent).free > missing + MIN_FREE_BYTES:
            with contextlib.suppress(OSError), self._file.open("ab") as file:
                # Random, since a compressing file system would keep no room for zeros.
                file.write(os.urandom(missing))

    def release(self) -> bool:
        """Free one step of the reserve. False if it was already empty."""
        if size := self._size:
            os.truncate(self._file, max(0, size - RESERVE_STEP_BYTES))
        return size > 0

    def run(self, action: Callable[[], Returned]) -> Returned:
        """Repeat `action`, freeing more of the reserve each time that it finds the disk full."""
        while True:
            try:
                return action()
            except Exception as error:
                if not (is_disk_full(error) and self.release()):
                    raise

    @property
    def _size(self) -> int:
        return self._file.stat().st_size if self._file.exists() else 0
