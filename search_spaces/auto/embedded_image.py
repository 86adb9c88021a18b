"""`auto` for images with a pretrained model's embedding: small networks on that, and one CNN."""

from functools import cached_property
from typing import Any, NamedTuple

from ..distributions import Config
from .cost_model import CostModel
from .image import AUGMENTATIONS, CNN_SIZES, GENTLE, LONG_FRACTION, UNITS, ImageStrategy

WANTED_STEPS, MIN_EPOCHS, MAX_EPOCHS = 300, 8, 60
FRACTION_PER_TRIAL = 1 / 12
MIN_FOLDS = 5


class HeadRecipe(NamedTuple):
    layers: int
    learning_rate: float
    total_decay: float
    dropout: float = 0


RECIPES = (
    HeadRecipe(0, 0.02, 2),
    HeadRecipe(1, 0.003, 4, 0.5),
    HeadRecipe(0, 0.01, 6),
    HeadRecipe(1, 0.006, 1, 0.3),
)


class EmbeddedImageStrategy(ImageStrategy):
    def entries(self) -> dict[str, Any]:
        configs = self.initial_configs()
        entries: dict[str, Any] = {
            "model": "mlp",
            **({"number_encoding": "robust"} if self.profile.numbers else {}),
            "layers": [0, 1],
            "units": UNITS,
            "activation": "relu",
            "dropout": [0, 0.1, 0.3, 0.5],
            "learning_rate": {"log_uniform": [0.001, 0.05]},
            **self._training_entries(configs),
        }
        if not self._has_cnn:
            return entries
        cnn, when = configs[-1], {"when": {"model": "cnn"}}
        entries |= {name: {"choice": values} | when for name, values in AUGMENTATIONS.items()}
        size = {name: cnn[name] for name in ("depth", "channels")}
        return entries | size | {"model": ["mlp", "cnn"]}

    def initial_configs(self) -> list[Config]:
        heads = [self._head(recipe) for recipe in RECIPES]
        if not self._has_cnn:
            return heads
        # For images unlike any that the pretrained model saw. The validation folds then decide.
        return [*heads, self._sized(LONG_FRACTION / 2, CNN_SIZES) | GENTLE | {"layers": 1}]

    def min_trial_seconds(self, folds: int) -> float:
        cost = self.cost(folds)
        return self._wanted_epochs(cost) * self._head_epoch_seconds(cost, layers=1)

    @cached_property
    def folds(self) -> int:
        """As for the CNN, since a head has time for any number."""
        return self.profile.folds or max(MIN_FOLDS, ImageStrategy(self.profile).folds)

    @property
    def _has_cnn(self) -> bool:
        return not self.profile.models or "cnn" in self.profile.models

    def _head(self, recipe: HeadRecipe) -> Config:
        cost = self.cost(self.folds)
        epoch_seconds = self._head_epoch_seconds(cost, recipe.layers)
        affordable = FRACTION_PER_TRIAL * self.seconds / epoch_seconds
        epochs = round(min(self._wanted_epochs(cost), max(MIN_EPOCHS / 2, affordable)))
        config = recipe._asdict()
        decay = cost.decay_per_step(config.pop("total_decay"), epochs)
        return config | {"model": "mlp", "epochs": epochs, "weight_decay": decay}

    def _wanted_epochs(self, cost: CostModel) -> float:
        return min(MAX_EPOCHS, max(MIN_EPOCHS, WANTED_STEPS / cost.steps_per_epoch))

    def _head_epoch_seconds(self, cost: CostModel, layers: int) -> float:
        profile = self.profile
        inputs = profile.image_embedding + profile.embedded + profile.numbers + profile.levels
        return cost.mlp_seconds(inputs * (UNITS if layers else profile.outputs))
