"""/v1/datasets"""

from anyio import to_thread
from fastapi import APIRouter

from ...schemas.responses import Dataset
from ..dependencies import JobsDep, ScratchDep, ServiceDep, UploadForm
from ..errors import error_responses

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])
_NOT_FOUND = error_responses(e404="No such dataset.")


@router.post("", status_code=201, responses=error_responses(e413="The table is over a limit."))
async def upload_dataset(
    upload: UploadForm, jobs: JobsDep, service: ServiceDep, scratch: ScratchDep
) -> Dataset:
    """Upload a dataset. The other form fields are needed only if the file is ambiguous."""
    file, name = await to_thread.run_sync(upload.save, scratch), upload.file.filename or "table"
    return await to_thread.run_sync(
        jobs.datasets.add, file, name, upload.options, limiter=service.uploading
    )


@router.get("")
def list_datasets(jobs: JobsDep) -> list[Dataset]:
    """Your datasets, oldest first."""
    return jobs.datasets.all()


@router.get("/{id}", responses=_NOT_FOUND)
def get_dataset(id: str, jobs: JobsDep) -> Dataset:
    """A dataset's row count, and the type of each column."""
    return jobs.datasets.get(id)


@router.delete(
    "/{id}", status_code=204, responses=_NOT_FOUND | error_responses(e409="A job uses it.")
)
def delete_dataset(id: str, jobs: JobsDep) -> None:
    """Delete a dataset that no job uses."""
    jobs.datasets.delete(id)
