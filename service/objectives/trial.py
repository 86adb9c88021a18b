"""The trial that a user's code receives, from `Study.ask` or as the argument of its function."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class Trial:
    """`config` maps each hyperparameter to its value. `id` counts from 1."""

    def __init__(
        self,
        id: int,
        config: dict[str, Any],
        objectives: Sequence[str],
        send: Callable[["Trial", int | None, dict[str, float]], bool],
    ) -> None:
        self.id, self.config, self._objectives, self._send = id, config, objectives, send
        self.last_values: dict[str, float] = {}
        self.was_told_to_stop = False

    def report(self, step: int | None = None, value: Any = None, /, **values: Any) -> bool:
        """Record values at a step, such as an epoch. Returns True if training should stop.

        Give them by name, as in `trial.report(epoch, loss=0.31)`, or as one number or dictionary.
        """
        step = values.pop("step", None) if step is None else step
        named = named_values(value, self._objectives) | named_values(values, self._objectives)
        if named and self._objectives[0] not in named:
            raise ValueError(f"A report needs {self._objectives[0]!r}, the first objective.")
        self.last_values |= named
        should_stop = self._send(self, None if step is None else operator.index(step), named)
        self.was_told_to_stop |= should_stop
        return should_stop

    def __repr__(self) -> str:
        return f"Trial(id={self.id}, config={self.config})"


def named_values(given: Any, objectives: Sequence[str]) -> dict[str, float]:
    """From a dictionary, a number for each objective, or one number. Tensors count as numbers."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        numbers = given if isinstance(given, list | tuple) else [given]
        if len(numbers) > len(objectives):
            raise ValueError(f"{given!r} has more values than the objectives, {objectives}.")
        given = dict(zip(objectives, numbers, strict=False))
    values = {}
    for name, value in given.items():
        try:
            values[str(name)] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(f"{name}={value!r} is not a single number.") from None
    return values
