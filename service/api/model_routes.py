"""/v1/jobs/{id}: using the delivered model."""

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from ..records import Prediction
from ..spec import Rows
from ..wording import PARQUET
from .context import MyJobs, Scratch, TheService, UploadForm
from .job_routes import NEEDS_RESULT
from .problems import documented

router = APIRouter(prefix="/v1/jobs/{id}", tags=["models"])
_ERRORS = NEEDS_RESULT | documented(e413="The request is over a limit.")
_ROWS = {"required": True, "content": {"application/json": {"schema": Rows.model_json_schema()}}}
MOST_QUICK_BYTES = 4 * 2**20


@router.post(
    "/predict", response_model=Prediction, responses=_ERRORS, openapi_extra={"requestBody": _ROWS}
)
async def predict_rows(id: str, request: Request, jobs: MyJobs, service: TheService) -> Response:
    """Predict raw rows. Columns may come in any order, with extras, blanks and unseen values."""
    folder = await to_thread.run_sync(jobs.model_folder, id)
    # Parsed in the other process, so that a large body does not stall this one.
    body = await request.body()
    predictor = service.row_predictor if len(body) <= MOST_QUICK_BYTES else service.file_predictor
    return Response(
        await predictor.call("predict_rows", folder, body), media_type="application/json"
    )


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
) -> FileResponse:
    """Predict every row of a file, in any format that an upload may have.

    The answer is CSV, or Parquet with `Accept: application/vnd.apache.parquet`.
    """
    folder = await to_thread.run_sync(jobs.model_folder, id)
    form, media_type = (
        ("parquet", PARQUET)
        if PARQUET in request.headers.get("accept", "")
        else ("csv", "text/csv")
    )
    source, answer = await to_thread.run_sync(upload.save, scratch), scratch / "predictions"
    await service.file_predictor.call(f"write_{form}", folder, source, upload.options, answer)
    return FileResponse(answer, media_type=media_type, filename=f"{id}-predictions.{form}")


@router.get(
    "/model",
    response_class=FileResponse,
    responses=NEEDS_RESULT | {200: {"content": {"application/zip": {}}}},
)
async def download_model(
    id: str, jobs: MyJobs, service: TheService, scratch: Scratch
) -> FileResponse:
    """The MLflow model as a zip. Unpacked, it loads with `mlflow.pyfunc.load_model`."""
    folder = await to_thread.run_sync(jobs.model_folder, id)
    archive = await service.file_predictor.call("write_model_zip", folder, scratch)
    return FileResponse(archive, media_type="application/zip", filename=f"{id}-model.zip")
