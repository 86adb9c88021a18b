"""Training one configuration: all its members in step, each kept at its best validation epoch."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .config import TrainConfig
from .data import Floats, Rows
from .dropout import Masks
from .feed import Workbench
from .hardware import compute_type
from .last_fit import last_fit_config, last_fit_rows, witnesses
from .learners import Learners
from .mlp import Mlp
from .outcome import Arrays, Outcome, Predictions, Scores, score_rotations, section
from .schedules import SCHEDULES
from .stack import Stack

# An untrained network's loss is near 1, since numeric targets are standardised.
EXPLODED_LOSS = 1e3
# A chunk is the work between two looks at the clock.
VALUES_A_CHUNK = 2**20
MULTIPLICATIONS_A_CHUNK = 2**30
MOST_STEPS_A_CHUNK = 128
MOST_SCORED_TRAINING_ROWS = 5_000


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
        config = config if start is None else last_fit_config(config, start)
        self._bench, self._config, self._deadline = bench, config, deadline
        self._problem = problem = bench.problem
        self._rotations = problem.splits.rotations
        members = len(self._rotations)
        self._encoder = bench.encoder(config.coding)
        self._network = Mlp(config, self._encoder.width, problem.targets.outputs)
        self._weights = self._network.count_weights(self._encoder.width)

        self._is_last_fit = start is not None
        own_rows = [rotation.train for rotation in self._rotations]
        self._rows = last_fit_rows(problem.splits) if self._is_last_fit else own_rows
        self._epoch_rows = max(map(len, self._rows))
        wanted = self._epoch_rows if config.batch_size == "full" else config.batch_size
        self._batch_rows = min(wanted, self._epoch_rows)
        self._dtype = compute_type(problem.precision, self._batch_rows * self._weights)
        self._feed = bench.feed(config.coding, self._dtype)

        # Each member draws from its own stream: shared initial weights flatter the test scores.
        self._random = [np.random.default_rng([problem.seed, m]) for m in range(members)]
        self._best = self._initial_weights(start)
        self._learners = Learners(
            config, self._network, bench.head, self._best.copy(), self._dtype, self._masks()
        )

        self.epochs = 0
        self.was_cut = False
        # Columns: the signed metric, then the validation loss that breaks its ties.
        self._latest, self._lowest = np.full((2, members, 2), np.inf)
        self._train_loss = np.zeros(members)
        self._best_epoch = np.zeros(members, dtype=int)
        self._progress, self._best_progress = 0.0, np.zeros(members)  # through the schedule
        self._rows_trained, self._seconds_trained = 0, 0.0
        if self._is_last_fit:
            self._validate()
        self._began = time.time()

    def _initial_weights(self, start: Arrays | None) -> Stack:
        stack = Stack(self._network.layout, len(self._rotations), self._bench.device)
        if start is None:
            for member, inputs in enumerate(self._encoder.state["width"].tolist()):
                self._network.initialise(stack, member, inputs, self._random[member])
        else:
            for name, array in section(start, "parameters").items():
                stack.views[name].copy_(torch.tensor(array))
        return stack

    def _masks(self) -> Masks | None:
        config = self._config
        if not (config.dropout and config.layers):
            return None
        values = self._batch_rows * config.units
        return Masks(config.dropout, values, self._problem.seed, self._bench.device, self._dtype)

    @property
    def is_over(self) -> bool:
        return self.was_cut or self.epochs == self._config.epochs or not len(self._learners.members)

    def run(self) -> Iterator[Epoch | None]:
        """Yield each epoch as it ends, and None between the chunks of a long one."""
        while not self.is_over:
            yield from self._train_epoch()
            self.epochs += 1
            yield self._validate()

    def _train_epoch(self) -> Iterator[None]:
        members, size = self._learners.members, self._batch_rows
        # Members with fewer rows start theirs again, so that all take the same steps.
        shuffled = (self._random[m].permutation(self._rows[m]) for m in members)
        order = _padded(list(shuffled), self._epoch_rows)
        chunk = size * min(MOST_STEPS_A_CHUNK, max(1, self._chunk_rows(len(members)) // size))
        schedule = SCHEDULES[self._config.schedule]
        loss, seen = torch.zeros(len(members), device=self._bench.device), 0
        while seen < self._epoch_rows and not self.was_cut:
            if seen:
                yield None
            began = time.time()
            rows = order[:, seen : seen + chunk]
            x, target = self._feed.take(rows, members), self._targets(rows, members)
            outputs, allowance = [], self._allowance()
            for batch, batch_target in zip(x.split(size, 1), target.split(size, 1), strict=True):
                by_epochs = (self.epochs + seen / self._epoch_rows) / self._config.epochs
                by_clock = min(1.0, (time.time() - self._began) / allowance)
                self._progress = max(by_epochs, by_clock)
                outputs.append(self._learners.step(batch, batch_target, schedule(self._progress)))
                seen += batch.shape[1]
            loss += self._bench.head.losses(torch.cat(outputs, dim=1), target).sum(dim=1)
            self._check_loss(float(loss.max()) / seen, EXPLODED_LOSS)
            self._rows_trained += rows.size
            self._seconds_trained += time.time() - began
            self.was_cut = time.time() + self._seconds_to_score() >= self._deadline
        self._train_loss[members] = loss.cpu().numpy() / seen

    def _validate(self) -> Epoch:
        members, head, metric = self._learners.members, self._bench.head, self._problem.metric
        parts = [self._rotations[member].validation for member in members]
        rows = _padded(parts)
        outputs = self._forward(self._learners.scored.to(self._dtype), rows, members)
        losses = head.losses(outputs, self._targets(rows, members)).cpu().numpy()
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
        best = float(self._lowest[:, 0].mean())
        train_loss = float(self._train_loss.mean())
        return Epoch(self.epochs, train_loss, loss, metric.sign * score, metric.sign * best)

    def outcome(self) -> Outcome:
        """Score every member at its best epoch so far."""
        problem, best = self._problem, self._best.to(self._dtype)
        holdout = self._predict(best, [problem.splits.holdout] * len(self._rotations))
        if self._is_last_fit:
            holdout = [holdout[member] for member in witnesses(problem.splits)]
        predictions = Predictions(
            validation=self._predict(best, [rotation.validation for rotation in self._rotations]),
            test=self._predict(best, [rotation.test for rotation in self._rotations]),
            holdout=np.mean(holdout, axis=0),
        )
        sampled = [self._scored_training_rows(rotation.train) for rotation in self._rotations]
        train = [
            problem.metric.score(problem.targets.values[rows], predicted)
            for rows, predicted in zip(sampled, self._predict(best, sampled), strict=True)
        ]
        sections = {
            "encoder": self._encoder.state,
            "best": {"epoch": self._best_epoch.copy(), "progress": self._best_progress.copy()},
            "head": self._bench.head.state,
            "parameters": {name: v.cpu().numpy().copy() for name, v in self._best.views.items()},
        }
        networks = {
            f"{s}/{name}": a for s, arrays in sections.items() for name, a in arrays.items()
        }
        validation, test = score_rotations(problem, predictions)
        return Outcome(Scores.over(train), validation, test, predictions, networks, self._weights)

    def _scored_training_rows(self, rows: Rows) -> Rows:
        if len(rows) <= MOST_SCORED_TRAINING_ROWS:
            return rows
        random = np.random.default_rng(self._problem.seed)
        return random.choice(rows, MOST_SCORED_TRAINING_ROWS, replace=False)

    def _predict(self, stack: Stack, parts: Sequence[Rows]) -> list[Floats]:
        members = np.arange(len(parts))
        predicted = self._bench.head.predict(self._forward(stack, _padded(parts), members), members)
        return [predicted[member, : len(part)] for member, part in enumerate(parts)]

    def _forward(self, stack: Stack, rows: Rows, members: Rows) -> Tensor:
        chunk = self._chunk_rows(len(members))
        parts = np.split(rows, range(chunk, rows.shape[1], chunk), axis=1)
        outputs = [self._network.forward(stack.views, self._feed.take(p, members)) for p in parts]
        return torch.cat(outputs, dim=1).float()

    def _targets(self, rows: Rows, members: Rows) -> Tensor:
        values = self._problem.targets.values[rows]
        return self._bench.head.encode(values, members).to(self._bench.device)

    def _chunk_rows(self, members: int) -> int:
        by_memory = VALUES_A_CHUNK // max(self._network.widths)
        return max(1, min(by_memory, MULTIPLICATIONS_A_CHUNK // self._weights) // members)

    def _seconds_to_score(self) -> float:
        """What stopping now would still take. A forward pass is under half a training step."""
        last, holdout = self._rotations[-1], self._problem.splits.holdout
        train = min(len(last.train), MOST_SCORED_TRAINING_ROWS)
        rows = len(self._rotations) * (
            train + 2 * len(last.validation) + len(last.test) + len(holdout)
        )
        return 0.4 * rows * self._seconds_trained / max(1, self._rows_trained)

    def _allowance(self) -> float:
        """The seconds that training as a whole may take."""
        return max(1e-6, self._deadline - self._seconds_to_score() - self._began)

    def _check_loss(self, loss: float, limit: float) -> None:
        if not loss < limit:
            raise Diverged(
                f"Training diverged: the loss reached {loss:.3g} with "
                f"learning_rate={self._config.learning_rate:g}. Lower the learning rate."
            )


def _padded(parts: Sequence[Rows], length: int | None = None) -> Rows:
    """(members, length), each part repeated as far as it takes."""
    length = max(map(len, parts)) if length is None else length
    return np.stack([part if len(part) == length else np.resize(part, length) for part in parts])
