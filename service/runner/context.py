"""Loading a stored job into everything that running it needs."""

import math
import secrets
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foldwise.search_spaces.auto import auto_first
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.searchers import GridSearcher, RandomSearcher, Searcher
from foldwise.search_spaces.space import Space
from foldwise.search_spaces.tpe import TpeSearcher
from foldwise.trainers.config import Precision
from foldwise.trainers.problem import Problem
from foldwise.trainers.schema import Schema

from ..cluster import Cluster, Shape
from ..planning.plans import Table, load_job, situation_of
from ..settings import Settings
from ..spec import JobSpec, metric_of
from ..store.rows import StoredJob
from ..store.store import Store
from ..tables.reading import TableInfo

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
    problem_key: str
    space: Space
    searcher: Searcher
    shape: Shape
    slots: int

    @property
    def seconds(self) -> float:
        return self.spec.search.time or math.inf


def load_context(
    job: StoredJob, store: Store, settings: Settings, cluster: Cluster, precision: Precision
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
    starts_from_list = spec.preset == "auto" and spec.search.algorithm == "tpe"
    first = (
        auto_first(situation_of(examples, spec.search.time, slots), space)
        if starts_from_list
        else []
    )
    searcher = SEARCHERS[spec.search.algorithm](space, seed, first)
    key = f"{job.id}/{secrets.token_hex(4)}"
    return JobContext(
        job, spec, folder, examples.schema, problem, key, space, searcher, shape, slots
    )
