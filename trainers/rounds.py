"""The training loop. A trial is one round of it, and one more after each resizing."""

import math

import numpy as np
import torch

from .clock import Clock
from .config import TrainConfig
from .data import Rows
from .dropout import Masks
from .encoding import Augmentation
from .feed import Workbench
from .hardware import LEAST_BFLOAT16_LOSS
from .learners import Learners
from .passes import Batch, Passes, padded, padding_weights
from .roster import Roster
from .schedules import SCHEDULES
from .standings import Standings

# In multiples of an untrained network's loss.
EXPLODED_LOSS = 1e3
MOST_STEPS_A_CHUNK = 128


class Diverged(ArithmeticError):
    """The loss left the range from which training recovers."""


class Round:
    """`members` train in step from their weights in `standings`, which keeps their best."""

    def __init__(
        self,
        bench: Workbench,
        config: TrainConfig,
        passes: Passes,
        roster: Roster,
        standings: Standings,
        members: Rows,
    ) -> None:
        self._bench, self._config, self._passes, self._roster = bench, config, passes, roster
        self.standings, self._members = standings, members
        masks = None
        if config.model == "mlp" and config.dropout and config.layers:
            values = roster.batch_rows * config.units
            masks = Masks(config.dropout, values, bench.problem.seed, bench.device, passes.dtype)
        weights = standings.weights.select(members)
        self._learners = Learners(config, passes.network, passes.head, weights, passes.dtype, masks)
        # Members have the streams of the seed and one number.
        self._random = np.random.default_rng([bench.problem.seed, 0, 1])
        is_augmented = any(config.strengths)
        self._change = Augmentation(config.strengths, self._random) if is_augmented else None
        self.is_over = self.was_cut = False
        self._epochs, self._progress = 0, 0.0
        self._seen = 0  # rows of this epoch

    def advance(self, clock: Clock) -> bool:
        """Train on one chunk of rows. Whether that ended an epoch."""
        if self._config.epochs:
            self._train_chunk(clock)
        self.was_cut = clock.used() >= 1
        if 0 < self._seen < self._roster.epoch_rows and not self.was_cut:
            return False
        self._epochs, self._seen = self._epochs + 1, 0
        self.validate()
        is_done = self._epochs >= self._config.epochs or not len(self._members)
        self.is_over = is_done or self.was_cut
        return True

    def validate(self) -> None:
        members, passes, problem = self._members, self._passes, self._bench.problem
        parts = [self._roster.stopping[member] for member in members]
        rows, scored = padded(parts), self._learners.scored
        outputs = passes.outputs(scored, rows, members)
        losses = passes.head.losses(outputs, passes.targets(rows, members)).cpu().numpy()
        self._check_loss(float(losses.max()), math.inf)
        predicted, metric = passes.decode(outputs, members), problem.metric
        scores = np.empty((len(members), 2))
        for position, part in enumerate(parts):
            score = metric.score(problem.targets.values[part], predicted[position, : len(part)])
            scores[position] = metric.sign * score, losses[position, : len(part)].mean()
        self.standings.record(members, scores, scored, self._epochs, self._progress)
        self._stop_the_hopeless()
        self._raise_precision()

    def _train_chunk(self, clock: Clock) -> None:
        members, passes, roster = self._members, self._passes, self._roster
        if not self._seen:
            roster.begin_epoch(members)
            self._loss = torch.zeros(len(members), device=passes.device)
        size, schedule = roster.batch_rows, SCHEDULES[self._config.schedule]
        steps = min(MOST_STEPS_A_CHUNK, max(1, passes.chunk_rows(len(members)) // size))
        rows = roster.order[:, self._seen : self._seen + steps * size]
        batches, target = (
            passes.batches(rows, members, size, self._change),
            passes.targets(rows, members),
        )
        if self._config.model != "mlp":
            # A module's dropout draws from torch's generator, which no checkpoint holds.
            torch.manual_seed(int(self._random.integers(2**32)))
        row_weights = None
        if roster.is_full_batch:
            row_weights = padding_weights(
                [roster.training[m] for m in members], size, target.device
            )
        outputs = []
        for batch_x, batch_target in zip(batches, target.split(size, 1), strict=True):
            by_epochs = (self._epochs + self._seen / roster.epoch_rows) / self._config.epochs
            self._progress = max(by_epochs, clock.used())
            batch = Batch(batch_x, batch_target, row_weights)
            outputs.append(self._learners.step(batch, schedule(self._progress)))
            self._seen += batch_x.shape[1]
        losses = passes.head.losses(torch.cat(outputs, dim=1), target)  # (members, rows)
        self._loss += (losses if row_weights is None else losses * row_weights).sum(dim=1)
        means = self._loss.cpu().numpy() / self._seen
        self._check_loss(float(means.max()), EXPLODED_LOSS * passes.head.scale)
        self.standings.train_loss[members] = means

    def _stop_the_hopeless(self) -> None:
        if self._config.patience is None:
            return
        is_hopeful = self._epochs - self.standings.epoch[self._members] < self._config.patience
        if not is_hopeful.all():
            self._learners.keep(np.flatnonzero(is_hopeful))
            self._members = self._members[is_hopeful]

    def _raise_precision(self) -> None:
        """Leave bfloat16 once a regression's errors come near its rounding."""
        problem, passes = self._bench.problem, self._passes
        is_rounded = problem.precision == "mixed" and passes.dtype == torch.bfloat16
        if is_rounded and problem.targets.task == "regression":
            loss = self.standings.latest[:, 1].mean()
            if loss < LEAST_BFLOAT16_LOSS * passes.head.scale:
                passes.compute_in(torch.float32)
                self._learners.compute_in(torch.float32)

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
