"""Users' own models, as far as a search knows them: by the settings that they declare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from .distributions import Value
from .hyperparameters import BUILT_IN_MODELS, SETTINGS, Hyperparameter, when_one_of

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

    def setting(self, model: str) -> Hyperparameter:
        meaning = self.meaning or f"A parameter of the model {model}."
        return Hyperparameter(
            self.name,
            meaning,
            self.default,
            self.number,
            low=-math.inf,
            words=self.words,
            need=when_one_of("model", model),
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
    for model, own in models.items():
        for declared in own.settings:
            found.setdefault(declared.name, {})[model] = declared.setting(model)
    for name, by_model in found.items():
        if name in SETTINGS:
            need = SETTINGS[name].need
            assert need, "every shared name depends on the model"
            by_model |= {m: SETTINGS[name] for m in built_in if need.tests["model"](m)}
    return found


def settings_with(
    models: Mapping[str, CustomModel], declared: Mapping[str, Mapping[str, Hyperparameter]]
) -> dict[str, Hyperparameter]:
    settings = SETTINGS | {"model": replace(SETTINGS["model"], words=(*BUILT_IN_MODELS, *models))}
    for name, by_model in declared.items():
        first = next(iter(by_model.values()))
        settings[name] = replace(first, need=when_one_of("model", *by_model))
    return settings
