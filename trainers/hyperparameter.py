"""How a hyperparameter is declared: its default, its allowed values and when it applies."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

Value = bool | int | float | str | None
Config = dict[str, Value]


@dataclass(frozen=True)
class Condition:
    """A hyperparameter has an effect only while each of these others passes its test."""

    tests: Mapping[str, Callable[[Value], bool]]
    text: str

    def __and__(self, other: "Condition") -> "Condition":
        return Condition({**self.tests, **other.tests}, f"{self.text}, and {other.text}")


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    meaning: str
    default: Value
    number: Literal["integer", "real"] | None = None
    low: float = 0
    high: float = math.inf
    excludes_low: bool = False
    choices: tuple[Value, ...] = ()  # allowed values other than numbers
    condition: Condition | None = None
    reason: str = ""  # for limits that are not obvious

    @property
    def allowed(self) -> str:
        choices = [each if isinstance(each, str) else json.dumps(each) for each in self.choices]
        if self.number is None:
            return "one of " + ", ".join(choices)
        noun = "an integer" if self.number == "integer" else "a number"
        if self.low == -math.inf:
            return ", or ".join([noun, *choices])
        start = f"above {self.low:g}" if self.excludes_low else f"from {self.low:g}"
        end = "" if self.high == math.inf else f" to {self.high:,.10g}"
        return ", or ".join([f"{noun} {start}{end}", *choices])


def when_one_of(name: str, *choices: str) -> Condition:
    listed = " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
    return Condition({name: choices.__contains__}, f"{name} is {listed}")
