"""The training loop. A trial is one round of it, and one more after each resizing."""

import math

import numpy as np
import torch

from ..config import TrainConfig
from ..data.types import Rows
from ..encoding.encoder import Augmentation
from ..learners.base import TrialError
from ..models.dropout import Masks
from ..optim.schedules import SCHEDULES
from .best_weights import BestWeights
from .data_cache import ProblemCache
from .device import MIN_BFLOAT16_LOSS
from .forward import Batch, ForwardRunner, padded, padding_weights
from .row_sampler import RowSampler
from .step import TrainStep
from .time_budget import TrialTimeBudget

# In multiples of an untrained network's loss.
EXPLODED_LOSS = 1e3
MAX_STEPS_PER_CHUNK = 128


class Diverged(TrialError):
    """The loss left the range from which training recovers."""


class TrainLoop:
    """`members` train in step from their weights in `standings`, which keeps their best."""

    def __init__(
        self,
        cache: ProblemCache,
        config: TrainConfig,
        runner: ForwardRunner,
        sampler: RowSampler,
        best_weights: BestWeights,
        models: Rows,
    ) -> None:
        self._cache, self._config, self._runner, self._sampler = cache, config, runner, sampler
        self.best_weights, self._models = best_weights, models
        masks = None
        if config.model == "mlp" and config.dropout and config.layers:
            values = sampler.batch_rows * config.units
            masks = Masks(config.dropout, values, cache.problem.seed, cache.device, runner.dtype)
        weights = best_weights.weights.select(models)
        self._train_step = TrainStep(
            config, runner.network, runner.head, weights, runner.dtype, masks
        )
        # Members have the streams of the seed and one number.
        self._random = np.random.default_rng([cache.problem.seed, 0, 1])
        is_augmented = any(config.strengths)
        self._change = Augmentation(config.strengths, self._random) if is_augmented else None
        self.is_over = self.timed_out = False
        self._epochs, self._progress = 0, 0.0
        self._seen = 0  # rows of this epoch

    def advance(self, budget: TrialTimeBudget) -> bool:
        """Train on one chunk of rows. Whether that ended an epoch."""
        if self._config.epochs:
            self._train_chunk(budget)
        self.timed_out = budget.used() >= 1
        if 0 < self._seen < self._sampler.epoch_rows and not self.timed_out:
            return False
        self._epochs, self._seen = self._epochs + 1, 0
        self.validate()
        is_done = self._epochs >= self._config.epochs or not len(self._models)
        self.is_over = is_done or self.timed_out
        return True

    def validate(self) -> None:
        models, runner, problem = self._models, self._runner, self._cache.problem
        parts = [self._sampler.stopping[model] for model in models]
        rows, scored = padded(parts), self._train_step.scored
        outputs = runner.outputs(scored, rows, models)
        losses = runner.head.losses(outputs, runner.targets(rows, models)).cpu().numpy()
        self._check_loss(float(losses.max()), math.inf)
        predicted, metric = runner.decode(outputs, models), problem.metric
        scores = np.empty((len(models), 2))
        for position, part in enumerate(parts):
            score = metric.score(problem.targets.values[part], predicted[position, : len(part)])
            scores[position] = metric.sign * score, losses[position, : len(part)].mean()
        self.best_weights.record(models, scores, scored, self._epochs, self._progress)
        self._stop_the_hopeless()
        self._raise_precision()

    def _train_chunk(self, budget: TrialTimeBudget) -> None:
        models, runner, sampler = self._models, self._runner, self._sampler
        if not self._seen:
            sampler.begin_epoch(models)
            self._loss = torch.zeros(len(models), device=runner.device)
        size, schedule = sampler.batch_rows, SCHEDULES[self._config.schedule]
        steps = min(MAX_STEPS_PER_CHUNK, max(1, runner.chunk_rows(len(models)) // size))
        rows = sampler.order[:, self._seen : self._seen + steps * size]
        batches, target = (
            runner.batches(rows, models, size, self._change),
            runner.targets(rows, models),
        )
        if self._config.model != "mlp":
            # A module's dropout draws from torch's generator, which no checkpoint holds.
            torch.manual_seed(int(self._random.integers(2**32)))
        row_weights = None
        if sampler.is_full_batch:
            row_weights = padding_weights(
                [sampler.training[m] for m in models], size, target.device
            )
        outputs = []
        for batch_x, batch_target in zip(batches, target.split(size, 1), strict=True):
            by_epochs = (self._epochs + self._seen / sampler.epoch_rows) / self._config.epochs
            self._progress = max(by_epochs, budget.used())
            batch = Batch(batch_x, batch_target, row_weights)
            outputs.append(self._train_step.step(batch, schedule(self._progress)))
            self._seen += batch_x.shape[1]
        losses = runner.head.losses(torch.cat(outputs, dim=1), target)  # (members, rows)
        self._loss += (losses if row_weights is None else losses * row_weights).sum(dim=1)
        means = self._loss.cpu().numpy() / self._seen
        self._check_loss(float(means.max()), EXPLODED_LOSS * runner.head.scale)
        self.best_weights.train_loss[models] = means

    def _stop_the_hopeless(self) -> None:
        if self._config.patience is None:
            return
        is_hopeful = self._epochs - self.best_weights.epoch[self._models] < self._config.patience
        if not is_hopeful.all():
            self._train_step.keep(np.flatnonzero(is_hopeful))
            self._models = self._models[is_hopeful]

    def _raise_precision(self) -> None:
        """Leave bfloat16 once a regression's errors come near its rounding."""
        problem, runner = self._cache.problem, self._runner
        is_rounded = problem.precision == "mixed" and runner.dtype == torch.bfloat16
        if is_rounded and problem.targets.task == "regression":
            loss = self.best_weights.latest[:, 1].mean()
            if loss < MIN_BFLOAT16_LOSS * runner.head.scale:
                runner.compute_in(torch.float32)
                self._train_step.compute_in(torch.float32)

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
