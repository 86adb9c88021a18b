"""A trial's members: the rows of each, and the order in which it meets them."""

from functools import cached_property

import numpy as np

from ..config import MAX_SAMPLED_TRAINING_ROWS, MAX_STOPPING_ROWS, TrainConfig
from ..data.types import Rows
from ..evaluation.refit import refit_rows
from .data_cache import ProblemCache
from .forward import padded


class RowSampler:
    """Lists are by member, and member m belongs to rotation m % rotations."""

    def __init__(self, cache: ProblemCache, config: TrainConfig, is_refit: bool) -> None:
        self._cache, self.is_refit = cache, is_refit
        self._copies = 1 + config.restarts
        self.folds = len(cache.problem.splits.folds)
        self.models = np.arange(self.folds * self._copies)
        self.streams = [
            np.random.default_rng([cache.problem.seed, m]) for m in self.models.tolist()
        ]
        self.epoch_rows = max(map(len, self.training))
        self.batch_rows = min(config.batch_rows or self.epoch_rows, self.epoch_rows)
        self.is_full_batch = self.batch_rows == self.epoch_rows
        if config.model != "mlp" and (last := self.epoch_rows % self.batch_rows):
            # Batch normalisation learns wrongly from a small last batch, and fails on one row.
            self.epoch_rows += max(0, max(2, self.batch_rows // 4) - last)
        self._sampling = "in_order" if self.is_full_batch else config.sampling

    @cached_property
    def training(self) -> list[Rows]:
        splits = self._cache.problem.splits
        own = refit_rows(splits) if self.is_refit else [r.train for r in splits.folds]
        return own * self._copies

    @cached_property
    def sampled_training(self) -> list[Rows]:
        own = self.training[: self.folds]
        return [self._sample(rows, MAX_SAMPLED_TRAINING_ROWS) for rows in own] * self._copies

    @cached_property
    def stopping(self) -> list[Rows]:
        splits = self._cache.problem.splits
        if self.is_refit and splits.by_time:
            # No later row is left, so a member keeps the epoch that fits its own rows best.
            return self.sampled_training
        own = [self._sample(r.validation, MAX_STOPPING_ROWS) for r in splits.folds]
        return own * self._copies

    @cached_property
    def scored_rows(self) -> int:
        """About how many rows a last validation and an outcome put through the networks."""
        splits = self._cache.problem.splits
        last, train = splits.folds[-1], len(self.sampled_training[-1])
        each = train + len(last.validation) + len(last.test) + len(splits.holdout)
        return self.folds * each + len(self.models) * len(self.stopping[-1])

    def begin_epoch(self, models: Rows) -> None:
        # A checkpoint holds these states, and draws the order again.
        self._drawn_from = {m: self.streams[m].bit_generator.state for m in models.tolist()}
        self.order = self._draw_order()

    @cached_property
    def order(self) -> Rows:
        """(the epoch's members, rows). One with fewer rows starts them again, to stay in step."""
        for model, state in self._drawn_from.items():
            self.streams[model].bit_generator.state = state
        return self._draw_order()

    def _draw_order(self) -> Rows:
        return padded([self._draw(model) for model in self._drawn_from], self.epoch_rows)

    def _draw(self, model: int) -> Rows:
        rows, random = self.training[model], self.streams[model]
        if self._sampling == "with_replacement":
            return random.choice(rows, self.epoch_rows)
        return random.permutation(rows) if self._sampling == "shuffle" else rows

    def _sample(self, rows: Rows, most: int) -> Rows:
        if len(rows) <= most:
            return rows
        return np.random.default_rng(self._cache.problem.seed).choice(rows, most, replace=False)
