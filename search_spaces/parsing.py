"""Reading the entries of a job's `space`, and refusing those that cannot be searched."""

import contextlib
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from foldwise.trainers.data.messages import did_you_mean, shortened
from foldwise.trainers.hyperparameter import Hyperparameter
from foldwise.trainers.learners.registry import BUILT_IN_MODELS, OPTIONAL

from .custom_models import CustomModel, declarations, hyperparameters_with
from .distributions import RANGE_KINDS, Choice, Distribution, Range, SpaceError, Value
from .space import Entry, Space

MAX_CHOICES = 10_000


def parse_space(
    entries: Mapping[str, Any], models: Mapping[str, CustomModel] | None = None
) -> Space:
    """What has no entry is fixed at its default. `models` are the custom ones that it names."""
    built_in = [name for name in models_named(entries) if name in BUILT_IN_MODELS]
    declared = declarations(models or {}, built_in)
    known = hyperparameters_with(models or {}, declared)
    for name in entries:
        if name not in known:
            raise SpaceError(f"space.{name} is not a hyperparameter. {suggest(name, known)}")
    for name, by_model in declared.items():
        is_given = name in entries and not (
            isinstance(entries[name], dict) and "when" in entries[name]
        )
        if not is_given and len({each.default for each in by_model.values()}) > 1:
            raise SpaceError(
                f"space.{name} has different defaults in the models {', '.join(by_model)}. Give "
                "it a value, with no `when`."
            )
        for parameter in by_model.values():
            _entry(parameter, entries.get(name, parameter.default), known)
    given = {name: _entry(known[name], raw, known) for name, raw in entries.items()}
    named = {*given, *declared, *(other for entry in given.values() for other in entry.when)}
    space = Space(
        {
            name: given.get(name) or Entry(Choice((parameter.default,)), {})
            for name, parameter in known.items()
            if name in named or name not in OPTIONAL
        },
        known,
    )
    for name, entry in space.entries.items():
        for other, values in entry.when.items():
            source = space.entries[other]
            possible = [v for v in values if source.distribution.position(v) is not None]
            if not possible and not (source.when and known[other].default in values):
                raise SpaceError(
                    f"space.{name}.when waits for {other} to be {shown(list(values))}, which it "
                    f"never is. Add that value to space.{other}, or remove the condition."
                )
    return space


def models_named(entries: Mapping[str, Any]) -> list[str]:
    """Before the entry has been checked, since that takes knowing those models."""
    raw = entries.get("model", [])
    raw = raw.get("choice", []) if isinstance(raw, dict) else raw
    return [name for name in (raw if isinstance(raw, list) else [raw]) if isinstance(name, str)]


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    return did_you_mean(word, known, f"Use one of: {', '.join(known)}.")


def shown(value: Any) -> str:
    """A user's value as they would write it, short enough for a message."""
    return shortened(json.dumps(value, default=str, ensure_ascii=False))


def _entry(parameter: Hyperparameter, raw: Any, known: Mapping[str, Hyperparameter]) -> Entry:
    field = f"space.{parameter.name}"
    if not isinstance(raw, dict):
        return Entry(_choice(parameter, raw, field), {})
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
        _choice(parameter, raw[kind], field)
        if kind == "choice"
        else _range(parameter, kind, raw[kind])
    )
    return Entry(distribution, _condition(raw.get("when", {}), f"{field}.when", known))


def _choice(parameter: Hyperparameter, raw: Any, field: str) -> Choice:
    options = raw if isinstance(raw, list) else [raw]
    if not 1 <= len(options) <= MAX_CHOICES:
        raise SpaceError(f"{field}={shown(raw)} must list from 1 to {MAX_CHOICES:,} values.")
    return Choice(tuple(dict.fromkeys(_value(parameter, option, field) for option in options)))


def _range(parameter: Hyperparameter, kind: str, raw: Any) -> Distribution:
    field = f"space.{parameter.name}.{kind}"
    if parameter.number is None:
        raise SpaceError(
            f"{field} needs a numeric hyperparameter. List values, each {parameter.allowed}."
        )
    if not isinstance(raw, list) or len(raw) != 2:
        raise SpaceError(f"{field}={shown(raw)} must be two numbers, [low, high].")
    is_integer = kind.endswith("int")
    if is_integer != (parameter.number == "integer"):
        instead = "uniform or log_uniform" if is_integer else "int or log_int"
        raise SpaceError(f"{field}={shown(raw)}: it is {parameter.allowed}. Use {instead}.")
    low, high = (_value(parameter, end, field) for end in raw)
    if not isinstance(low, int | float) or not isinstance(high, int | float):
        raise SpaceError(f"{field}={shown(raw)} must be two numbers, [low, high].")
    if low > high:
        raise SpaceError(f"{field}={shown(raw)} is an empty range. Write it as [{high}, {low}].")
    if low == high and not is_integer:
        raise SpaceError(
            f"{field}={shown(raw)} is an empty range. Widen it, or fix it with "
            f"{parameter.name}: {low}."
        )
    if kind.startswith("log") and low <= 0:
        raise SpaceError(f"{field}={shown(raw)} is logarithmic, so its low end must be above 0.")
    return Choice((low,)) if low == high else Range(kind, low, high)


def _condition(
    raw: Any, field: str, known: Mapping[str, Hyperparameter]
) -> dict[str, tuple[Value, ...]]:
    if not isinstance(raw, dict):
        raise SpaceError(f"{field}={shown(raw)} must map names to values, as in {{layers: 2}}.")
    for name in raw:
        if name not in known:
            raise SpaceError(f"{field}.{name} is not a hyperparameter. {suggest(str(name), known)}")
    return {name: _choice(known[name], raw[name], f"{field}.{name}").options for name in raw}


def _value(parameter: Hyperparameter, raw: Any, field: str) -> Value:
    if any(type(raw) is type(word) and raw == word for word in parameter.choices):
        return raw
    number = raw
    if isinstance(raw, str):
        # YAML reads 1e-3, without a decimal point, as text.
        with contextlib.suppress(ValueError):
            number = float(raw)
    if parameter.number and type(number) in (int, float):
        most = min(parameter.high, 2**53 if parameter.number == "integer" else sys.float_info.max)
        is_inside = max(parameter.low, -most) <= number <= most
        if is_inside and not (parameter.excludes_low and number == parameter.low):
            if parameter.number == "real":
                return float(number)
            if number == int(number):
                return int(number)
    raise SpaceError(
        f"{field}={shown(raw)} must be {parameter.allowed}. {parameter.reason}".strip()
    )
