"""Loading a stored job into everything that running it needs."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foldwise.search_spaces.auto import UNJUDGED_OPENINGS, Situation, auto_first
from foldwise.search_spaces.searchers import GridSearcher, RandomSearcher, Searcher
from foldwise.search_spaces.settings import DEFAULTS
from foldwise.search_spaces.space import Space
from foldwise.search_spaces.tpe import TpeSearcher
from foldwise.trainers.config import Precision
from foldwise.trainers.data import Rows
from foldwise.trainers.own_code import configure
from foldwise.trainers.problem import Problem
from foldwise.trainers.schema import Schema
from foldwise.trainers.splits import Splits

from ..cluster import Cluster, Shape
from ..datasets import Datasets
from ..embeddings.requests import requests_of
from ..embeddings.supply import prepare, supplied
from ..planning.cost import trial_shape
from ..planning.plans import job_examples, job_splits, situation_of
from ..records import Trial
from ..settings import Settings
from ..spec import JobSpec, metric_of
from ..store.rows import StoredJob
from ..store.store import Store
from ..tables.examples import Examples
from .board import Notes
from .stored_folds import load_folds, save_folds
from .work import Train

SEARCHERS: dict[str | None, type[Searcher]] = {
    "grid": GridSearcher,
    "random": RandomSearcher,
    "tpe": TpeSearcher,
}


@dataclass(frozen=True)
class JobContext:
    job: StoredJob
    spec: JobSpec
    folder: Path
    schema: Schema
    problem: Problem
    source_rows: Rows
    files: list[str]  # by row of the source, if that was a zip of images
    situation: Situation
    space: Space
    searcher: Searcher
    unjudged: int  # how many of the first trials no scheduler may stop
    shape: Shape
    slots: int
    notes: Notes
    problem_key: str

    def work_fields(self, name: str, deadline: float) -> dict[str, Any]:
        own = {"title": f"job {self.job.id} {name}", "deadline": deadline}
        return own | {"shape": self.shape, "job": self.job.id, "problem": self.problem_key}

    def training(self, name: str, trial: Trial, deadline: float) -> Train:
        config = configure(DEFAULTS | trial.config, self.problem.code)
        return Train(**self.work_fields(name, deadline), trial=trial.id, config=config)


@dataclass(frozen=True)
class Loaded:
    examples: Examples
    splits: Splits
    files: list[str]
    began: float  # when the job's clock started


def load_rows(job: StoredJob, store: Store, settings: Settings) -> Loaded:
    began, spec = time.time(), JobSpec.model_validate(job.spec)
    table = Datasets(settings, store, job.owner).table(job.dataset)
    # Jobs of 0.1.0 and 0.2.0, which have no `split`, set aside the rows without a time.
    examples = job_examples(spec, table, keeps_undated="split" in job.spec["validation"])
    folder = settings.folder("jobs", job.id)
    if not (splits := load_folds(folder, examples, spec.validation)):
        splits = job_splits(spec, examples)
        save_folds(folder, examples, splits)
    requests = requests_of(examples.schema, spec.parsed_space(), settings.text_models)

    # What a pretrained model computes belongs to the dataset, and not to the job's time.
    paused = time.time()
    for request in requests:
        prepare(
            request, table, settings, lambda: not (now := store.job(job.id)) or now.is_cancelled
        )
    began += time.time() - paused
    prepared = {request: request.file(settings, job.dataset) for request in requests}
    return Loaded(supplied(examples, prepared), splits, table.files(), began)


def load_context(
    job: StoredJob,
    loaded: Loaded,
    store: Store,
    settings: Settings,
    cluster: Cluster,
    precision: Precision,
    notes: Notes,
) -> JobContext:
    spec, examples, splits = JobSpec.model_validate(job.spec), loaded.examples, loaded.splits
    spec.precision = precision if spec.precision == "auto" else spec.precision
    metric, seed = metric_of(spec.metric), spec.search.seed
    code = {name: settings.code_file(own.digest).read_bytes() for name, own in spec.models.items()}
    problem = Problem(examples.inputs, examples.targets, splits, metric, seed, spec.precision, code)
    store.update_job(job.id, spec=job.spec | {"precision": spec.precision})

    space, folds = spec.parsed_space(), len(splits.rotations)

    def situation_with(slots: int) -> Situation:
        return replace(situation_of(spec, examples, spec.search.time, max(1, slots)), folds=folds)

    shape, _ = trial_shape(spec.resources, space, situation_with(1), splits, cluster)
    slots = cluster.slots(shape)
    situation = situation_with(slots)
    starts_from_list = spec.preset == "auto" and spec.search.algorithm == "tpe"
    first = auto_first(situation, space) if starts_from_list else []
    key = notes.post("problem", problem)
    return JobContext(
        job=job,
        spec=spec,
        folder=settings.job_folder(job.id),
        schema=examples.schema,
        problem=notes.read(key),  # so that this process keeps no copy of its own
        source_rows=examples.source_rows,
        files=loaded.files,
        situation=situation,
        space=space,
        searcher=SEARCHERS[spec.search.algorithm](space, seed, first),
        unjudged=min(len(first), UNJUDGED_OPENINGS),
        shape=shape,
        slots=slots,
        notes=notes,
        problem_key=key,
    )
