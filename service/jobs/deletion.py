"""Removing a deleted job's files. Its row goes first, and leaves a record of what to remove."""

import shutil

from filelock import FileLock

from ..config import Settings
from ..resources.scratch import remove_stale_scratch
from ..store.store import Store


def shared_files_lock(settings: Settings) -> FileLock:
    """Held while a dataset or an own model's code gains a user in the store, or loses its file."""
    return FileLock(settings.folder("locks") / "shared-files")


def finish_deletions(settings: Settings, store: Store) -> None:
    """Safe to repeat, as after a kill. The tracker removes what is in MLflow."""
    for deleted in store.deleted_jobs():
        shutil.rmtree(settings.job_folder(deleted.job), ignore_errors=True)
        for digest in deleted.code or ():
            with shared_files_lock(settings):
                if not store.is_code_used(digest):
                    settings.code_file(digest).unlink(missing_ok=True)
    remove_stale_scratch(settings)
