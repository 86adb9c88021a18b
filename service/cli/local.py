"""`foldwise run` and `foldwise predict`, with no service behind them."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from foldwise.search_spaces.distributions import SpaceError
from foldwise.trainers.data import DataError

from ..errors import FoldwiseError, Invalid
from ..jobs import Jobs, require_result
from ..processes.engine import Engine
from ..records import ENDED
from ..settings import LOCAL_USER, Settings
from ..spec import JobSpec, Reading
from ..store.store import Store
from ..strict import parse
from . import display
from .display import Json

POLL_SECONDS = 0.1


class LocalSearch:
    def __init__(
        self, settings: Settings, engine: Engine, file: Path, reading: Json, body: Json
    ) -> None:
        self._engine = engine
        self._jobs = Jobs(settings, Store(settings), engine, LOCAL_USER)
        # Checked first, since the table may take long to read.
        self._spec = parse(JobSpec, body | {"dataset": ""})
        with _as_invalid():
            self._spec.dataset = self._jobs.datasets.add(
                file, file.name, parse(Reading, reading)
            ).id
        self.was_interrupted = False

    def plan(self) -> Json:
        with _as_invalid():
            return self._jobs.plan(self._spec).model_dump(mode="json")

    def run(self) -> tuple[Json, Json]:
        """The result and the job. A first Ctrl-C cancels and keeps the best; a second just ends."""
        with _as_invalid():
            job = self._jobs.submit(self._spec)
        display.print_warnings(display.err, job.model_dump()["warnings"])
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        try:
            ended = display.follow(self._updates(job.id))
        finally:
            self._jobs.cancel(job.id)
        while (result := self._jobs.result(job.id)).mlflow is None and not self.was_interrupted:
            if trouble := self._engine.tracking_error:
                display.err.print(
                    f"MLflow is behind ({trouble}). `foldwise serve` will catch it up."
                )
                break
            time.sleep(POLL_SECONDS)
        return result.model_dump(mode="json"), ended

    def _updates(self, job_id: str) -> Iterator[Json]:
        is_cancelled = False
        while True:
            if self.was_interrupted and not is_cancelled:
                display.err.print("Cancelling; the best model so far is kept.")
                self._jobs.cancel(job_id)
                is_cancelled = True
            job = self._jobs.get(job_id)
            yield job.model_dump(mode="json")
            if job.state in ENDED:
                return
            self._engine.check_starting()
            time.sleep(POLL_SECONDS)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.was_interrupted:
            raise KeyboardInterrupt
        self.was_interrupted = True


def predict(settings: Settings, job_id: str, file: Path, reading: Json) -> Iterator[bytes]:
    from ..predicting import predict_file

    job = Store(settings).job(job_id)
    if job is None:
        raise FoldwiseError(f"There is no job {job_id!r} in {settings.home}.")
    with _as_invalid():
        yield from predict_file(
            settings.model_folder(require_result(job).id), file, parse(Reading, reading)
        )


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except (DataError, SpaceError) as error:
        raise Invalid(str(error)) from None
