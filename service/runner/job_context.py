"""Loading a stored job into everything that running it needs."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foldwise.search_spaces.auto import PROTECTED_TRIALS, DatasetProfile, auto_initial_configs
from foldwise.search_spaces.samplers import make_sampler
from foldwise.search_spaces.samplers.base import Sampler
from foldwise.search_spaces.space import Space
from foldwise.trainers.config import Precision
from foldwise.trainers.data.schema import Schema
from foldwise.trainers.data.types import Rows
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import Splits

from ..config import Settings
from ..datasets.embeddings.cache import prepare, supplied
from ..datasets.embeddings.cache_keys import PretrainedModels, requests_of
from ..datasets.load import Examples
from ..datasets.service import Datasets
from ..jobs.planning.image_embedding import counted_seconds
from ..jobs.planning.plan import job_examples, job_splits, profile_of
from ..jobs.planning.trial_cost import trial_resources
from ..resources.cluster import Cluster, ResourceSpec
from ..schemas.requests import JobSpec, metric_of
from ..schemas.responses import Trial
from ..store.rows import StoredJob
from ..store.store import Store
from .ray.coordinator import JobObjectRefs, get_object
from .stored_folds import load_folds, save_folds
from .tasks import TrainTask


@dataclass(frozen=True)
class JobContext:
    job: StoredJob
    spec: JobSpec
    folder: Path
    schema: Schema
    problem: Problem
    source_rows: Rows
    files: list[str]  # by row of the source, if that was a zip of images
    pretrained: Path | None  # the folder of the model that embedded the images
    profile: DatasetProfile
    space: Space
    sampler: Sampler
    n_protected_trials: int  # how many of the first trials no scheduler may stop
    resources: ResourceSpec
    slots: int
    objects: JobObjectRefs
    problem_key: str
    schema_key: str | None  # only if trials measure their latency

    @property
    def delivering(self) -> int | None:
        """The trial that `deliver` asked for. Such a run searches no further."""
        return self.job.progress.delivering

    @property
    def is_ensemble(self) -> bool:
        return bool(self.spec.ensemble) and not self.delivering

    def task_fields(self, name: str, deadline: float) -> dict[str, Any]:
        own = {"title": f"job {self.job.id} {name}", "deadline": deadline}
        return own | {"resources": self.resources, "problem": self.problem_key}

    def train_task(self, name: str, trial: Trial, deadline: float) -> TrainTask:
        return TrainTask(**self.task_fields(name, deadline), trial=trial.id, config=trial.config)


@dataclass(frozen=True)
class LoadedRows:
    examples: Examples
    splits: Splits
    files: list[str]
    started_at: float  # when the job's clock started
    pretrained: Path | None


def load_rows(job: StoredJob, store: Store, settings: Settings) -> LoadedRows:
    started_at, spec = time.time(), JobSpec.model_validate(job.spec)
    table = Datasets(settings, store, job.owner).table(spec.dataset)
    # Jobs of 0.1.0 and 0.2.0, which have no `split`, set aside the rows without a time.
    examples = job_examples(spec, table, keeps_undated="split" in job.spec["validation"])
    folder = settings.folder("jobs", job.id)
    if not (splits := load_folds(folder, examples, spec.validation)):
        splits = job_splits(spec, examples)
        save_folds(folder, examples, splits)
    allowed = PretrainedModels.of(settings, table.id)
    requests = requests_of(examples.schema, spec.parsed_space(), allowed)
    cache, pretrained = settings.embeddings_folder(table.id), None

    # Importing the sampler, and what a pretrained model computes, do not count as the job's time.
    paused = time.time()
    make_sampler(spec.search.algorithm or "auto", spec.parsed_space(), 0)
    for request in requests:
        began = time.time()
        prepare(
            request, table, settings, lambda: not (now := store.job(job.id)) or now.is_cancelled
        )
        if request.kind == "images":  # which `auto` may have chosen, so part of it does count
            paused += counted_seconds(time.time() - began, spec.search.time)
            pretrained = request.model_folder(cache)
    started_at += time.time() - paused
    examples = supplied(examples, requests, cache)
    return LoadedRows(examples, splits, table.files(), started_at, pretrained)


def load_context(
    job: StoredJob,
    loaded: LoadedRows,
    store: Store,
    settings: Settings,
    cluster: Cluster,
    precision: Precision,
    objects: JobObjectRefs,
) -> JobContext:
    spec, examples, splits = JobSpec.model_validate(job.spec), loaded.examples, loaded.splits
    spec.precision = precision if spec.precision == "auto" else spec.precision
    metric, seed = metric_of(spec.metric), spec.search.seed
    code = {name: settings.code_file(own.digest).read_bytes() for name, own in spec.models.items()}
    problem = Problem(examples.inputs, examples.targets, splits, metric, seed, spec.precision, code)
    store.update_job(job.id, spec=job.spec | {"precision": spec.precision})

    space, folds = spec.parsed_space(), len(splits.folds)

    def profile_with(slots: int) -> DatasetProfile:
        return replace(profile_of(spec, examples, spec.search.time, max(1, slots)), folds=folds)

    resources, _ = trial_resources(spec.resources, space, profile_with(1), splits, cluster)
    slots = cluster.slots(resources)
    profile = profile_with(slots)
    starts_from_list = spec.preset == "auto" and spec.search.algorithm not in ("grid", "random")
    earlier = store.warm_start(job.id)
    first = auto_initial_configs(profile, space, earlier) if starts_from_list else []
    key = objects.put("problem", problem)
    return JobContext(
        job=job,
        spec=spec,
        folder=settings.job_folder(job.id),
        schema=examples.schema,
        problem=get_object(objects.coordinator, key),  # shared memory, and not a copy
        source_rows=examples.source_rows,
        files=loaded.files,
        pretrained=loaded.pretrained,
        profile=profile,
        space=space,
        sampler=make_sampler(
            spec.search.algorithm or "auto",
            space,
            seed,
            first,
            n_objectives=1 + len(spec.costs),
            warm_start=earlier,
            n_trials=spec.search.trials,
        ),
        n_protected_trials=min(len(first), PROTECTED_TRIALS),
        resources=resources,
        slots=slots,
        objects=objects,
        problem_key=key,
        schema_key=objects.put("schema", examples.schema) if "latency" in spec.costs else None,
    )
