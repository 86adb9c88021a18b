"""Custom models, as far as a search knows them: by the hyperparameters that they declare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from foldwise.trainers.hyperparameter import Hyperparameter, when_one_of
from foldwise.trainers.learners.network_hyperparameters import HYPERPARAMETERS
from foldwise.trainers.learners.registry import BUILT_IN_MODELS, MODEL

from .distributions import Value

# A model may declare these for itself. Other built-in names belong to the trainer.
SHARED_NAMES = ("layers", "units", "activation", "dropout", "depth", "channels")


@dataclass(frozen=True)
class FactoryParameter:
    """A parameter of a model's factory."""

    name: str
    default: Value
    number: Literal["integer", "real"] | None
    words: tuple[Value, ...]
    search: Any = None  # its entry in `auto`
    meaning: str = ""

    def for_model(self, model: str) -> Hyperparameter:
        meaning = self.meaning or f"A parameter of the model {model}."
        return Hyperparameter(
            self.name,
            meaning,
            self.default,
            self.number,
            low=-math.inf,
            choices=self.words,
            condition=when_one_of("model", model),
        )


@dataclass(frozen=True)
class CustomModel:
    digest: str  # of its code
    reads_image: bool
    reads_inputs: bool
    settings: tuple[FactoryParameter, ...]


def declarations(
    models: Mapping[str, CustomModel], built_in: list[str]
) -> dict[str, dict[str, Hyperparameter]]:
    """For each name that one of `models` declares: by model, what it means there.

    `built_in` lists the built-in models that are searched beside them.
    """
    found: dict[str, dict[str, Hyperparameter]] = {}
    for model, custom in models.items():
        for declared in custom.settings:
            found.setdefault(declared.name, {})[model] = declared.for_model(model)
    for name, by_model in found.items():
        if name in HYPERPARAMETERS:
            condition = HYPERPARAMETERS[name].condition
            assert condition, "every shared name depends on the model"
            by_model |= {m: HYPERPARAMETERS[name] for m in built_in if condition.tests["model"](m)}
    return found


def hyperparameters_with(
    models: Mapping[str, CustomModel], declared: Mapping[str, Mapping[str, Hyperparameter]]
) -> dict[str, Hyperparameter]:
    """The networks' hyperparameters, with those of these custom models."""
    known = HYPERPARAMETERS | {"model": replace(MODEL, choices=(*BUILT_IN_MODELS, *models))}
    for name, by_model in declared.items():
        first = next(iter(by_model.values()))
        known[name] = replace(first, condition=when_one_of("model", *by_model))
    return known
