"""Which entry of a space gives each model family its hyperparameters.

Families may share a name, such as `learning_rate`, with another default, range and meaning in each.
Each family then has an entry of its own. The first in the space has the plain name, and the others
a qualified one, such as `lightgbm.learning_rate`. Configurations always have the plain name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from foldwise.trainers.hyperparameter import Condition, Hyperparameter
from foldwise.trainers.learners.registry import (
    BUILT_IN_MODELS,
    LEARNERS,
    NETWORKS,
    OPTIONAL,
    is_network,
)

from .custom_models import CustomModel, declarations, hyperparameters_with

_IS_NETWORK = Condition({"model": is_network}, "model is a neural network")


class Families:
    def __init__(self, models: Sequence[str], custom: Mapping[str, CustomModel]) -> None:
        """`models` are those that the space names, and `custom` describes those not built in."""
        self.declared = declarations(custom, [name for name in models if name in BUILT_IN_MODELS])
        of_networks = hyperparameters_with(custom, self.declared)
        self.hyperparameters: dict[str, Hyperparameter] = {}  # by entry
        self.always_present: set[str] = set()  # the entries that the space has even if not named
        self._entries: dict[str, dict[str, str]] = {}  # by model, then by plain name
        self._models = models
        has_networks = not models or any(map(is_network, models))
        if not all(map(is_network, models)):
            of_networks = {name: _for_networks(each) for name, each in of_networks.items()}
        if has_networks:
            self.hyperparameters |= of_networks
            self.always_present |= of_networks.keys() - OPTIONAL
        others = {
            learner.models[0]: [
                each for group in learner.hyperparameters.values() for each in group
            ]
            for learner in LEARNERS
            if learner is not NETWORKS
        }
        for model in others:
            if model in models:
                self._add(model, others[model])
        # The other families' names are known too, so that naming one is a warning and no error.
        self.hyperparameters |= {
            name: each for name, each in of_networks.items() if name not in self.hyperparameters
        }
        for model in others:
            if model not in models:
                self._add(model, others[model])

    def by_entry(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A plain name is given to every family in the space that lacks a qualified one."""
        entries = dict(given)
        for model, own in self._entries.items():
            for name, entry in own.items():
                if (qualified := f"{model}.{name}") in given:
                    entries[entry] = _with_conditions_on(own, entries.pop(qualified))
                elif name in given and model in self._models:
                    entries[entry] = _with_conditions_on(own, given[name])
        return entries

    def _add(self, model: str, declared: Sequence[Hyperparameter]) -> None:
        own = self._entries[model] = {
            each.name: f"{model}.{each.name}" if each.name in self.hyperparameters else each.name
            for each in declared
        }
        for each in declared:
            assert each.condition, "it applies to one model only"
            tests = {own.get(name, name): test for name, test in each.condition.tests.items()}
            condition = replace(each.condition, tests=tests)
            self.hyperparameters[own[each.name]] = replace(each, condition=condition)
            if model in self._models and each.name not in OPTIONAL:
                self.always_present.add(own[each.name])


def plain_name(entry: str) -> str:
    return entry.rpartition(".")[2]


def _for_networks(parameter: Hyperparameter) -> Hyperparameter:
    condition = parameter.condition
    if parameter.name == "model" or (condition and "model" in condition.tests):
        return parameter
    return replace(parameter, condition=_IS_NETWORK & condition if condition else _IS_NETWORK)


def _with_conditions_on(entries: Mapping[str, str], raw: Any) -> Any:
    """In a family's entry, a `when` that names a shared hyperparameter means that family's."""
    if not (isinstance(raw, dict) and isinstance(raw.get("when"), dict)):
        return raw
    return raw | {"when": {entries.get(name, name): each for name, each in raw["when"].items()}}
