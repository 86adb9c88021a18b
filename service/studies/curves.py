"""A trial's reports as a learning curve, and its loss at each rung.

Nobody says how long a user's training will be, so the first trial to complete sets the steps of the
rungs. They lie at the same fractions of its length as for a job on a dataset. Where trials differ
in length, one that completes and is at least twice as long sets them anew.
"""

from collections.abc import Iterator, Mapping

from foldwise.trainers.training.rungs import RUNG_FRACTIONS

from ..schemas.studies import MAX_STEP, StudySpec
from ..store.rows import StoredTrial
from .scores import sign

# Keeps the names of a user's values apart from a point's own `number`.
VALUE_PREFIX = "values."
# The first and the last step of a whole trial.
Steps = tuple[int, int]


def add_point(trial: StoredTrial, step: int | None, values: Mapping[str, float]) -> None:
    if step is None:
        step = min(trial.epochs + 1, MAX_STEP)
    trial.extend_curve([{"number": step} | {VALUE_PREFIX + n: v for n, v in values.items()}])


def values_at(point: Mapping[str, float]) -> dict[str, float]:
    return {name.removeprefix(VALUE_PREFIX): v for name, v in point.items() if name != "number"}


def longer_steps(completed: StoredTrial, steps: Steps | None) -> Steps | None:
    """The trial's own steps, if they should set the rungs in place of `steps`."""
    if len(completed.curve) < 2:
        return None
    first, last = int(completed.curve[0]["number"]), completed.epochs
    return (first, last) if not steps or last - first >= 2 * (steps[1] - steps[0]) else None


def new_rung_losses(trial: StoredTrial, spec: StudySpec, steps: Steps | None) -> Iterator[float]:
    """Its best loss up to each rung that it has newly reached."""
    if not (steps and trial.curve):
        return
    first, last = steps
    name, direction = VALUE_PREFIX + spec.first_objective, spec.objectives[spec.first_objective]
    for fraction in RUNG_FRACTIONS[len(trial.rungs) :]:
        step = first - 1 + fraction * (last - first + 1)
        if trial.epochs < step:
            return
        n_points = 1 + sum(point["number"] < step for point in trial.curve)
        yield min(sign(direction) * point[name] for point in trial.curve[:n_points])
