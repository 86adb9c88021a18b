"""/v1/jobs/{id}: using the delivered model."""

from dataclasses import dataclass
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from ...jobs.service import Jobs
from ...report.formatting import PARQUET
from ...resources.call_limits import MAX_ROWS_SECONDS, MAX_SECONDS, predicting_limits
from ...schemas.requests import PredictRequest
from ...schemas.responses import PredictResponse
from ..dependencies import MyJobs, Scratch, Service, TheService, UploadForm
from ..errors import documented
from .jobs import NEEDS_RESULT, Version

router = APIRouter(prefix="/v1/jobs/{id}", tags=["models"])
_ERRORS = NEEDS_RESULT | documented(e413="The request is over a limit.")
_ROWS = {
    "required": True,
    "content": {"application/json": {"schema": PredictRequest.model_json_schema()}},
}
MAX_QUICK_BYTES = 4 * 2**20


@router.post(
    "/predict",
    response_model=PredictResponse,
    responses=_ERRORS,
    openapi_extra={"requestBody": _ROWS},
)
async def predict_rows(
    id: str, request: Request, jobs: MyJobs, service: TheService, version: Version = None
) -> Response:
    """Predict raw rows. Columns may come in any order, with extras, blanks and unseen values."""
    # Parsed in the other process, so that a large body does not stall this one.
    body = await request.body()
    use = _ModelUse(service, jobs, id, version)
    answer = await use.call("predict_rows", body, is_quick=len(body) <= MAX_QUICK_BYTES)
    return Response(answer, media_type="application/json")


@router.post(
    "/predict-file",
    response_class=FileResponse,
    responses=_ERRORS | {200: {"content": {"text/csv": {}, PARQUET: {}}}},
)
async def predict_file(
    id: str,
    request: Request,
    upload: UploadForm,
    jobs: MyJobs,
    service: TheService,
    scratch: Scratch,
    version: Version = None,
) -> FileResponse:
    """Predict every row of a file, in any format that an upload may have.

    The answer is CSV, or Parquet with `Accept: application/vnd.apache.parquet`.
    """
    form, media_type = (
        ("parquet", PARQUET)
        if PARQUET in request.headers.get("accept", "")
        else ("csv", "text/csv")
    )
    source, answer = await to_thread.run_sync(upload.save, scratch), scratch / "predictions"
    await _ModelUse(service, jobs, id, version).call(
        f"write_{form}", source, upload.options, answer
    )
    return FileResponse(answer, media_type=media_type, filename=f"{id}-predictions.{form}")


@router.get(
    "/model",
    response_class=FileResponse,
    responses=NEEDS_RESULT | {200: {"content": {"application/zip": {}}}},
)
async def download_model(
    id: str, jobs: MyJobs, service: TheService, scratch: Scratch, version: Version = None
) -> FileResponse:
    """The MLflow model as a zip. Unpacked, it loads with `mlflow.pyfunc.load_model`."""
    archive = await _ModelUse(service, jobs, id, version).call("write_model_zip", scratch)
    return FileResponse(archive, media_type="application/zip", filename=f"{id}-model.zip")


@dataclass(frozen=True)
class _ModelUse:
    service: Service
    jobs: Jobs
    job: str
    version: int | None

    async def call(self, function: str, *arguments: Any, is_quick: bool = False) -> Any:
        """A function of `service.predicting`, with the model's folder as its first argument."""
        service = self.service
        workers, turns, seconds = (
            (service.row_workers, service.predicting_rows, MAX_ROWS_SECONDS)
            if is_quick
            else (service.file_workers, service.predicting_files, MAX_SECONDS)
        )

        def run() -> Any:
            folder = self.jobs.model_folder(self.job, self.version)
            limits = predicting_limits(service.settings, seconds)
            return workers(
                limits, f"foldwise.service.serving.predict:{function}", folder, *arguments
            )

        return await to_thread.run_sync(run, limiter=turns)
