"""The syntax of one entry of a `space`, which is the same for every kind of job."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Any

from foldwise.trainers.data.messages import did_you_mean, shortened

from .distributions import RANGE_KINDS, Choice, Distribution, Range, SpaceError, Value, is_number
from .space import Entry

MAX_CHOICES = 10_000


class EntryParser(ABC):
    """The syntax of an entry. Subclasses say which values a hyperparameter may take."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    @abstractmethod
    def value(self, name: str, raw: Any, field: str) -> Value:
        """One listed value, once checked."""

    @abstractmethod
    def ends(self, name: str, kind: str, raw: list[Any], field: str) -> list[Value]:
        """The two ends of a range, once checked."""

    def entry(self, name: str, raw: Any) -> Entry:
        field = f"space.{name}"
        if not isinstance(raw, dict):
            return Entry(self._choice(name, raw, field), {})
        keys = (*RANGE_KINDS, "choice", "when")
        for key in raw:
            if key not in keys:
                raise SpaceError(f"{field}.{key} is not a distribution. {suggest(str(key), keys)}")
        kinds = [key for key in raw if key != "when"]
        if len(kinds) != 1:
            raise SpaceError(
                f"{field}={shown(raw)} needs exactly one of {', '.join(keys[:-1])}, "
                "as in {log_uniform: [0.0001, 0.1]}."
            )
        (kind,) = kinds
        distribution = (
            self._choice(name, raw[kind], field)
            if kind == "choice"
            else self._range(name, kind, raw[kind])
        )
        return Entry(distribution, self._condition(raw.get("when", {}), f"{field}.when"))

    def _choice(self, name: str, raw: Any, field: str) -> Choice:
        options = raw if isinstance(raw, list) else [raw]
        if not 1 <= len(options) <= MAX_CHOICES:
            raise SpaceError(f"{field}={shown(raw)} must list from 1 to {MAX_CHOICES:,} values.")
        values = (self.value(name, option, field) for option in options)
        # True, 1 and 1.0 are equal in Python, but differ to the code that receives them.
        return Choice(tuple({(type(value), value): value for value in values}.values()))

    def _range(self, name: str, kind: str, raw: Any) -> Distribution:
        field = f"space.{name}.{kind}"
        is_pair = isinstance(raw, list) and len(raw) == 2
        low, high = self.ends(name, kind, raw, field) if is_pair else (None, None)
        if not is_number(low) or not is_number(high):
            raise SpaceError(f"{field}={shown(raw)} must be two numbers, [low, high].")
        if low > high:
            raise SpaceError(
                f"{field}={shown(raw)} is an empty range. Write it as [{high}, {low}]."
            )
        if low == high and not kind.endswith("int"):
            raise SpaceError(
                f"{field}={shown(raw)} is an empty range. Widen it, or fix it with {name}: {low}."
            )
        if kind.startswith("log") and low <= 0:
            raise SpaceError(
                f"{field}={shown(raw)} is logarithmic, so its low end must be above 0."
            )
        return Choice((low,)) if low == high else Range(kind, low, high)

    def _condition(self, raw: Any, field: str) -> dict[str, tuple[Value, ...]]:
        if not isinstance(raw, dict):
            raise SpaceError(f"{field}={shown(raw)} must map names to values, as in {{layers: 2}}.")
        for name in raw:
            if name not in self._names:
                hint = suggest(str(name), self._names)
                raise SpaceError(f"{field}.{name} is not a hyperparameter. {hint}")
        return {name: self._choice(name, raw[name], f"{field}.{name}").options for name in raw}


def number_in(raw: Any) -> Any:
    """YAML reads 1e-3, without a decimal point, as text. Anything else is returned as it is."""
    if isinstance(raw, str):
        with contextlib.suppress(ValueError):
            return float(raw)
    return raw


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    return did_you_mean(word, known, f"Use one of: {', '.join(known)}.")


def shown(value: Any) -> str:
    """A user's value as they would write it, short enough for a message."""
    return shortened(json.dumps(value, default=str, ensure_ascii=False, skipkeys=True))
