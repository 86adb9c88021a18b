"""The trial that a user's code receives, from `Study.ask` or as the argument of its function."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any


class Trial(ABC):
    """`config` maps each hyperparameter to its value. `id` counts from 1."""

    def __init__(self, id: int, config: dict[str, Any], objectives: Sequence[str]) -> None:
        self.id, self.config, self._objectives = id, config, objectives
        self.last_values: dict[str, float] = {}
        self.was_told_to_stop = False
        self._unsent: dict[str, float] = {}

    def report(self, step: int | None = None, value: Any = None, /, **values: Any) -> bool:
        """Record values at a step, such as an epoch. Returns True if training should stop.

        Give them by name, as in `trial.report(epoch, loss=0.31)`, or as one number or dictionary.
        Values that come without the first objective are recorded with its next report.
        """
        step = values.pop("step", None) if step is None else step
        try:
            step = None if step is None else operator.index(step)
        except TypeError:
            example = f"trial.report(epoch, {self._objectives[0]}=0.31)"
            raise TypeError(f"The step comes first, as in {example}. It got {step!r}.") from None
        named = named_values(value, self._objectives, values)
        self.last_values |= named
        if self._objectives[0] in named:
            self.was_told_to_stop |= self._send(step, self._unsent | named)
            self._unsent = {}
        elif named:
            self._unsent |= named
        else:
            self.was_told_to_stop |= self._send(step, {})
        return self.was_told_to_stop

    def __repr__(self) -> str:
        return f"Trial(id={self.id}, config={self.config})"

    @abstractmethod
    def _send(self, step: int | None, values: dict[str, float]) -> bool:
        """Store a report. Returns whether the trial should stop."""


def named_values(
    given: Any, objectives: Sequence[str], keywords: Mapping[str, Any] | None = None
) -> dict[str, float]:
    """From a dictionary, a number for each objective, or one number. Tensors count as numbers."""
    keywords = dict(keywords or {})
    if given is None and "value" not in objectives:
        given = keywords.pop("value", None)
    if given is None:
        given = {}
    elif not isinstance(given, Mapping):
        numbers = given if isinstance(given, list | tuple) else [given]
        if len(numbers) > len(objectives):
            raise ValueError(f"{given!r} has more values than the objectives, {objectives}.")
        given = dict(zip(objectives, numbers, strict=False))
    values = {}
    for name, value in {**given, **keywords}.items():
        try:
            values[str(name)] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            raise ValueError(f"{name}={value!r} is not a single number.") from None
    return values
