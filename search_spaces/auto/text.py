"""`auto` for free text, alone or beside other columns."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..distributions import Config
from .base import Strategy, alternate, decay_range, int_range
from .cost_model import CHARACTERS_PER_NGRAM, SECONDS_PER_CHARACTER, SECONDS_PER_NGRAM, CostModel
from .tabular import TableStrategy

NGRAMS_OF_TABLE_RECIPES = (0, 1024)
WANTED_STEPS, MIN_EPOCHS, MAX_EPOCHS = 300, 4, 40
FRACTION_PER_TRIAL = 1 / 8


class TextRecipe(NamedTuple):
    ngrams: int
    layers: int
    units: int
    learning_rate: float
    total_decay: float
    dropout: float = 0.0
    misspell: float = 0
    optimizer: str = "adam"


RECIPES = (
    TextRecipe(16384, 0, 32, 0.3, 0.6, optimizer="sgd"),
    TextRecipe(16384, 1, 32, 0.006, 3, 0.6, 0.1),
    TextRecipe(16384, 0, 32, 0.02, 2, 0.0, 0.2),
    TextRecipe(16384, 0, 32, 0.4, 0.3, 0.0, 0.2, optimizer="sgd"),
    TextRecipe(4096, 1, 64, 0.006, 4, 0.5, 0.1),
)
SMALL_RECIPES = tuple(TextRecipe(ngrams, 0, 4, 0.03, 1) for ngrams in (1024, 256, 4096, 64))
EMBEDDED_RECIPES = (TextRecipe(0, 1, 128, 0.003, 4, 0.5), TextRecipe(0, 0, 32, 0.02, 2))


class TextStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        configs: list[dict[str, Any]] = self.initial_configs()
        return (self._table_strategy().entries() if self._has_columns else {}) | {
            "ngrams": sorted({config["ngrams"] for config in configs}),
            "misspell": [0, 0.1, 0.2],
            "layers": sorted({config["layers"] for config in configs}),
            "units": int_range(configs, "units"),
            "dropout": [0, 0.05, 0.1, 0.3, 0.5, 0.6],
            "optimizer": sorted({config["optimizer"] for config in configs}),
            "momentum": 0.9,
            "learning_rate": {"log_uniform": [0.002, 0.05 if self._has_columns else 0.5]},
            "weight_decay": decay_range(configs),
            "beta2": 0.95 if self._has_columns else 0.99,
            "schedule": "cosine",
            "batch_size": self.batch_size,
            "epochs": int_range(configs, "epochs"),
            "patience": 10,
        }

    def initial_configs(self) -> list[Config]:
        recipes = [*EMBEDDED_RECIPES[: 2 * bool(self.profile.embedded)], *RECIPES]
        if self._has_columns:
            # At the learning rates that suit n-grams, SGD diverges on correlated numbers.
            recipes = [recipe for recipe in recipes if recipe.optimizer == "adam"]
        text_configs = [self._sized(recipe) for recipe in recipes]
        if self.profile.wants_small_models:
            text_configs = alternate(text_configs, [self._sized(each) for each in SMALL_RECIPES])
        if not self._has_columns:
            return text_configs
        # The text may be all that matters or irrelevant, so the two kinds of trial alternate.
        table_configs: list[Config] = [
            config
            | {"ngrams": NGRAMS_OF_TABLE_RECIPES[position % 2], "misspell": 0, "optimizer": "adam"}
            for position, config in enumerate(self._table_strategy().initial_configs())
        ]
        return alternate(table_configs, text_configs)

    def min_trial_seconds(self, folds: int) -> float:
        cost = self.cost(folds)
        return self._wanted_epochs(cost) * self._epoch_seconds(cost, RECIPES[1])

    @property
    def _has_columns(self) -> bool:
        return bool(self.profile.numbers or self.profile.levels)

    def _table_strategy(self) -> TableStrategy:
        half = self.profile.core_seconds and self.profile.core_seconds / 2
        # The small text recipes take the other columns too.
        profile = replace(self.profile, folds=self.folds, wants_small_models=False)
        return TableStrategy(replace(profile, core_seconds=half))

    def _sized(self, recipe: TextRecipe) -> Config:
        cost = self.cost(self.folds)
        affordable = FRACTION_PER_TRIAL * self.seconds / self._epoch_seconds(cost, recipe)
        epochs = max(1, round(min(self._wanted_epochs(cost), max(MIN_EPOCHS / 2, affordable))))
        config = recipe._asdict()
        decay = cost.decay_per_step(config.pop("total_decay"), epochs)
        return config | {
            "epochs": epochs,
            "weight_decay": decay,
            "number_encoding": "robust",
            "activation": "relu",
            "cuts": 0,
            "input_gain_rate": 0,
        }

    def _wanted_epochs(self, cost: CostModel) -> float:
        return min(MAX_EPOCHS, max(MIN_EPOCHS, WANTED_STEPS / cost.steps_per_epoch))

    def _epoch_seconds(self, cost: CostModel, recipe: TextRecipe) -> float:
        profile = self.profile
        ngrams = min(recipe.ngrams, profile.rows * profile.characters / CHARACTERS_PER_NGRAM)
        inputs = ngrams + profile.numbers + profile.levels + profile.embedded
        per_row = profile.characters * SECONDS_PER_CHARACTER + ngrams * SECONDS_PER_NGRAM
        weights = inputs * (recipe.units if recipe.layers else profile.outputs)
        return cost.mlp_seconds(weights, per_row)
