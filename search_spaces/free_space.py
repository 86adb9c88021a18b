"""Reading the `space` of a job that tunes the user's own code, which takes any names."""

import math
from collections.abc import Mapping
from typing import Any

from .distributions import Distribution, Range, SpaceError, Value, is_number
from .entry_parser import MAX_CHOICES, EntryParser, number_in, shown
from .space import Space

MAX_HYPERPARAMETERS = 500
MAX_NAME_LENGTH, MAX_TEXT_LENGTH = 200, 10_000
# Above the first, a float no longer holds every integer. Above the second, a width overflows.
MAX_INTEGER_END, MAX_REAL_END = 2**53, 1e300


def parse_free_space(entries: Mapping[str, Any]) -> Space:
    """A hyperparameter whose `when` is false is absent from the configuration."""
    if not isinstance(entries, Mapping) or not entries:
        raise SpaceError(
            f"space={shown(entries)} must map names to what they may be, as in "
            "{lr: {log_uniform: [0.0001, 0.1]}, depth: [2, 4, 8]}."
        )
    if len(entries) > MAX_HYPERPARAMETERS:
        raise SpaceError(
            f"space has {len(entries):,} hyperparameters, and may have {MAX_HYPERPARAMETERS}."
        )
    for name in entries:
        if not isinstance(name, str) or not 1 <= len(name) <= MAX_NAME_LENGTH:
            raise SpaceError(
                f"space has the name {shown(name)}. A name must be text of 1 to {MAX_NAME_LENGTH} "
                "characters. In YAML, put quotes around a name such as 1, on or no."
            )
    parser = _FreeEntryParser(entries)
    space = Space({name: parser.entry(name, _as_json(raw)) for name, raw in entries.items()}, {})
    for name, entry in space.entries.items():
        for other, values in entry.when.items():
            _check_condition(name, other, values, space.entries[other].distribution)
    return space


class _FreeEntryParser(EntryParser):
    def value(self, name: str, raw: Any, field: str) -> Value:
        if type(raw) not in (bool, int, float, str, type(None)):
            raise SpaceError(
                f"{field} holds {shown(raw)}, of type {type(raw).__name__}. A value must be a "
                "number, text, true, false or null. List names, and look up what each stands for "
                "in your code."
            )
        if isinstance(raw, float) and not math.isfinite(raw):
            raise SpaceError(f"{field} holds {raw}, which JSON cannot. Use null or text for it.")
        if isinstance(raw, str) and len(raw) > MAX_TEXT_LENGTH:
            raise SpaceError(f"{field} holds text of more than {MAX_TEXT_LENGTH:,} characters.")
        return raw

    def ends(self, name: str, kind: str, raw: list[Any], field: str) -> list[Value]:
        is_integer = kind.endswith("int")
        limit = MAX_INTEGER_END if is_integer else MAX_REAL_END
        ends: list[Value] = []
        for end in map(number_in, raw):
            if not is_number(end) or not abs(end) <= limit:
                raise SpaceError(
                    f"{field}={shown(raw)} must be two numbers, [low, high], "
                    f"from {-limit:.2g} to {limit:.2g}."
                )
            if is_integer and end != int(end):
                raise SpaceError(
                    f"{field}={shown(raw)} must be two integers. For real numbers, use uniform "
                    "or log_uniform."
                )
            ends.append(int(end) if is_integer else float(end))
        return ends


def _as_json(raw: Any, depth: int = 3) -> Any:
    """Python callers also write tuples, ranges and NumPy values. No valid entry nests deeper."""
    if hasattr(raw, "tolist") and not isinstance(raw, type):
        raw = raw.tolist()
    if depth and isinstance(raw, Mapping):
        return {key: _as_json(value, depth - 1) for key, value in raw.items()}
    if depth and isinstance(raw, list | tuple | range):
        # One more than the limit is enough to be refused, and a range may be endless.
        return [_as_json(value, depth - 1) for value in raw[: MAX_CHOICES + 1]]
    return raw


def _check_condition(
    name: str, other: str, values: tuple[Value, ...], source: Distribution
) -> None:
    field = f"space.{name}.when"
    if source.values is None:
        raise SpaceError(
            f"{field} waits for {other}, a continuous range, which never takes an exact value. "
            f"Make space.{other} a list or an integer range."
        )
    for value in values:
        is_fraction = isinstance(source, Range) and is_number(value) and value != int(value)
        if is_fraction or source.position(value) is None:
            raise SpaceError(
                f"{field} waits for {other} to be {shown(value)}, which it never is. Add that "
                f"value to space.{other}, or remove it from the condition."
            )
