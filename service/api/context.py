"""What the routes share."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Form, Request, Security, UploadFile
from fastapi.security import HTTPBearer
from pydantic import Field

from ..jobs import Jobs
from ..own_models.catalogue import Catalogue
from ..processes.engine import Engine
from ..settings import Settings
from ..spec import Reading
from ..store.store import Store
from ..tables.options import ReadOptions
from ..wording import FILE_FORMATS
from .predictor import Predictor


@dataclass
class Service:
    settings: Settings
    store: Store
    engine: Engine
    models: Catalogue
    # Two, so that a large file or an export does not hold up single rows.
    row_predictor: Predictor
    file_predictor: Predictor
    # Heavy calls take turns, which bounds their memory and leaves threads free for reads.
    uploading: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    planning: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    # Threads that read long lists at once pass the interpreter's lock to and fro at every row.
    listing: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))
    has_started: threading.Event = field(default_factory=threading.Event)
    is_stopping: bool = False


class Upload(Reading):
    file: UploadFile = Field(description=FILE_FORMATS)

    def save(self, folder: Path) -> Path:
        with (folder / "upload").open("wb") as copy:
            shutil.copyfileobj(self.file.file, copy, 2**20)
        return folder / "upload"

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})


# The guard checks tokens; this puts them in the OpenAPI document.
_bearer = HTTPBearer(auto_error=False, description="Needed when FOLDWISE_TOKENS is set.")


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _jobs(request: Request, _: Annotated[object, Security(_bearer)]) -> Jobs:
    service: Service = request.app.state.service
    return Jobs(service.settings, service.store, service.engine, service.models, request.state.user)


def _scratch(request: Request) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(
        dir=request.app.state.service.settings.folder("scratch")
    ) as folder:
        yield Path(folder)


TheService = Annotated[Service, Depends(_service)]
MyJobs = Annotated[Jobs, Depends(_jobs)]
Scratch = Annotated[Path, Depends(_scratch)]
UploadForm = Annotated[Upload, Form(media_type="multipart/form-data")]
