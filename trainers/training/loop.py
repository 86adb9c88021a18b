"""The loop over epochs. A trial runs it once, and again after each step of growth or pruning."""

import math

import numpy as np
import torch

from ..data.types import Rows
from ..encoding.encoder import Augmentation
from ..learners.base import TrialError
from ..models.base import Batch
from ..models.dropout import Masks
from ..models.stateful import Stateful
from ..optim.schedules import SCHEDULES
from .best_weights import BestWeights
from .device import MIN_BFLOAT16_LOSS
from .forward import ForwardRunner, padded, padding_weights
from .row_sampler import RowSampler
from .step import TrainStep
from .time_budget import TrialTimeBudget

# In multiples of an untrained network's loss.
MAX_TRAIN_LOSS = 1e3
MAX_STEPS_PER_CHUNK = 128


class Diverged(TrialError):
    """The loss grew too large for training to recover."""


class TrainLoop(Stateful):
    """Trains `models` together. They start from their weights in `best`, and update it."""

    checkpointed = (
        *("best", "_models", "_train_step", "_rng", "_loss_sum"),
        *("_max_epochs", "_epochs", "_rows_seen", "_progress", "is_over", "timed_out"),
    )

    def __init__(
        self,
        runner: ForwardRunner,
        sampler: RowSampler,
        best: BestWeights,
        models: Rows,
        max_epochs: int,
    ) -> None:
        config, seed = runner.config, runner.problem.seed
        self._config, self._runner, self._sampler = config, runner, sampler
        self.best, self._models, self._max_epochs = best, models, max_epochs
        masks = None
        if config.model == "mlp" and config.dropout and config.layers:
            values = sampler.batch_rows * config.units
            masks = Masks(config.dropout, values, seed, runner.device, runner.dtype)
        params = best.weights.select(models)
        self._train_step = TrainStep(config, runner.network, runner.head, params, masks)
        self._rng = np.random.default_rng([seed, 0, 1])  # apart from each model's [seed, model]
        is_augmented = any(config.augmentation)
        self._augmentation = Augmentation(config.augmentation, self._rng) if is_augmented else None
        self.is_over = self.timed_out = False
        self._epochs, self._progress = 0, 0.0  # progress is of the schedule, from 0 to 1
        self._rows_seen, self._loss_sum = 0, torch.zeros(0)  # in this epoch

    def advance(self, budget: TrialTimeBudget) -> bool:
        """Train on one chunk of rows, and return whether that ended an epoch."""
        if self._max_epochs:
            self._train_chunk(budget)
        self.timed_out = budget.fraction_used() >= 1
        if 0 < self._rows_seen < self._sampler.epoch_rows and not self.timed_out:
            return False
        self._epochs, self._rows_seen = self._epochs + 1, 0
        self.validate()
        self.is_over = self._epochs >= self._max_epochs or not len(self._models) or self.timed_out
        return True

    def validate(self) -> None:
        models, runner, problem = self._models, self._runner, self._runner.problem
        parts = [self._sampler.validation[model] for model in models]
        rows, params = padded(parts), self._train_step.eval_params
        outputs = runner.outputs(params, rows, models)
        losses = runner.head.losses(outputs, runner.targets(rows, models)).cpu().numpy()
        self._check_loss(float(losses.max()), math.inf)
        predicted = runner.head.predict(outputs, models % self._sampler.folds)
        scores, metric = np.empty((len(models), 2)), problem.metric
        for position, part in enumerate(parts):
            score = metric.score(problem.targets.values[part], predicted[position, : len(part)])
            scores[position] = metric.sign * score, losses[position, : len(part)].mean()
        self.best.update(models, scores, params, self._epochs, self._progress)
        self._stop_early()
        self._raise_precision()

    def _train_chunk(self, budget: TrialTimeBudget) -> None:
        models, runner, sampler = self._models, self._runner, self._sampler
        if not self._rows_seen:
            sampler.begin_epoch(models)
            self._loss_sum = torch.zeros(len(models), device=runner.device)
        size, schedule = sampler.batch_rows, SCHEDULES[self._config.schedule]
        steps = min(MAX_STEPS_PER_CHUNK, max(1, runner.chunk_rows(len(models)) // size))
        rows = sampler.order[:, self._rows_seen : self._rows_seen + steps * size]
        batches = runner.batches(rows, models, size, self._augmentation)
        target = runner.targets(rows, models)
        if self._config.model != "mlp":
            # A module's dropout draws from torch's global generator, which no checkpoint holds.
            torch.manual_seed(int(self._rng.integers(2**32)))
        row_weights = None
        if sampler.is_full_batch:
            row_weights = padding_weights([sampler.train[m] for m in models], size, runner.device)
        outputs = []
        for x, batch_target in zip(batches, target.split(size, 1), strict=True):
            by_epochs = (self._epochs + self._rows_seen / sampler.epoch_rows) / self._max_epochs
            self._progress = max(by_epochs, budget.fraction_used())
            batch = Batch(x, batch_target, row_weights)
            outputs.append(self._train_step.step(batch, schedule(self._progress)))
            self._rows_seen += x.shape[1]
        losses = runner.head.losses(torch.cat(outputs, dim=1), target)  # (models, rows)
        self._loss_sum += (losses if row_weights is None else losses * row_weights).sum(dim=1)
        means = self._loss_sum.cpu().numpy() / self._rows_seen
        self._check_loss(float(means.max()), MAX_TRAIN_LOSS * runner.head.initial_loss)
        self.best.train_loss[models] = means

    def _stop_early(self) -> None:
        if self._config.patience is None:
            return
        continues = self._epochs - self.best.epoch[self._models] < self._config.patience
        if not continues.all():
            self._train_step.keep(np.flatnonzero(continues))
            self._models = self._models[continues]

    def _raise_precision(self) -> None:
        """Switch to float32 once a regression's errors come near bfloat16's rounding."""
        runner, problem = self._runner, self._runner.problem
        is_mixed = problem.precision == "mixed" and runner.dtype == torch.bfloat16
        if is_mixed and problem.targets.task == "regression":
            loss = self.best.last_scores[:, 1].mean()
            if loss < MIN_BFLOAT16_LOSS * runner.head.initial_loss:
                runner.dtype = torch.float32

    def _check_loss(self, loss: float, limit: float) -> None:
        if loss < limit:
            return
        config = self._config
        cause = f"learning_rate={config.learning_rate:g}. Lower the learning rate"
        if config.is_second_order:
            cause = f"optimizer={config.optimizer}. Use a robust number_encoding or a smaller init"
        elif config.optimizer == "delta_bar_delta":
            cause += f", or dbd_kappa={config.dbd_kappa:g}"
        raise Diverged(f"Training diverged: the loss reached {loss:.3g} with {cause}.")
