"""Loading a stored job into everything that running it needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.search_spaces.auto import Situation, auto_first
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.recipes import RECIPES
from foldwise.search_spaces.searchers import GridSearcher, RandomSearcher, Searcher
from foldwise.search_spaces.settings import DEFAULTS
from foldwise.search_spaces.space import Space
from foldwise.search_spaces.tpe import TpeSearcher
from foldwise.trainers.config import Precision, TrainConfig
from foldwise.trainers.data import Rows
from foldwise.trainers.problem import Problem
from foldwise.trainers.schema import Schema

from ..cluster import Cluster, Shape
from ..planning.plans import Table, load_job, situation_of
from ..records import Trial
from ..settings import Settings
from ..spec import JobSpec, metric_of
from ..store.rows import StoredJob
from ..store.store import Store
from ..tables.reading import TableInfo
from .board import Notes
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
    situation: Situation
    space: Space
    searcher: Searcher
    unjudged: int  # the first trials, which differ on purpose and are all wanted for the blend
    shape: Shape
    slots: int
    notes: Notes
    problem_key: str

    def work_fields(self, name: str, deadline: float) -> dict[str, Any]:
        own = {"title": f"job {self.job.id} {name}", "deadline": deadline}
        return own | {"shape": self.shape, "job": self.job.id, "problem": self.problem_key}

    def training(self, name: str, trial: Trial, deadline: float) -> Train:
        settings: dict[str, Any] = DEFAULTS | trial.config
        config = TrainConfig(**settings)
        return Train(**self.work_fields(name, deadline), trial=trial.id, config=config)


def load_context(
    job: StoredJob,
    store: Store,
    settings: Settings,
    cluster: Cluster,
    precision: Precision,
    notes: Notes,
) -> JobContext:
    spec = JobSpec.model_validate(job.spec)
    shape = cluster.shape(spec.resources.cpus, spec.resources.gpus)
    spec.precision = precision if spec.precision == "auto" else spec.precision
    dataset = store.dataset(job.dataset)
    assert dataset, "a foreign key keeps it"
    table = Table(settings.dataset_file(dataset.id), TableInfo.model_validate(dataset.info))
    examples, splits = load_job(spec, table)
    metric, seed = metric_of(spec.metric), spec.search.seed
    problem = Problem(examples.inputs, examples.targets, splits, metric, seed, spec.precision)
    store.update_job(job.id, spec=spec.model_dump(mode="json"))

    folder = settings.folder("jobs", job.id)
    parts = {"holdout": splits.holdout} | {
        f"{part}/{i}": getattr(rotation, part)
        for i, rotation in enumerate(splits.rotations)
        for part in ("validation", "test")
    }
    np.savez(folder / "folds.npz", allow_pickle=False, rows=examples.source_rows, **parts)

    space, slots = parse_space(spec.space or {}), cluster.slots(shape)
    folds = len(splits.rotations)
    situation = replace(situation_of(examples, spec.search.time, max(1, slots)), folds=folds)
    starts_from_list = spec.preset == "auto" and spec.search.algorithm == "tpe"
    first = auto_first(situation, space) if starts_from_list else []
    key = notes.post("problem", problem)
    return JobContext(
        job=job,
        spec=spec,
        folder=folder,
        schema=examples.schema,
        problem=notes.read(key),  # so that this process keeps no copy of its own
        source_rows=examples.source_rows,
        situation=situation,
        space=space,
        searcher=SEARCHERS[spec.search.algorithm](space, seed, first),
        unjudged=min(len(first), len(RECIPES)),
        shape=shape,
        slots=slots,
        notes=notes,
        problem_key=key,
    )
