"""Planning, resuming and summing up the jobs that tune users' own code."""

import functools
from collections.abc import Iterator, Sequence

from foldwise.search_spaces.distributions import Choice, Value
from foldwise.search_spaces.samplers import make_sampler
from foldwise.search_spaces.space import MAX_GRID_POINTS, Space

from ..config import Settings
from ..errors import Conflict, Invalid
from ..jobs.budget import planned_trials
from ..resources.call_limits import as_invalid
from ..schemas.responses import ENDED, Job, Plan, Trial
from ..schemas.studies import StudyResult, StudySpec
from ..schemas.warnings import JobWarning
from ..store.store import Store
from .outages import Uptime
from .scores import front_of
from .stored_study import StoredStudy

DEFAULT_TRIALS = 100
# A study that has dropped out is loaded again from the store when it is next called.
MAX_CACHED_STUDIES = 64


class Studies:
    """`studies[job]` is that job's `StoredStudy`."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.uptime = Uptime()
        self._open = functools.lru_cache(MAX_CACHED_STUDIES)(
            functools.partial(StoredStudy, settings, store, self.uptime)
        )

    def __getitem__(self, job: str) -> StoredStudy:
        return self._open(job)


def plan_study(spec: StudySpec) -> Plan:
    search = spec.search.model_copy(update={"algorithm": spec.search.algorithm or "auto"})
    with as_invalid():
        space = spec.parsed_space()
        if search.algorithm == "grid":
            make_sampler("grid", space, search.seed)  # which refuses a continuous range
    if any(isinstance(text, str) and "\0" in text for text in _names_and_values(space)):
        raise Invalid("space holds a NUL character, which no command or database takes. Remove it.")
    if search.algorithm != "grid" and not (search.trials or search.time):
        search.trials = DEFAULT_TRIALS
    trials = planned_trials(search, space)
    if not (trials or search.time):
        raise Invalid(
            f"space has more than {MAX_GRID_POINTS:,} configurations, the limit for a grid. "
            "List fewer values, or set search.trials."
        )
    resolved = spec.model_copy(update={"search": search, "space": space.to_json()})
    return Plan(
        spec=resolved.model_dump(mode="json"),
        trials=trials,
        split=None,
        warnings=[],
        estimated_seconds=search.time,
    )


def _names_and_values(space: Space) -> Iterator[Value]:
    for name, entry in space.entries.items():
        yield name
        if isinstance(entry.distribution, Choice):
            yield from entry.distribution.options


def resumed_spec(stored: StudySpec, asked: StudySpec) -> StudySpec:
    """What `asked` gives of budget, resources, lease and tags is taken. The rest must match."""
    given = StudySpec.model_validate(plan_study(asked).spec)
    named = asked.model_fields_set | asked.search.model_fields_set
    pairs = {
        "space": (given.space, stored.space),
        "objectives": (given.objectives, stored.objectives),
        "scheduler": (given.scheduler, stored.scheduler),
        "algorithm": (given.search.algorithm, stored.search.algorithm),
        "seed": (given.search.seed, stored.search.seed),
    }
    differing = [name for name, (new, old) in pairs.items() if name in named and new != old]
    if given.first_objective != stored.first_objective:
        differing.append("first objective")
    if asked.warm_start and not stored.warm_start:
        differing.append("warm_start")
    if differing:
        raise Conflict(
            f"The study {stored.name!r} exists with another {' and '.join(differing)}. Choose a "
            f"new name; with warm_start={stored.name!r}, it will learn from this one."
        )
    changes = {name: getattr(asked, name) for name in named & {"resources", "lease", "tags"}}
    if any((budget := asked.search.model_dump(include={"trials", "time"})).values()):
        changes["search"] = stored.search.model_copy(update=budget)
    return stored.model_copy(update=changes)


def study_result(job: Job, trials: Sequence[Trial]) -> StudyResult:
    objectives = job.spec["objectives"]
    if not (front := front_of(trials, objectives)):
        cause = "No trial has finished yet." if job.state not in ENDED else "It was cancelled."
        raise Conflict(f"Job {job.id} has no result. {job.error or cause}")
    warnings = []
    if failed := [trial for trial in trials if trial.state == "failed"]:
        cause = (failed[0].error or "").partition("\n")[0].removesuffix(" Its output ends:")
        message = f"{len(failed)} of {len(trials)} trials failed. Trial {failed[0].id}: {cause}"
        warnings.append(JobWarning(code="failed_trials", message=message))
    pareto = [Trial(**dict(trial)) for trial in front]
    # Of those that tie on the first objective, the front has the one that is best on the others.
    return StudyResult(
        job=job.id, objectives=objectives, best=pareto[0], pareto=pareto, warnings=warnings
    )
