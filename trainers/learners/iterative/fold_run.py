"""One fold model's training: its scores, its best step, and when it stops."""

from typing import NamedTuple

import numpy as np

from ...data.npz import Arrays
from ...data.types import Floats, Rows
from ...evaluation.metrics import Metric
from ...evaluation.problem import Problem
from .fold_data import FoldData
from .fold_model import FoldModel, Parameters, Schedule

_LOG_LOSS = Metric("log_loss")


class _Earlier(NamedTuple):
    """The fold model that a refit has to beat."""

    parameters: Parameters
    step: int
    outputs: Floats
    scores: list[float]


class FoldRun:
    """Scores are the metric, signed so that lower is better, then the loss, which breaks ties."""

    _CHECKPOINTED = (
        *("steps", "is_over", "last_scores", "best_scores"),
        *("_validated_step", "_best_step", "_improved_step", "_lowest_loss"),
    )

    def __init__(self, problem: Problem, fold: FoldData, model: FoldModel) -> None:
        self._problem, self.fold, self.model = problem, fold, model
        self.steps, self.is_over = 0, False
        self.last_scores = [np.inf] * 3  # the third is the loss on training rows
        self.best_scores = [np.inf] * 2
        self._validated_step = self._best_step = self._improved_step = 0
        self._lowest_loss = np.inf
        self._best_outputs: Floats = np.zeros(0)
        self._earlier: _Earlier | None = None

    @property
    def can_step(self) -> bool:
        return not (self.is_over or self.model.has_converged)

    def step(self, deadline: float) -> None:
        self.model.step(deadline)
        self.steps += 1

    def validate(self, schedule: Schedule) -> None:
        if self._validated_step == self.steps:
            return
        outputs, self._validated_step = self.model.outputs(), self.steps
        scores = self._scores(outputs)
        self.last_scores = [*scores, self._loss(outputs, self.fold.train_sample)]
        if scores < self.best_scores or not self._best_step:
            self.best_scores, self._best_outputs = scores, outputs.copy()
            self._best_step = self._improved_step = self.steps
            self.model.mark_best()
        # A metric such as accuracy can stand still for long while the model is getting better.
        if scores[1] < self._lowest_loss:
            self._lowest_loss, self._improved_step = scores[1], self.steps
        is_stale = self.steps - self._improved_step >= (schedule.patience or np.inf)
        self.is_over = is_stale or self.steps >= schedule.steps or self.model.has_converged

    def compete_with(self, parameters: Parameters, step: int) -> None:
        outputs = self.model.outputs_of(parameters)
        self._earlier = _Earlier(parameters, step, outputs, self._scores(outputs))

    def predict(self, rows: Rows) -> Floats:
        earlier = self._unbeaten()
        return self.fold.predictions(earlier.outputs if earlier else self._best_outputs, rows)

    def train_score(self) -> float:
        rows, problem = self.fold.train_sample, self._problem
        return problem.metric.score(problem.targets.values[rows], self.predict(rows))

    def parameters(self) -> Parameters:
        earlier = self._unbeaten()
        return earlier.parameters if earlier else self.model.best_parameters()

    @property
    def delivered_step(self) -> int:
        earlier = self._unbeaten()
        return earlier.step if earlier else self._best_step

    def state_dict(self) -> Arrays:
        state = {name: np.array(getattr(self, name)) for name in self._CHECKPOINTED}
        return state | {"best_outputs": self._best_outputs}

    def load_state_dict(self, state: Arrays) -> None:
        if state:
            vars(self).update({name: state[name].tolist() for name in self._CHECKPOINTED})
            self._best_outputs = state["best_outputs"]

    def _unbeaten(self) -> _Earlier | None:
        earlier = self._earlier
        return earlier if earlier and earlier.scores <= self.best_scores else None

    def _scores(self, outputs: Floats) -> list[float]:
        rows, metric = self.fold.stopping, self._problem.metric
        truth, predicted = self._problem.targets.values[rows], self.fold.predictions(outputs, rows)
        return [metric.sign * metric.score(truth, predicted), self._loss(outputs, rows)]

    def _loss(self, outputs: Floats, rows: Rows) -> float:
        """As for the networks: log loss, or the squared error of standardised targets."""
        targets = self._problem.targets
        truth, predicted = targets.values[rows], self.fold.predictions(outputs, rows)
        if targets.task != "regression":
            return _LOG_LOSS.score(truth, predicted)
        return float(np.square((truth - predicted) / self.fold.scale).mean())
