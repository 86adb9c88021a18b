"""Every query. Safe to share between threads, and between processes on one database.

A job goes queued -> running -> succeeded | failed | cancelled, and back to queued when extended.
Only its runner moves it out of `running`, or, if it has no dataset, its `StoredStudy`.
"""

import math
import re
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sql
from pydantic_core import to_jsonable_python

from ..config import Settings
from ..schemas.requests import JobFilter
from ..schemas.responses import ENDED, Job, JobPage, JobState, Plan, Progress, Trial
from .database import open_database
from .ownership import ServiceLock
from .rows import DeletedJob, EarlierTrials, StoredDataset, StoredJob, StoredTrial, StudyRow
from .schema import datasets, discarded_runs, job_tags, jobs, trials

# Built once: these run for every poll and every report of a trial.
_JOB_COLUMNS = [column for column in jobs.c if column.name != "warm_start"]
_JOB = sql.select(*_JOB_COLUMNS).where(jobs.c.id == sql.bindparam("job_id"))
_UPDATE_JOB = sql.update(jobs).where(jobs.c.id == sql.bindparam("job_id"))
_JOB_PAGE = (
    sql.select(jobs.c.number, *(jobs.c[name] for name in Job.model_fields))
    .where(jobs.c.owner == sql.bindparam("user"), jobs.c.number < sql.bindparam("before"))
    .order_by(jobs.c.number.desc())
    .limit(sql.bindparam("max_rows", type_=sql.Integer))
)
_TRIAL_PAGE = (
    sql.select(*(trials.c[name] for name in Trial.model_fields))
    .where(trials.c.job == sql.bindparam("job_id"), trials.c.id > sql.bindparam("after"))
    .order_by(trials.c.id)
    .limit(sql.bindparam("max_rows", type_=sql.Integer))
)
_STUDY_ROW = sql.select(
    *jobs.c["state", "engine", "revision", "progress", "steps", "touched_at"]
).where(jobs.c.id == sql.bindparam("job_id"))
_CHANGED_TRIALS = (
    sql.select(
        *(column for column in trials.c if column.name != "curve"),
        sql.case((trials.c.state == "running", trials.c.curve)).label("curve"),
    )
    .where(trials.c.job == sql.bindparam("job_id"), trials.c.revision > sql.bindparam("after"))
    .order_by(trials.c.revision)
)
_IS_DUE_FOR_MLFLOW = (trials.c.state != "running") & ~trials.c.is_published
_INSERT_TRIAL = sql.insert(trials)
_UPDATE_TRIAL = sql.update(trials).where(
    trials.c.job == sql.bindparam("job_id"), trials.c.id == sql.bindparam("trial_id")
)


class Store:
    def __init__(self, settings: Settings) -> None:
        self._engine = open_database(settings)

    def close(self) -> None:
        self._engine.dispose()

    def ping(self) -> None:
        self._read(sql.select(jobs.c.number).limit(1))

    def service_lock(self) -> ServiceLock:
        return ServiceLock(self._engine)

    def add_dataset(self, dataset: str, owner: str, name: str, info: dict[str, Any]) -> None:
        """Does nothing if it is already there."""
        row = {"id": dataset, "owner": owner, "name": name, "info": info, "created_at": time.time()}
        self._write(sql.insert(datasets).values(row))

    def dataset(self, dataset: str) -> StoredDataset | None:
        rows = self._read(sql.select(datasets).where(datasets.c.id == dataset))
        return StoredDataset(**rows[0]) if rows else None

    def datasets(self, owner: str) -> list[StoredDataset]:
        query = sql.select(datasets).where(datasets.c.owner == owner)
        return [StoredDataset(**row) for row in self._read(query.order_by(datasets.c.created_at))]

    def delete_dataset(self, dataset: str, remove_files: Callable[[], None]) -> bool:
        """False while a job uses it. The files go before the commit, so none outlives its row."""
        try:
            with self._engine.begin() as connection:
                connection.execute(sql.delete(datasets).where(datasets.c.id == dataset))
                remove_files()
        except sql.exc.IntegrityError:
            return False
        return True

    def add_job(
        self,
        plan: Plan,
        owner: str,
        process_group: str,
        key: str | None,
        digest: str,
        warm_start: EarlierTrials | None = None,
    ) -> str | None:
        """None if the owner has used the key or the name before, or the dataset is gone."""
        job = secrets.token_hex(5)
        row = {
            "id": job,
            "owner": owner,
            "dataset": plan.spec.get("dataset"),
            "name": plan.spec.get("name"),
            "warm_start": warm_start,
            "engine": process_group,
            "state": "queued",
            "is_cancelled": False,
            "spec": plan.spec,
            "warnings": plan.warnings,
            "progress": Progress(trials=plan.trials),
            "idempotency_key": key,
            "request_digest": digest,
            "created_at": time.time(),
            "revision": 0,
            "published_revision": 0,
        }
        insert = sql.insert(jobs).values(to_jsonable_python(row))
        return job if self._write(insert, *_tag_inserts(job, plan.spec)) else None

    def named_job(self, owner: str, name: str) -> StoredJob | None:
        return next(iter(self._jobs(jobs.c.owner == owner, jobs.c.name == name)), None)

    def job(self, job: str) -> StoredJob | None:
        rows = self._read(_JOB, {"job_id": job})
        return StoredJob(**rows[0]) if rows else None

    def job_with_key(self, owner: str, key: str) -> StoredJob | None:
        return next(iter(self._jobs(jobs.c.owner == owner, jobs.c.idempotency_key == key)), None)

    def jobs_of_dataset(self, dataset: str) -> list[str]:
        rows = self._read(sql.select(jobs.c.id).where(jobs.c.dataset == dataset))
        return [row["id"] for row in rows]

    def job_page(
        self, owner: str, before: int | None, limit: int, only: JobFilter | None = None
    ) -> JobPage:
        """Reads only what is shown, since clients poll it."""
        query, only = _JOB_PAGE, only or JobFilter()
        if only.state:
            query = query.where(jobs.c.state.in_(only.state))
        if only.name:
            query = query.where(jobs.c.name == only.name)
        for tag in only.tag:
            key, *value = re.split("[:=]", tag, maxsplit=1)
            tagged = sql.select(job_tags.c.job).where(job_tags.c.key == key)
            query = query.where(
                jobs.c.id.in_(tagged.where(*(job_tags.c.value == v for v in value)))
            )
        rows = self._read(
            query, {"user": owner, "before": before or 2**31 - 1, "max_rows": limit + 1}
        )
        next_cursor = str(rows[limit - 1]["number"]) if len(rows) > limit else None
        return JobPage.model_validate({"items": rows[:limit], "next": next_cursor})

    def progress_of(self, ids: Sequence[str]) -> dict[str, tuple[JobState, Progress]]:
        rows = self._read(
            sql.select(jobs.c.id, jobs.c.state, jobs.c.progress).where(jobs.c.id.in_(ids))
        )
        return {row["id"]: (row["state"], Progress(**row["progress"])) for row in rows}

    def is_code_used(self, digest: str) -> bool:
        names_it = sql.cast(jobs.c.spec, sql.Text).contains(digest)
        return bool(self._read(sql.select(jobs.c.id).where(names_it).limit(1)))

    def unfinished_jobs(self, process_group: str) -> list[tuple[str, bool]]:
        """Its jobs on datasets that have not ended, oldest first, and whether each is cancelled."""
        query = (
            sql.select(jobs.c.id, jobs.c.is_cancelled)
            .where(jobs.c.dataset.is_not(None))
            .order_by(jobs.c.number)
        )
        rows = self._read(
            query.where(jobs.c.state.in_(("queued", "running")), jobs.c.engine == process_group)
        )
        return [(row["id"], row["is_cancelled"]) for row in rows]

    def count_jobs(self) -> dict[str, int]:
        query = sql.select(jobs.c.state, sql.func.count().label("jobs")).group_by(jobs.c.state)
        return {row["state"]: row["jobs"] for row in self._read(query)}

    def count_unpublished_jobs(self) -> int:
        query = sql.select(sql.func.count().label("jobs"))
        return self._read(query.where(jobs.c.published_revision < jobs.c.revision))[0]["jobs"]

    def update_job(self, job: str, **values: Any) -> None:
        """Change columns without marking the job as due for MLflow."""
        with self._engine.begin() as connection:
            connection.execute(_UPDATE_JOB, to_jsonable_python(values) | {"job_id": job})

    def set_job_state(
        self, job: str, sources: Sequence[JobState], state: JobState, **values: Any
    ) -> bool:
        """Change the state if it is one of `sources`. A job that ends leaves no trial running."""
        change = sql.update(jobs).where(jobs.c.id == job, jobs.c.state.in_(sources))
        change = change.values(to_jsonable_python(values) | _state_change(state))
        with self._engine.begin() as connection:
            moved = connection.execute(change).rowcount == 1
            if moved and state in ENDED:
                running = sql.update(trials).where(trials.c.job == job, trials.c.state == "running")
                connection.execute(running.values(state="stopped"))
                progress = connection.execute(_JOB, {"job_id": job}).one().progress
                progress |= {"running": 0, "stopped": progress["stopped"] + progress["running"]}
                connection.execute(_UPDATE_JOB, {"job_id": job, "progress": progress})
        return moved

    def reopen_unscored_trials(self, job: str) -> None:
        """Mark as running the trials that a cancel or a failure stopped before any score."""
        stopped = sql.update(trials).where(trials.c.job == job, trials.c.state == "stopped")
        self._write(
            stopped.where(trials.c.validation.is_(None)).values(state="running", is_published=False)
        )

    def process_groups_with_pending_jobs(self) -> set[str]:
        is_pending = jobs.c.state.not_in(ENDED) | (jobs.c.published_revision < jobs.c.revision)
        rows = self._read(sql.select(jobs.c.engine).where(is_pending).distinct())
        return {row["engine"] for row in rows}

    def reassign_jobs(self, process_group: str, to: str) -> None:
        self._write(sql.update(jobs).where(jobs.c.engine == process_group).values(engine=to))

    def delete_job(self, job: str) -> bool:
        """Replace the job's row with a `DeletedJob`. False if the job has not ended."""
        with self._engine.begin() as connection:
            ended = sql.delete(jobs).where(jobs.c.id == job, jobs.c.state.in_(ENDED))
            row = connection.execute(
                ended.returning(jobs.c.owner, jobs.c.mlflow, jobs.c.spec)
            ).first()
            if row:
                code = [model["digest"] for model in row.spec.get("models", {}).values()]
                left = {"job": job, "owner": row.owner, "mlflow": row.mlflow, "code": code}
                connection.execute(sql.insert(discarded_runs).values(left))
        return row is not None

    def save_trial(
        self,
        job: str,
        trial: StoredTrial,
        progress: Progress,
        is_new: bool = False,
        with_curve: bool = True,
    ) -> None:
        with self._engine.begin() as connection:
            _write_trial(connection, job, trial, is_new, with_curve)
            connection.execute(_UPDATE_JOB, {"job_id": job, "progress": progress.model_dump()})

    def study_row(self, job: str) -> StudyRow | None:
        rows = self._read(_STUDY_ROW, {"job_id": job})
        return StudyRow(**rows[0]) if rows else None

    def save_study(
        self,
        job: str,
        changed: Sequence[tuple[StoredTrial, bool]],
        state: JobState | None,
        values: dict[str, Any],
    ) -> None:
        """Trials, each with whether it is new, and their job's columns, in one transaction."""
        with self._engine.begin() as connection:
            if "steps" in values:  # which moves the rungs
                connection.execute(sql.update(trials).where(trials.c.job == job).values(rungs=[]))
            if "spec" in values:
                connection.execute(sql.delete(job_tags).where(job_tags.c.job == job))
                for insert in _tag_inserts(job, values["spec"]):
                    connection.execute(insert)
            for trial, is_new in changed:
                _write_trial(connection, job, trial, is_new)
            change = _UPDATE_JOB.values(_state_change(state)) if state else _UPDATE_JOB
            connection.execute(change, to_jsonable_python(values) | {"job_id": job})

    def trials_since(self, job: str, revision: int) -> list[StoredTrial]:
        rows = self._read(_CHANGED_TRIALS, {"job_id": job, "after": revision})
        return [StoredTrial(**row | {"curve": row["curve"] or []}) for row in rows]

    def warm_start(self, job: str) -> list[tuple[dict[str, Any], list[float] | None]]:
        rows = self._read(sql.select(jobs.c.warm_start).where(jobs.c.id == job))
        return [
            (config, losses and [math.nan if loss is None else loss for loss in losses])
            for row in rows
            for config, losses in row["warm_start"] or ()
        ]

    def trial_page(self, job: str, after: int, limit: int) -> list[Trial]:
        values = {"job_id": job, "after": after, "max_rows": limit}
        return [Trial(**row) for row in self._read(_TRIAL_PAGE, values)]

    def trials_without_curves(self, job: str) -> list[StoredTrial]:
        query = sql.select(*(column for column in trials.c if column.name != "curve"))
        rows = self._read(query.where(trials.c.job == job).order_by(trials.c.id))
        return [StoredTrial(**row) for row in rows]

    def trials(self, job: str, ids: Sequence[int]) -> list[StoredTrial]:
        query = sql.select(trials).where(trials.c.job == job, trials.c.id.in_(ids))
        return [StoredTrial(**row) for row in self._read(query.order_by(trials.c.id))]

    def jobs_to_publish(self, process_group: str) -> list[StoredJob]:
        # A study that its user has left stays `running`, and must then cost nothing.
        has_news = jobs.c.dataset.is_not(None) | sql.exists().where(
            trials.c.job == jobs.c.id, _IS_DUE_FOR_MLFLOW
        )
        is_running = jobs.c.state == "running"
        is_behind = (jobs.c.published_revision < jobs.c.revision) | (is_running & has_news)
        return self._jobs(jobs.c.engine == process_group, is_behind)

    def trials_to_publish(self, job: str, limit: int) -> list[StoredTrial]:
        query = sql.select(trials).where(trials.c.job == job, _IS_DUE_FOR_MLFLOW)
        return [StoredTrial(**row) for row in self._read(query.order_by(trials.c.id).limit(limit))]

    def mark_trials_published(self, job: str, batch: Sequence[StoredTrial]) -> None:
        """Unless one has changed since it was read."""
        chosen = sql.update(trials).where(
            trials.c.job == job,
            trials.c.id.in_([trial.id for trial in batch]),
            trials.c.revision <= max(trial.revision for trial in batch),
        )
        self._write(chosen.values(is_published=True))

    def mark_trials_unpublished(self, job: str) -> None:
        self._write(sql.update(trials).where(trials.c.job == job).values(is_published=False))

    def deleted_jobs(self) -> list[DeletedJob]:
        return [DeletedJob(**row) for row in self._read(sql.select(discarded_runs))]

    def forget_deleted(self, job: str) -> None:
        self._write(sql.delete(discarded_runs).where(discarded_runs.c.job == job))

    def _jobs(self, *conditions: sql.ColumnElement[bool]) -> list[StoredJob]:
        query = sql.select(*_JOB_COLUMNS).where(*conditions).order_by(jobs.c.number)
        return [StoredJob(**row) for row in self._read(query)]

    def _read(self, query: sql.Executable, values: dict[str, Any] | None = None) -> Sequence[Any]:
        with self._engine.connect() as connection:
            found = connection.execute(query, values)
            names = list(found.keys())
            return [dict(zip(names, row, strict=True)) for row in found.all()]

    def _write(self, *statements: sql.Executable) -> bool:
        """Execute and commit. False if that violates a constraint."""
        try:
            with self._engine.begin() as connection:
                for statement in statements:
                    connection.execute(statement)
        except sql.exc.IntegrityError:
            return False
        return True


def _tag_inserts(job: str, spec: dict[str, Any]) -> list[sql.Insert]:
    tags = spec.get("tags", {}).items()
    return [sql.insert(job_tags).values(job=job, key=key, value=value) for key, value in tags]


def _state_change(state: JobState) -> dict[str, Any]:
    ended_at = time.time() if state in ENDED else None
    return {"state": state, "ended_at": ended_at, "revision": jobs.c.revision + 1}


def _write_trial(
    connection: sql.Connection, job: str, trial: StoredTrial, is_new: bool, with_curve: bool = True
) -> None:
    row = trial.model_dump(exclude=None if with_curve else {"curve"}) | {"is_published": False}
    if is_new:
        connection.execute(_INSERT_TRIAL, row | {"job": job})
    else:
        connection.execute(_UPDATE_TRIAL, row | {"job_id": job, "trial_id": trial.id})
