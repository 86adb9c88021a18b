"""The values that one hyperparameter may take.

Every distribution maps a position between 0 and 1 to a value, so that algorithms need no other
knowledge of them and integers at the ends of a range are as likely as their neighbours.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

from foldwise.trainers.hyperparameter import Config as Config
from foldwise.trainers.hyperparameter import Value as Value


class SpaceError(ValueError):
    """A space that cannot be searched. The message names the field, the value and the fix."""


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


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
        index = self.index(value)
        return None if index is None else (index + 0.5) / len(self.options)

    def index(self, value: Value) -> int | None:
        """True is never 1, and 1.0 stands for 1 only where it is not listed itself."""
        index = self._indices.get((type(value), value))
        if index is None and is_number(value):
            return self._indices.get((int if isinstance(value, float) else float, value))
        return index

    @cached_property
    def _indices(self) -> dict[tuple[type, Value], int]:
        return {(type(option), option): index for index, option in enumerate(self.options)}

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
    def is_log(self) -> bool:
        return self.kind.startswith("log")

    @property
    def values(self) -> Sequence[Value] | None:
        return range(int(self.low), int(self.high) + 1) if self.is_integer else None

    def at(self, position: float) -> Value:
        start, end = self.scaled_ends
        point = start + position * (end - start)
        number = math.exp(point) if self.is_log else point
        return min(max(round(number) if self.is_integer else number, self.low), self.high)

    def position(self, value: Value) -> float | None:
        if not is_number(value) or not self.low <= value <= self.high:
            return None
        start, end = self.scaled_ends
        return (self._scaled(value) - start) / (end - start) if end > start else 0.5

    def to_json(self) -> Any:
        return {self.kind: [self.low, self.high]}

    @cached_property
    def scaled_ends(self) -> tuple[float, float]:
        """What positions 0 and 1 stand for, as logarithms if the range is logarithmic."""
        margin = 0.5 if self.is_integer else 0.0
        return self._scaled(self.low - margin), self._scaled(self.high + margin)

    def _scaled(self, number: float) -> float:
        return math.log(number) if self.is_log else number


RANGE_KINDS = ("uniform", "log_uniform", "int", "log_int")
Distribution = Choice | Range
