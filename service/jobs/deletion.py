"""Removing a deleted job's files. Deleting its row leaves a record of what to remove."""

import shutil

from filelock import FileLock

from ..config import Settings
from ..resources.scratch import remove_stale_scratch
from ..store.rows import DeletedJob
from ..store.store import Store


def shared_files_lock(settings: Settings) -> FileLock:
    """Keeps a dataset or a custom model's code from being deleted as a job starts to use it."""
    return FileLock(settings.folder("locks") / "shared-files")


def finish_deletions(settings: Settings, store: Store) -> None:
    """Safe to repeat, as after a kill. The tracker removes what is in MLflow."""
    for deleted in store.deleted_jobs():
        remove_job_files(deleted, settings, store)
    remove_stale_scratch(settings)


def remove_job_files(deleted: DeletedJob, settings: Settings, store: Store) -> None:
    shutil.rmtree(settings.job_folder(deleted.job), ignore_errors=True)
    for digest in deleted.code or ():
        with shared_files_lock(settings):
            if not store.is_code_used(digest):
                settings.code_file(digest).unlink(missing_ok=True)
