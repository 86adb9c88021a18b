"""Reading the entries of a job's `space`, and refusing those that cannot be searched."""

import sys
from collections.abc import Mapping
from typing import Any

from foldwise.trainers.hyperparameter import Hyperparameter
from foldwise.trainers.learners.boosting.hyperparameters import ALIASES
from foldwise.trainers.learners.registry import is_network

from .custom_models import CustomModel
from .distributions import Choice, SpaceError, Value
from .entry_parser import EntryParser, number_in, shown, suggest
from .families import Families
from .space import Entry, Space


def parse_space(
    entries: Mapping[str, Any], models: Mapping[str, CustomModel] | None = None
) -> Space:
    """What has no entry is fixed at its default. `models` are the custom ones that it names."""
    families = Families(models_named(entries), models or {})
    declared = families.declared
    known, entries = families.hyperparameters, families.by_entry(entries)
    for name in entries:
        if name not in known:
            hint = f"Write it as {ALIASES[name]}." if name in ALIASES else suggest(name, known)
            raise SpaceError(f"space.{name} is not a hyperparameter. {hint}")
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
            parser = _DeclaredEntryParser({**known, name: parameter})
            parser.entry(name, entries.get(name, parameter.default))
    parser = _DeclaredEntryParser(known)
    given = {name: parser.entry(name, raw) for name, raw in entries.items()}
    if "model" in given and given["model"].when and not all(map(is_network, models_named(entries))):
        raise SpaceError(
            "space.model cannot have a `when` beside lightgbm or linear, since it decides which "
            "other hyperparameters apply. Put the `when` on those."
        )
    named = {*given, *declared, *(other for entry in given.values() for other in entry.when)}
    space = Space(
        {
            name: given.get(name) or Entry(Choice((parameter.default,)), {})
            for name, parameter in known.items()
            if name in named or name in families.always_present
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


class _DeclaredEntryParser(EntryParser):
    """For hyperparameters that a learner or a custom model declares, with their limits."""

    def __init__(self, known: Mapping[str, Hyperparameter]) -> None:
        super().__init__(known)
        self._known = known

    def value(self, name: str, raw: Any, field: str) -> Value:
        parameter = self._known[name]
        if any(type(raw) is type(word) and raw == word for word in parameter.choices):
            return raw
        number = number_in(raw)
        if parameter.number and type(number) in (int, float):
            is_integer = parameter.number == "integer"
            most = min(parameter.high, 2**53 if is_integer else sys.float_info.max)
            is_inside = max(parameter.low, -most) <= number <= most
            if is_inside and not (parameter.excludes_low and number == parameter.low):
                if not is_integer:
                    return float(number)
                if number == int(number):
                    return int(number)
        raise SpaceError(
            f"{field}={shown(raw)} must be {parameter.allowed}. {parameter.reason}".strip()
        )

    def ends(self, name: str, kind: str, raw: list[Any], field: str) -> list[Value]:
        parameter, is_integer = self._known[name], kind.endswith("int")
        if parameter.number is None:
            raise SpaceError(
                f"{field} needs a numeric hyperparameter. List values, each {parameter.allowed}."
            )
        if is_integer != (parameter.number == "integer"):
            instead = "uniform or log_uniform" if is_integer else "int or log_int"
            raise SpaceError(f"{field}={shown(raw)}: it is {parameter.allowed}. Use {instead}.")
        return [self.value(name, end, field) for end in raw]
