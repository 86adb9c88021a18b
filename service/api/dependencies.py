"""The application's shared state, and the FastAPI dependencies of the routes."""

import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter
from fastapi import Depends, Form, Request, Security, UploadFile
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field, model_validator

from ..config import Settings
from ..datasets.readers.options import ReadOptions
from ..jobs.service import Jobs
from ..plugins.registry import ModelRegistry
from ..processes.group import ProcessGroup
from ..report.formatting import FILE_FORMATS
from ..resources.scratch import scratch_folder
from ..schemas.requests import ReadRequest
from ..store.store import Store
from ..studies.service import Studies
from .events import JobEvents
from .workers import WorkerPool


@dataclass
class Service:
    settings: Settings
    store: Store
    processes: ProcessGroup
    models: ModelRegistry
    # Separate pools, so that an upload, a large file or an export does not delay small predictions.
    table_workers: WorkerPool
    row_workers: WorkerPool
    file_workers: WorkerPool
    # Limits on concurrent heavy calls, which bound their memory and leave threads free for reads.
    uploading: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    planning: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    predicting_rows: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    predicting_files: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    # One at a time: threads that read long lists concurrently contend for the GIL at every row.
    listing: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))
    # Two, so that a queue of callers waiting for new trials does not delay reports.
    sampling: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    reporting: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(4))
    has_started: threading.Event = field(default_factory=threading.Event)
    is_stopping: bool = False

    @cached_property
    def studies(self) -> Studies:
        return Studies(self.settings, self.store)

    @cached_property
    def events(self) -> JobEvents:
        return JobEvents(self.store, lambda: self.is_stopping)


def _leave_options_blank(schema: dict[str, Any]) -> None:
    """Otherwise Swagger UI invents an example value for each option, and sends it."""
    for name in ReadOptions.model_fields:
        schema["properties"][name]["default"] = ""


class Upload(ReadRequest):
    model_config = ConfigDict(json_schema_extra=_leave_options_blank)

    file: UploadFile = Field(description=FILE_FORMATS)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, form: Any) -> Any:
        return {name: value for name, value in form.items() if value != ""}

    def save(self, folder: Path) -> Path:
        with (folder / "upload").open("wb") as copy:
            shutil.copyfileobj(self.file.file, copy, 2**20)
        return folder / "upload"

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})


# `AuthMiddleware` checks tokens; this only declares them in the OpenAPI document.
_bearer = HTTPBearer(auto_error=False, description="Needed when FOLDWISE_TOKENS is set.")


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _jobs(request: Request, _: Annotated[object, Security(_bearer)]) -> Jobs:
    service: Service = request.app.state.service
    return Jobs(
        service.settings,
        service.store,
        service.processes,
        service.models,
        request.state.user,
        service.table_workers,
        str(request.base_url),
        service.studies,
    )


def _scratch(request: Request) -> Iterator[Path]:
    with scratch_folder(request.app.state.service.settings) as folder:
        yield folder


ServiceDep = Annotated[Service, Depends(_service)]
JobsDep = Annotated[Jobs, Depends(_jobs)]
ScratchDep = Annotated[Path, Depends(_scratch)]
UploadForm = Annotated[Upload, Form(media_type="multipart/form-data")]
