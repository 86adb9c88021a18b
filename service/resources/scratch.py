"""Temporary folders that are removed even if their process is killed."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..config import Settings

# Written once the folder's lock is held. From then on, a free lock means that its owner is dead.
MARKER, LOCK = ".foldwise", ".lock"
UNMARKED_SECONDS = 3600
# Sockets lie some way below their folder, and their paths may be only about 100 bytes long.
MAX_SOCKET_ROOT_LENGTH = 20


def scratch_folder(settings: Settings) -> contextlib.AbstractContextManager[Path]:
    """A temporary folder in the home, so it is private and its files can be renamed into place."""
    return _locked_folder(settings.folder("scratch"))


def socket_folder() -> contextlib.AbstractContextManager[Path]:
    """A temporary folder with a path short enough for Unix sockets."""
    return _locked_folder(socket_root())


@contextlib.contextmanager
def temporary_files_in_home(settings: Settings) -> Iterator[None]:
    """Point `tempfile` at the home. This is global, so it is not for a user's own process."""
    default = tempfile.tempdir
    with scratch_folder(settings) as folder:
        tempfile.tempdir = str(folder)
        try:
            yield
        finally:
            tempfile.tempdir = default


def remove_stale_scratch(settings: Settings) -> None:
    """Remove what killed processes have left."""
    for folder in [*settings.folder("scratch").iterdir(), *socket_root().glob("fw????????")]:
        with contextlib.suppress(OSError, Timeout):
            status = folder.lstat()
            if status.st_uid != os.getuid():
                continue
            if (folder / MARKER).exists():
                with FileLock(folder / LOCK, blocking=False):
                    shutil.rmtree(folder)
            elif (
                settings.home in folder.parents and status.st_mtime < time.time() - UNMARKED_SECONDS
            ):
                shutil.rmtree(folder)


@contextlib.contextmanager
def _locked_folder(parent: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="fw", dir=parent))
    try:
        with FileLock(folder / LOCK, thread_local=False):
            (folder / MARKER).touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def socket_root() -> Path:
    default = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
    return (
        default
        if len(str(default)) <= MAX_SOCKET_ROOT_LENGTH and default.is_dir()
        else Path("/tmp")
    )
