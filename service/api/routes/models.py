"""/v1/jobs/{id}: predicting with a job's model, and downloading it."""

from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from ...jobs.service import Jobs
from ...report.formatting import PARQUET
from ...resources.call_limits import MAX_ROWS_SECONDS, MAX_SECONDS, predicting_limits
from ...schemas.requests import PredictRequest
from ...schemas.responses import PredictResponse
from ..dependencies import JobsDep, ScratchDep, Service, ServiceDep, UploadForm
from ..errors import error_responses
from .jobs import NEEDS_RESULT, Version

router = APIRouter(prefix="/v1/jobs/{id}", tags=["models"])
_ERRORS = NEEDS_RESULT | error_responses(e413="The request is over a limit.")
_ROWS = {
    "required": True,
    "content": {"application/json": {"schema": PredictRequest.model_json_schema()}},
}
MAX_SMALL_REQUEST_BYTES = 4 * 2**20


@router.post(
    "/predict",
    response_model=PredictResponse,
    responses=_ERRORS,
    openapi_extra={"requestBody": _ROWS},
)
async def predict_rows(
    id: str, request: Request, jobs: JobsDep, service: ServiceDep, version: Version = None
) -> Response:
    """Predict raw rows. Columns may come in any order, with extras, blanks and unseen values."""
    # A worker parses the JSON, so that a large body does not stall this process.
    body = await request.body()
    is_small = len(body) <= MAX_SMALL_REQUEST_BYTES
    content = await _run(service, jobs, id, version, "predict_rows", body, is_small=is_small)
    return Response(content, media_type="application/json")


@router.post(
    "/predict-file",
    response_class=FileResponse,
    responses=_ERRORS | {200: {"content": {"text/csv": {}, PARQUET: {}}}},
)
async def predict_file(
    id: str,
    request: Request,
    upload: UploadForm,
    jobs: JobsDep,
    service: ServiceDep,
    scratch: ScratchDep,
    version: Version = None,
) -> FileResponse:
    """Predict every row of a file, in any format that an upload may have.

    The response is CSV, or Parquet with `Accept: application/vnd.apache.parquet`.
    """
    is_parquet = PARQUET in request.headers.get("accept", "")
    suffix, media_type = ("parquet", PARQUET) if is_parquet else ("csv", "text/csv")
    source, output = await to_thread.run_sync(upload.save, scratch), scratch / "predictions"
    await _run(service, jobs, id, version, f"write_{suffix}", source, upload.options, output)
    return FileResponse(output, media_type=media_type, filename=f"{id}-predictions.{suffix}")


@router.get(
    "/model",
    response_class=FileResponse,
    responses=NEEDS_RESULT | {200: {"content": {"application/zip": {}}}},
)
async def download_model(
    id: str, jobs: JobsDep, service: ServiceDep, scratch: ScratchDep, version: Version = None
) -> FileResponse:
    """The MLflow model as a zip. Unpacked, it loads with `mlflow.pyfunc.load_model`."""
    archive = await _run(service, jobs, id, version, "write_model_zip", scratch)
    return FileResponse(archive, media_type="application/zip", filename=f"{id}-model.zip")


async def _run(
    service: Service,
    jobs: Jobs,
    job: str,
    version: int | None,
    function: str,
    *arguments: Any,
    is_small: bool = False,
) -> Any:
    """Call a function of `serving.predict` in a worker, with the model's folder first."""
    workers = service.row_workers if is_small else service.file_workers
    limiter = service.predicting_rows if is_small else service.predicting_files
    limits = predicting_limits(service.settings, MAX_ROWS_SECONDS if is_small else MAX_SECONDS)
    target = f"foldwise.service.serving.predict:{function}"
    return await to_thread.run_sync(
        lambda: workers(limits, target, jobs.model_folder(job, version), *arguments),
        limiter=limiter,
    )
