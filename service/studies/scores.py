"""From the values that trials report to losses, the best trial and the Pareto front."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

from foldwise.search_spaces.pareto import pareto_front

from ..errors import Invalid
from ..schemas.responses import Trial
from ..schemas.studies import Tell

T = TypeVar("T", bound=Trial)


def sign(direction: str) -> int:
    return 1 if direction == "minimize" else -1


def finite(values: Mapping[str, float | None]) -> dict[str, float]:
    return {name: v for name, v in values.items() if v is not None and math.isfinite(v)}


def require_values(values: Mapping[str, float | None], names: Iterable[str]) -> None:
    for name in names:
        if name not in values:
            given = ", ".join(map(repr, values)) or "nothing"
            raise Invalid(
                f"values needs {name!r}, which is an objective of the job. It has {given}."
            )


def require_an_objective(values: Mapping[str, float | None], objectives: Mapping[str, str]) -> None:
    if not values.keys() & objectives.keys():
        require_values(values, objectives)


def outcome_of(
    told: Tell, objectives: list[str], is_stopped: bool
) -> tuple[dict[str, float] | None, str | None]:
    """A trial's values, or else its error. One that was stopped may lack the later objectives."""
    if told.values is None:
        return None, told.error or "It gave no reason."
    require_values(told.values, objectives[:1] if is_stopped else objectives)
    values = finite(told.values)
    for name in objectives:
        if name in told.values and name not in values:
            return None, f"Its {name} is NaN or infinite. Training has probably diverged."
    return values, None


def losses_of(trial: Trial, objectives: Mapping[str, str]) -> list[float] | None:
    """Values to minimise. NaN stands for an objective that a stopped trial never reported."""
    if not trial.values:
        return None
    return [sign(way) * trial.values.get(name, math.nan) for name, way in objectives.items()]


def front_of(trials: Iterable[T], objectives: Mapping[str, str]) -> list[T]:
    """The trials that no other dominates, from the best on the first objective to the worst."""
    scored = [(losses, t) for t in trials if (losses := losses_of(t, objectives))]
    scored = [(losses, t) for losses, t in scored if not any(map(math.isnan, losses))]
    scored.sort(key=lambda pair: (pair[0], pair[1].id))
    front = pareto_front([losses for losses, _ in scored]) if scored else []
    return [scored[position][1] for position in sorted(front)]
