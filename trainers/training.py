"""Training one configuration: all its members in step, each kept at its best validation epoch."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from .config import TrainConfig
from .data import Rows
from .dropout import Masks
from .feed import Workbench
from .hardware import LEAST_BFLOAT16_LOSS
from .last_fit import last_fit_config, last_fit_rows, witnesses
from .learners import Learners
from .outcome import Arrays, Outcome, Predictions, Scores, score_rotations, section
from .passes import Passes, padded
from .schedules import SCHEDULES
from .stack import Stack

# An untrained network's loss is near 1, since numeric targets are standardised.
EXPLODED_LOSS = 1e3
MOST_STEPS_A_CHUNK = 128
# The speed of scoring is first measured on a few chunks, and the metrics then add a little.
TIMED_CHUNKS, SCORING_MARGIN = 8, 1.15
# Better a little late than untrained, where scoring alone would take all the time.
LEAST_SHARE_TRAINED = 0.1
# For each member. An outcome's validation and test scores still use every row.
MOST_SCORED_TRAINING_ROWS, MOST_STOPPING_ROWS = 5_000, 30_000


class Diverged(ArithmeticError):
    """The loss left the range from which training recovers."""


@dataclass(frozen=True)
class Epoch:
    """Means over the members. One that patience has stopped counts as it last stood."""

    number: int
    train_loss: float
    validation_loss: float
    validation: float  # in the job's metric
    best_validation: float


class Training:
    """Iterate over `run()` to train; call `outcome()` between any two of its items.

    The schedule runs out by `deadline`, a `time.time()`, even if the epochs do not. Given `start`,
    an earlier outcome's networks, this is their last fit (see `last_fit`).
    """

    def __init__(
        self,
        bench: Workbench,
        config: TrainConfig,
        deadline: float = math.inf,
        start: Arrays | None = None,
    ) -> None:
        self._config = config = config if start is None else last_fit_config(config, start)
        self._bench, self._deadline, self._is_last_fit = bench, deadline, start is not None
        self._problem = problem = bench.problem
        self._rotations = problem.splits.rotations
        members = len(self._rotations)

        own_rows = [rotation.train for rotation in self._rotations]
        self._rows = last_fit_rows(problem.splits) if self._is_last_fit else own_rows
        self._stopping = [self._sample(r.validation, MOST_STOPPING_ROWS) for r in self._rotations]
        self._epoch_rows = max(map(len, self._rows))
        wanted = self._epoch_rows if config.batch_size == "full" else config.batch_size
        self._batch_rows = min(wanted, self._epoch_rows)
        self._passes = passes = Passes(bench, config, self._batch_rows)

        # Each member draws from its own stream: shared initial weights flatter the test scores.
        self._random = [np.random.default_rng([problem.seed, m]) for m in range(members)]
        self._best = self._initial_weights(start)
        self._learners = Learners(
            config, passes.network, bench.head, self._best.copy(), passes.dtype, self._masks()
        )

        self.epochs = 0
        self.was_cut = False
        # Columns: the signed metric, then the validation loss that breaks its ties.
        self._latest, self._lowest = np.full((2, members, 2), np.inf)
        self._train_loss = np.zeros(members)
        self._best_epoch = np.zeros(members, dtype=int)
        self._progress, self._best_progress = 0.0, np.zeros(members)  # through the schedule
        if self._is_last_fit:
            self._validate()
        elif deadline < math.inf:
            rows = padded(self._stopping)[:, : TIMED_CHUNKS * passes.chunk_rows(members)]
            passes.outputs(self._best, rows, np.arange(members))
        self._began = time.time()

    @property
    def is_over(self) -> bool:
        return self.was_cut or self.epochs == self._config.epochs or not len(self._learners.members)

    @property
    def seconds_to_score(self) -> float:
        """What stopping now would still take."""
        last, holdout = self._rotations[-1], self._problem.splits.holdout
        train = min(len(last.train), MOST_SCORED_TRAINING_ROWS)
        scored = len(self._stopping[-1]) + len(last.validation) + len(last.test) + len(holdout)
        rows = len(self._rotations) * (train + scored)
        return SCORING_MARGIN * rows * self._passes.seconds_a_row

    def run(self) -> Iterator[Epoch | None]:
        """Yield each epoch as it ends, and None between the chunks of a long one."""
        while not self.is_over:
            yield from self._train_epoch()
            self.epochs += 1
            yield self._validate()

    def outcome(self) -> Outcome:
        """Score every member at its best epoch so far."""
        problem, passes, best = self._problem, self._passes, self._best
        holdout = passes.predict(best, [problem.splits.holdout] * len(self._rotations))
        if self._is_last_fit:
            holdout = [holdout[member] for member in witnesses(problem.splits)]
        predictions = Predictions(
            validation=passes.predict(best, [rotation.validation for rotation in self._rotations]),
            test=passes.predict(best, [rotation.test for rotation in self._rotations]),
            holdout=np.mean(holdout, axis=0),
        )
        sampled = [self._sample(rows, MOST_SCORED_TRAINING_ROWS) for rows in self._rows]
        train = [
            problem.metric.score(problem.targets.values[rows], predicted)
            for rows, predicted in zip(sampled, passes.predict(best, sampled), strict=True)
        ]
        sections = {
            "encoder": passes.encoder.state,
            "head": self._bench.head.state,
            "parameters": {name: view.cpu().numpy().copy() for name, view in best.views.items()},
            "best": {"epoch": self._best_epoch.copy(), "progress": self._best_progress.copy()},
        }
        networks = {
            f"{s}/{name}": a for s, arrays in sections.items() for name, a in arrays.items()
        }
        validation, test = score_rotations(problem, predictions)
        return Outcome(Scores.over(train), validation, test, predictions, networks, passes.weights)

    def _initial_weights(self, start: Arrays | None) -> Stack:
        network = self._passes.network
        stack = Stack(network.layout, len(self._rotations), self._bench.device)
        if start is None:
            for member, inputs in enumerate(self._passes.encoder.state["width"].tolist()):
                network.initialise(stack, member, inputs, self._random[member])
        else:
            for name, array in section(start, "parameters").items():
                stack.views[name].copy_(torch.tensor(array))
        return stack

    def _masks(self) -> Masks | None:
        config, seed = self._config, self._problem.seed
        if not (config.dropout and config.layers):
            return None
        values = self._batch_rows * config.units
        return Masks(config.dropout, values, seed, self._bench.device, self._passes.dtype)

    def _train_epoch(self) -> Iterator[None]:
        members, size, passes = self._learners.members, self._batch_rows, self._passes
        # Members with fewer rows start theirs again, so that all take the same steps.
        shuffled = [self._random[m].permutation(self._rows[m]) for m in members]
        order = padded(shuffled, self._epoch_rows)
        chunk = size * min(MOST_STEPS_A_CHUNK, max(1, passes.chunk_rows(len(members)) // size))
        schedule = SCHEDULES[self._config.schedule]
        loss, seen = torch.zeros(len(members), device=self._bench.device), 0
        while seen < self._epoch_rows and not self.was_cut:
            if seen:
                yield None
            allowance = self._allowance()
            rows = order[:, seen : seen + chunk]
            x, target = passes.feed.take(rows, members), passes.targets(rows, members)
            outputs = []
            for batch, batch_target in zip(x.split(size, 1), target.split(size, 1), strict=True):
                by_epochs = (self.epochs + seen / self._epoch_rows) / self._config.epochs
                by_clock = min(1.0, (time.time() - self._began) / allowance)
                self._progress = max(by_epochs, by_clock)
                outputs.append(self._learners.step(batch, batch_target, schedule(self._progress)))
                seen += batch.shape[1]
            loss += self._bench.head.losses(torch.cat(outputs, dim=1), target).sum(dim=1)
            self._check_loss(float(loss.max()) / seen, EXPLODED_LOSS)
            self.was_cut = time.time() - self._began >= allowance
        self._train_loss[members] = loss.cpu().numpy() / seen

    def _validate(self) -> Epoch:
        members, head, metric = self._learners.members, self._bench.head, self._problem.metric
        parts = [self._stopping[member] for member in members]
        rows = padded(parts)
        outputs = self._passes.outputs(self._learners.scored, rows, members)
        losses = head.losses(outputs, self._passes.targets(rows, members)).cpu().numpy()
        self._check_loss(float(losses.max()), math.inf)
        predicted, truth = head.predict(outputs, members), self._problem.targets.values
        for position, (member, part) in enumerate(zip(members, parts, strict=True)):
            score = metric.sign * metric.score(truth[part], predicted[position, : len(part)])
            self._latest[member] = score, losses[position, : len(part)].mean()
            if self._latest[member].tolist() < self._lowest[member].tolist():
                self._lowest[member], self._best_epoch[member] = self._latest[member], self.epochs
                self._best_progress[member] = self._progress
                self._best.copy_member(member, self._learners.scored, position)
        if self._config.patience is not None:
            is_hopeful = self.epochs - self._best_epoch[members] < self._config.patience
            if not is_hopeful.all():
                self._learners.keep(np.flatnonzero(is_hopeful))
        score, loss = self._latest.mean(axis=0).tolist()
        self._raise_precision(loss)
        best = float(self._lowest[:, 0].mean())
        train_loss = float(self._train_loss.mean())
        return Epoch(self.epochs, train_loss, loss, metric.sign * score, metric.sign * best)

    def _raise_precision(self, loss: float) -> None:
        """Leave bfloat16 once a regression's errors come near its rounding."""
        problem = self._problem
        is_rounded = problem.precision == "mixed" and self._passes.dtype == torch.bfloat16
        if is_rounded and problem.targets.task == "regression" and loss < LEAST_BFLOAT16_LOSS:
            self._passes.compute_in(torch.float32)
            self._learners.compute_in(torch.float32)

    def _sample(self, rows: Rows, most: int) -> Rows:
        if len(rows) <= most:
            return rows
        return np.random.default_rng(self._problem.seed).choice(rows, most, replace=False)

    def _allowance(self) -> float:
        """The seconds that training as a whole may take."""
        seconds = self._deadline - self._began
        return max(seconds - self.seconds_to_score, LEAST_SHARE_TRAINED * seconds, 1e-6)

    def _check_loss(self, loss: float, limit: float) -> None:
        if not loss < limit:
            raise Diverged(
                f"Training diverged: the loss reached {loss:.3g} with "
                f"learning_rate={self._config.learning_rate:g}. Lower the learning rate."
            )
