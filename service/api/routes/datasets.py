"""/v1/datasets"""

from anyio import to_thread
from fastapi import APIRouter

from ...schemas.responses import Dataset
from ..dependencies import MyJobs, Scratch, TheService, UploadForm
from ..errors import documented

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])
_MISSING = documented(e404="No such dataset.")


@router.post("", status_code=201, responses=documented(e413="The table is over a limit."))
async def upload_dataset(
    upload: UploadForm, jobs: MyJobs, service: TheService, scratch: Scratch
) -> Dataset:
    """Upload a table. The other fields are needed only where the file is ambiguous."""
    file, name = await to_thread.run_sync(upload.save, scratch), upload.file.filename or "table"
    return await to_thread.run_sync(
        jobs.datasets.add, file, name, upload.options, limiter=service.uploading
    )


@router.get("")
def list_datasets(jobs: MyJobs) -> list[Dataset]:
    """Your datasets, oldest first."""
    return jobs.datasets.all()


@router.get("/{id}", responses=_MISSING)
def get_dataset(id: str, jobs: MyJobs) -> Dataset:
    """A dataset's rows, and the kind of each column."""
    return jobs.datasets.get(id)


@router.delete("/{id}", status_code=204, responses=_MISSING | documented(e409="A job uses it."))
def delete_dataset(id: str, jobs: MyJobs) -> None:
    """Delete a dataset that no job uses."""
    jobs.datasets.delete(id)
