"""Resolving a job against its table, before anything is trained."""

from dataclasses import replace

import numpy as np

from foldwise.search_spaces.auto import DatasetProfile, auto_folds
from foldwise.search_spaces.parsing import models_named
from foldwise.search_spaces.presets import ALGORITHM_OF_PRESET
from foldwise.trainers.data.types import DataError
from foldwise.trainers.evaluation.metrics import TASKS_OF_METRIC, Metric
from foldwise.trainers.evaluation.splits import Splits

from ...datasets.embeddings.cache_keys import PretrainedModels, requests_of
from ...datasets.ingest import Table
from ...datasets.leakage import find_leaks
from ...datasets.load import Examples, load_examples
from ...errors import Invalid
from ...resources.cluster import Cluster
from ...schemas.requests import Direction, JobSpec, Validation, metric_of
from ...schemas.responses import Plan
from ...schemas.warnings import JobWarning
from ..budget import planned_trials
from .image_embedding import check_embedding, choose_embedding, upload_warnings, with_embedding_time
from .space import default_seconds, resolve_budget, resolve_space, space_warnings
from .split_choice import stricter_splits
from .splits import Splitter
from .trial_cost import check_size, estimate_trial_seconds, trial_resources

DEFAULT_FOLDS = 10
MAX_LEVELS_COUNTED = 256
# Planning downloads nothing, so it cannot know a model's width. The second is ResNet-50's.
TEXT_EMBEDDING_WIDTH, IMAGE_EMBEDDING_WIDTH = 384, 2_048
NO_PRETRAINED_MODELS = PretrainedModels()
SHARE_TRAINED_WITH_SCHEDULER = 0.4


def make_plan(
    asked: JobSpec, table: Table, cluster: Cluster, allowed: PretrainedModels = NO_PRETRAINED_MODELS
) -> Plan:
    """`asked.models` must already describe the custom models that its space names."""
    examples = job_examples(asked, table)
    task, rows = examples.targets.task, len(examples.inputs)
    choice = asked.metric or ("rmse" if task == "regression" else "log_loss")
    metric = metric_of(choice)
    if task not in TASKS_OF_METRIC[metric.name]:
        usable = ", ".join(name for name, tasks in TASKS_OF_METRIC.items() if task in tasks)
        raise Invalid(
            f"metric={metric.name} does not apply to a {task} task. Use one of: {usable}."
        )
    objectives = _resolve_objectives(asked, metric)

    preset = asked.preset or ("auto" if asked.space is None else "plain")
    is_auto, given = preset == "auto", asked.space or {}
    algorithm = asked.search.algorithm or ALGORITHM_OF_PRESET.get(preset, "auto")
    search = asked.search.model_copy(update={"algorithm": algorithm})
    per_trial = cluster.trial_resources(asked.resources.cpus, asked.resources.gpus)
    slots = max(1, cluster.slots(per_trial))
    seconds = search.time or (None if search.trials else default_seconds(rows))
    suggestions: list[JobWarning] = []
    if is_auto:
        chosen, suggestions = choose_embedding(asked, table, examples, allowed, seconds or 0)
        if chosen is not asked:
            asked, examples = chosen, job_examples(chosen, table)
    folds = auto_folds(profile_of(asked, examples, seconds, slots)) if is_auto else DEFAULT_FOLDS
    splitter, validation, splits, refusals = _choose_split(asked, table, examples, metric, folds)
    examples = splitter.examples
    profile = replace(profile_of(asked, examples, seconds, slots), folds=len(splits.folds))
    space = resolve_space(preset, given, profile, search)
    requests_of(examples.schema, space, allowed)
    check_embedding(asked, table, examples.schema)
    size = space.size()
    search = resolve_budget(search, size, is_auto, rows)
    check_size(space, profile, splits)
    shape, advice = trial_resources(asked.resources, space, profile, splits, cluster)
    cluster.check(shape, advice)
    slots = cluster.slots(shape)

    trials = planned_trials(search, space)
    expected = search.time or np.inf
    if trials:
        share = 1 if asked.scheduler == "none" else SHARE_TRAINED_WITH_SCHEDULER
        rounds = max(1, share * trials / slots)
        expected = min(expected, rounds * estimate_trial_seconds(space, profile, splits))
    if feature := examples.schema.embedded_image:
        expected = with_embedding_time(expected, search.time, feature, table, allowed)
    resolved = {
        "task": task,
        "metric": choice,
        "objectives": objectives,
        "search": search,
        "validation": validation,
        "preset": preset,
        "space": space.to_json(),
        "ensemble": is_auto and not asked.costs if asked.ensemble is None else asked.ensemble,
    }
    return Plan(
        spec=asked.model_copy(update=resolved).model_dump(mode="json"),
        trials=trials,
        split=splitter.describe(splits),
        warnings=[
            *refusals,
            *find_leaks(examples),
            *upload_warnings(table, examples.schema),
            *examples.warnings,
            *suggestions,
            *splitter.warnings(validation, splits),
            *space_warnings(space, given, profile, search, size),
        ],
        slots=slots,
        estimated_seconds=round(max(0.1, expected), 1),
    )


def _resolve_objectives(asked: JobSpec, metric: Metric) -> dict[str, Direction] | None:
    """With the direction in which the metric improves, so that it describes a trial's `values`."""
    if not asked.objectives:
        return None
    if metric.sign > 0 and asked.objectives["metric"] == "maximize":
        raise Invalid(
            f"objectives.metric=maximize would seek the worst model, since {metric.name} is an "
            "error. Use minimize."
        )
    return asked.objectives | {"metric": "minimize" if metric.sign > 0 else "maximize"}


def _choose_split(
    asked: JobSpec, table: Table, examples: Examples, metric: Metric, folds: int
) -> tuple[Splitter, Validation, Splits, list[JobWarning]]:
    """The first stricter split that is needed and possible, or else the split that was asked."""
    as_asked, seed = Splitter(examples, asked.validation, metric), asked.search.seed
    refusals: list[JobWarning] = []
    for stricter in stricter_splits(asked, table, examples, as_asked.copies):
        try:
            spec = asked.model_copy(update={"validation": stricter})
            splitter = Splitter(job_examples(spec, table), stricter, metric)
            return splitter, *splitter.resolve(folds, seed), []
        except (Invalid, DataError) as error:
            column = stricter.time or stricter.group
            message = (
                f"Rows with new values of {column!r} are harder to predict, so this estimate holds "
                f"only for the values in the table. A split by that column is impossible: {error}"
            )
            refusals.append(JobWarning(code="random_split", column=column, message=message))
    return as_asked, *as_asked.resolve(folds, seed), refusals[:1]


def job_splits(spec: JobSpec, examples: Examples) -> Splits:
    splitter = Splitter(examples, spec.validation, metric_of(spec.metric))
    return splitter.split(spec.validation, spec.search.seed)


def profile_of(
    spec: JobSpec, examples: Examples, seconds: float | None, slots: int
) -> DatasetProfile:
    inputs, targets = examples.inputs, examples.targets
    levels = np.minimum(inputs.categories.max(axis=0) + 1, MAX_LEVELS_COUNTED)
    return DatasetProfile(
        rows=len(inputs),
        numbers=inputs.numbers.shape[1],
        levels=int(levels.sum()),
        outputs=targets.outputs,
        is_regression=targets.task == "regression",
        core_seconds=seconds and seconds * slots,
        image=None if inputs.images is None else inputs.images.shape[1:],
        texts=len(inputs.texts),
        characters=sum(len(each.characters.values) for each in inputs.texts) / len(inputs),
        embedded=TEXT_EMBEDDING_WIDTH
        * sum(bool(f.embedding) for f in examples.schema.text_features),
        image_embedding=IMAGE_EMBEDDING_WIDTH * bool(examples.schema.embedded_image),
        models=tuple(models_named(spec.space or {})),
        custom_models=spec.models,
        wants_small_models=bool(spec.costs),
        categories=len(inputs.ordered),
    )


def job_examples(spec: JobSpec, table: Table, keeps_undated: bool = True) -> Examples:
    # With a regression metric, a target of a few small integers is not taken for classes.
    implied = spec.metric and TASKS_OF_METRIC[metric_of(spec.metric).name] == ("regression",)
    has_amounts = any(c.name == spec.target and c.kind == "number" for c in table.info.columns)
    examples = load_examples(
        table.file,
        table.info,
        target=spec.target,
        task=spec.task or ("regression" if implied and has_amounts else None),
        overrides=spec.columns,
        group=spec.validation.group,
        time=spec.validation.time,
        keeps_undated=keeps_undated,
    )
    is_test = table.holdout()
    return examples if is_test is None else replace(examples, is_test=is_test[examples.source_rows])
