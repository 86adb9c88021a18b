"""The values that one hyperparameter may take.

Every distribution maps a position between 0 and 1 to a value, so that algorithms need no other
knowledge of them and integers at the ends of a range are as likely as their neighbours.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from foldwise.trainers.hyperparameter import Config as Config
from foldwise.trainers.hyperparameter import Value as Value


class SpaceError(ValueError):
    """A space that cannot be searched. The message names the field, the value and the fix."""


@dataclass(frozen=True)
class Choice:
    """One of the listed values. With a single value, the hyperparameter is fixed."""

    options: tuple[Value, ...]

    @property
    def values(self) -> Sequence[Value]:
        return self.options

    def at(self, position: float) -> Value:
        return self.options[min(int(position * len(self.options)), len(self.options) - 1)]

    def position(self, value: Value) -> float | None:
        if value not in self.options:
            return None
        return (self.options.index(value) + 0.5) / len(self.options)

    def to_json(self) -> Any:
        return self.options[0] if len(self.options) == 1 else list(self.options)


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`, both included."""

    kind: str
    low: float
    high: float

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "log_int")

    @property
    def values(self) -> Sequence[Value] | None:
        return range(int(self.low), int(self.high) + 1) if self.is_integer else None

    def at(self, position: float) -> Value:
        start, end = self._ends()
        point = start + position * (end - start)
        number = math.exp(point) if self.kind.startswith("log") else point
        return min(max(round(number) if self.is_integer else number, self.low), self.high)

    def position(self, value: Value) -> float | None:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        start, end = self._ends()
        return (self._scaled(value) - start) / (end - start)

    def to_json(self) -> Any:
        return {self.kind: [self.low, self.high]}

    def _ends(self) -> tuple[float, float]:
        margin = 0.5 if self.is_integer else 0.0
        return self._scaled(self.low - margin), self._scaled(self.high + margin)

    def _scaled(self, number: float) -> float:
        return math.log(number) if self.kind.startswith("log") else number


RANGE_KINDS = ("uniform", "log_uniform", "int", "log_int")
Distribution = Choice | Range
