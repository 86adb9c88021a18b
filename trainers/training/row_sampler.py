"""The rows on which each fold model trains and validates, and their order in each epoch."""

import numpy as np

from ..config import MAX_SAMPLED_TRAINING_ROWS, MAX_STOPPING_ROWS, TrainConfig
from ..data.types import Rows, sample_rows
from ..evaluation.problem import Problem
from ..evaluation.refit import refit_rows
from ..models.stateful import StateDict, Stateful
from .forward import padded


class RowSampler(Stateful):
    """`train`, `train_sample`, `validation` and `rngs` have an entry for each model."""

    checkpointed = ("rngs", "_epoch_rng_states")

    def __init__(self, problem: Problem, config: TrainConfig, is_refit: bool) -> None:
        splits, seed, copies = problem.splits, problem.seed, 1 + config.restarts
        self.folds, self.is_refit = len(splits.folds), is_refit
        self.models = np.arange(self.folds * copies)
        self.rngs = [np.random.default_rng([seed, model]) for model in self.models.tolist()]
        self._epoch_rng_states: dict[int, StateDict] = {}

        train = refit_rows(splits) if is_refit else [fold.train for fold in splits.folds]
        sample = [sample_rows(rows, MAX_SAMPLED_TRAINING_ROWS, seed) for rows in train]
        validation = [sample_rows(f.validation, MAX_STOPPING_ROWS, seed) for f in splits.folds]
        if is_refit and splits.by_time:
            # No later row is left, so a model keeps the epoch that fits its training rows best.
            validation = sample
        self.train, self.train_sample = train * copies, sample * copies
        self.validation = validation * copies
        # About how many rows one more validation and the final evaluation will predict.
        parts = (sample[-1], splits.folds[-1].validation, splits.folds[-1].test, splits.holdout)
        self.rows_to_score = self.folds * (sum(map(len, parts)) + copies * len(validation[-1]))

        self.epoch_rows = max(map(len, train))
        self.batch_rows = min(config.batch_rows or self.epoch_rows, self.epoch_rows)
        self.is_full_batch = self.batch_rows == self.epoch_rows
        if config.model != "mlp" and (last := self.epoch_rows % self.batch_rows):
            # A small last batch skews batch normalisation, and one of a single row breaks it.
            self.epoch_rows += max(0, max(2, self.batch_rows // 4) - last)
        self._sampling = "in_order" if self.is_full_batch else config.sampling

    def begin_epoch(self, models: Rows) -> None:
        """Draw `order`, (models, epoch_rows). A model with fewer rows repeats its first ones."""
        self._epoch_rng_states = {m: {**self.rngs[m].bit_generator.state} for m in models.tolist()}
        self.order = padded([self._draw_order(model) for model in models], self.epoch_rows)

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        # `order` is as large as the dataset, so it is drawn again and not saved.
        for model, rng_state in self._epoch_rng_states.items():
            self.rngs[model].bit_generator.state = rng_state
        self.begin_epoch(np.array(list(self._epoch_rng_states)))

    def _draw_order(self, model: int) -> Rows:
        rows, rng = self.train[model], self.rngs[model]
        if self._sampling == "with_replacement":
            return rng.choice(rows, self.epoch_rows)
        return rng.permutation(rows) if self._sampling == "shuffle" else rows
