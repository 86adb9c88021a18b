"""The Python client of a running service. It loads neither torch nor Ray."""

import io
import os
from collections import deque
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ..cli.display import follow
from ..report.formatting import PARQUET
from ..schemas.responses import Comparison, Dataset, Job, JobPage, Plan, Result, Trial
from ..schemas.shorthand import with_search
from ..schemas.studies import StudyResult
from .frames import (
    are_records,
    as_frame,
    as_records,
    can_send_as_file,
    to_file,
    to_json,
    trial_frame,
)
from .http import HttpClient, job_path, url_part
from .upload import as_one_file

MAX_JSON_BYTES = 500_000


class Client:
    """`url` and `token` default to FOLDWISE_URL and FOLDWISE_TOKEN. Errors are `FoldwiseError`."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._http = HttpClient(url or os.environ.get("FOLDWISE_URL"), token)

    def upload(
        self, table: "pd.DataFrame | str | os.PathLike[str]", **read_options: Any
    ) -> Dataset:
        """A data frame, or a file or a folder of images with any options for reading it."""
        if isinstance(table, str | os.PathLike):
            with as_one_file([Path(table)]) as file:
                return Dataset(**self._http.upload(file, read_options))
        files = {"file": ("data frame", to_file(as_frame(table)))}
        return Dataset(**self._http.call("POST", "/v1/datasets", files=files))

    def plan(self, dataset: Dataset | str, target: str | list[str], **fields: Any) -> Plan:
        """Validate a job and return what `submit` would run."""
        return Plan(**self._http.call("POST", "/v1/plans", json=_body(dataset, target, **fields)))

    def submit(self, dataset: Dataset | str, target: str | list[str], **fields: Any) -> Job:
        """Queue a job. `fields` are those of a job, or of its `search`, such as `time=60`."""
        return Job(**self._http.call("POST", "/v1/jobs", json=_body(dataset, target, **fields)))

    def wait(self, job: Job | str, progress: bool = True) -> Result | StudyResult:
        """Block until the job ends. Raises if it fails, or is cancelled before it has a model."""
        updates = self._http.events(_id(job))
        ended = follow(updates) if progress else deque(updates, maxlen=1).pop()
        return _result(self._http.final_result(ended))

    def job(self, job: Job | str) -> Job:
        return Job(**self._call("GET", job))

    def jobs(self, limit: int = 100, **only: str | list[str]) -> list[Job]:
        """Newest first. `only` filters by `state`, `name` or `tag`, as in `tag="team:risk"`."""
        return JobPage(**self._http.call("GET", "/v1/jobs", params={"limit": limit} | only)).items

    def result(self, job: Job | str, version: int | None = None) -> Result | StudyResult:
        """Each extension or delivery adds a `version` of the model. The default is the latest."""
        return _result(self._call("GET", job, "/result", params=_query(version)))

    def trials(self, job: Job | str) -> pd.DataFrame:
        """A row for each trial, with columns such as `config.units` and `validation.mean`."""
        return trial_frame(self._http.trials(_id(job)))

    def predict(self, job: Job | str, rows: Any, version: int | None = None) -> pd.DataFrame:
        """A column for each target, then `probability_LABEL` for each class, on the rows' index."""
        # Records are sent as they are, since each may spell its keys in its own way.
        frame = None if are_records(rows) else as_frame(rows)
        first = rows[:1] if frame is None else as_records(frame.iloc[:1])
        step = max(1, MAX_JSON_BYTES // len(to_json(first)))
        if frame is not None and len(frame) > step and can_send_as_file(frame):
            file = io.BytesIO(to_file(frame))
            return self._predict_file(job, file, {}, version).set_axis(frame.index)
        records = rows if frame is None else as_records(frame)
        # A few rows are answered in milliseconds, and do not wait behind other users' files.
        bodies = (to_json(records[at : at + step]) for at in range(0, len(records) or 1, step))
        query = _query(version)
        responses = [self._call("POST", job, "/predict", content=b, params=query) for b in bodies]
        target = self.job(job).spec["target"]
        names = [target] if isinstance(target, str) else target
        predictions, probabilities = (
            [row for response in responses for row in response.get(field, ())]
            for field in ("predictions", "probabilities")
        )
        table = pd.DataFrame(predictions, columns=names)
        table = table.join(pd.DataFrame(probabilities).add_prefix("probability_"))
        return table if frame is None else table.set_axis(frame.index)

    def predict_files(
        self,
        job: Job | str,
        *files: str | os.PathLike[str],
        version: int | None = None,
        **read_options: Any,
    ) -> pd.DataFrame:
        """Like `predict`, for one table's file, or for any number of images or folders of them."""
        with as_one_file([Path(each) for each in files]) as file, file.open("rb") as content:
            return self._predict_file(job, content, read_options, version)

    def compare(self, job: Job | str, other: Job | str) -> Comparison:
        return Comparison(**self._call("GET", job, f"/compare/{url_part(_id(other))}"))

    def cancel(self, job: Job | str) -> Job:
        return Job(**self._call("POST", job, "/cancel"))

    def extend(self, job: Job | str, trials: int | None = None, time: float | None = None) -> Job:
        return Job(**self._call("POST", job, "/extend", json={"trials": trials, "time": time}))

    def deliver(self, job: Job | str, trial: Trial | int) -> Job:
        """Make a trial of the result's `pareto` the next model version. `wait` gives its result."""
        chosen = trial.id if isinstance(trial, Trial) else int(trial)
        return Job(**self._call("POST", job, "/deliver", json={"trial": chosen}))

    def delete(self, job: Job | str) -> None:
        self._call("DELETE", job)

    def save_report(self, job: Job | str, file: str | os.PathLike[str]) -> None:
        Path(file).write_bytes(self._http.download(f"{job_path(_id(job))}/report"))

    def save_model(
        self, job: Job | str, file: str | os.PathLike[str], version: int | None = None
    ) -> None:
        """The MLflow model, as a zip."""
        Path(file).write_bytes(self._http.download(f"{job_path(_id(job))}/model", _query(version)))

    def _predict_file(
        self, job: Job | str, content: IO[bytes], read_options: dict[str, Any], version: int | None
    ) -> pd.DataFrame:
        chunks = self._http.predict(_id(job), content, read_options, PARQUET, _query(version))
        return pd.read_parquet(io.BytesIO(b"".join(chunks)))

    def _call(self, method: str, job: Job | str, tail: str = "", **options: Any) -> dict[str, Any]:
        return self._http.call(method, f"{job_path(_id(job))}{tail}", **options)


def _result(fields: dict[str, Any]) -> Result | StudyResult:
    return Result(**fields) if "estimate" in fields else StudyResult(**fields)


def _query(version: int | None) -> dict[str, int]:
    return {} if version is None else {"version": version}


def _id(record: Dataset | Job | str) -> str:
    return record if isinstance(record, str) else record.id


def _body(dataset: Dataset | str, target: str | list[str], **fields: Any) -> dict[str, Any]:
    return with_search(fields) | {"dataset": _id(dataset), "target": target}
