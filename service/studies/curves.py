"""A trial's reports as a learning curve, and its loss at each rung.

Nobody says how long a user's training will be, so the first trial to complete sets the steps of the
rungs. They lie at the same fractions of its length as for a job on a dataset.
"""

from collections.abc import Iterator, Mapping

from foldwise.trainers.training.rungs import RUNG_FRACTIONS

from ..store.rows import StoredTrial

# Keeps the names of a user's values apart from a point's own `number`.
VALUE_PREFIX = "values."


def add_point(trial: StoredTrial, step: int | None, values: Mapping[str, float]) -> None:
    if step is None:
        step = trial.epochs + 1
    trial.extend_curve([{"number": step} | {VALUE_PREFIX + n: v for n, v in values.items()}])


def values_at(point: Mapping[str, float]) -> dict[str, float]:
    return {name.removeprefix(VALUE_PREFIX): v for name, v in point.items() if name != "number"}


def new_rung_losses(
    trial: StoredTrial, objective: str, sign: int, steps: tuple[int, int]
) -> Iterator[float]:
    """Its best loss up to each rung that it has newly reached. `steps` are the first and last."""
    first, last = steps
    for fraction in RUNG_FRACTIONS[len(trial.rungs) :]:
        step = first - 1 + fraction * (last - first + 1)
        if not trial.curve or trial.epochs < step:
            return
        n_points = 1 + sum(point["number"] < step for point in trial.curve)
        yield min(sign * point[VALUE_PREFIX + objective] for point in trial.curve[:n_points])
