"""The versions of a job's model. Each extension or delivery adds one, and none is ever changed.

A version exists from the moment that the job's row holds its result. Until then nobody reads its
folder, so a crash while it is written leaves the previous model with its own estimate.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from ..config import Settings
from ..errors import NotFound
from ..resources.disk import atomic_write, flush_to_disk
from ..schemas.responses import Result
from ..store.rows import StoredJob

# The result of a superseded version. The latest version's result is in the database.
RESULT_FILE = "result.json"


def add_version(
    settings: Settings, job: StoredJob, write: Callable[[Path], Result | None]
) -> Result | None:
    """Have `write` fill the next version's folder. The caller stores the result."""
    version = job.version + 1
    folder, model = settings.version_folder(job.id, version), settings.model_folder(job.id, version)
    if job.result:
        previous = settings.version_folder(job.id, job.version) / RESULT_FILE
        with atomic_write(previous) as file:
            file.write(json.dumps(job.result).encode())
        flush_to_disk(previous, previous.parent)
    shutil.rmtree(model, ignore_errors=True)
    try:
        result = write(folder)
    except OSError:
        shutil.rmtree(model, ignore_errors=True)  # the disk may be full
        raise
    if result is None:
        return None
    flush_to_disk(*model.rglob("*"), *folder.glob("*.npz"), model, folder, folder.parent)
    return result.model_copy(update={"version": version})


def checked_version(job: StoredJob, version: int | None) -> int:
    """`version` if the job has it, or the latest if it is None."""
    if version and version > job.version:
        raise NotFound(f"Job {job.id} has no version {version}. Its latest is {job.version}.")
    return version or job.version


def result_of(settings: Settings, job: StoredJob, version: int) -> Result:
    if version == job.version:
        return Result.model_validate(job.result)
    file = settings.version_folder(job.id, version) / RESULT_FILE
    return Result.model_validate_json(file.read_bytes())
