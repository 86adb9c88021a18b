"""Training one configuration: its fold models take turns, and each keeps its best step."""

import io
import logging
import time
from collections.abc import Callable, Iterator

import numpy as np

from ...data.npz import Arrays, section
from ...evaluation.problem import Problem
from ...evaluation.trial_result import FoldScores, Predictions, TrialResult, score_folds
from ...hyperparameter import Config
from ...training.refit import UP_TO_DATE
from ..base import Epoch, StartFit
from .fold_data import FoldData, fold_data
from .fold_model import FoldModelFactory, Schedule
from .fold_run import FoldRun

# Raise this when the saved state changes, or the features that it was trained on.
CHECKPOINT_FORMAT = 1
# Validating costs as much as a small tree, so it comes after a growing number of steps.
VALIDATION_GROWTH, MAX_STEPS_PER_VALIDATION = 0.1, 10
SECONDS_PER_SCORED_VALUE = 1e-7

logger = logging.getLogger(__name__)


def iterative_fits(
    problem: Problem,
    factory: FoldModelFactory,
    defaults: Config,
    schedule_of: Callable[[Config], Schedule],
) -> StartFit:
    search_folds = fold_data(problem, is_refit=False)

    def start(
        config: Config, deadline: float, refit_from: Arrays | None, checkpoint: bytes | None
    ) -> IterativeFit:
        config = defaults | config
        folds = search_folds if refit_from is None else fold_data(problem, is_refit=True)
        return IterativeFit(
            problem, factory, config, schedule_of(config), folds, deadline, refit_from, checkpoint
        )

    return start


class IterativeFit:
    """An epoch's number counts the steps so far.

    A refit starts from scratch. In a random or grouped split each fold model still stops early on
    its validation rows, and replaces the trial's own only if it scores better there. In a split by
    time, one model trains on all rows for as many steps as the trial's fold models needed.
    """

    def __init__(
        self,
        problem: Problem,
        factory: FoldModelFactory,
        config: Config,
        schedule: Schedule,
        folds: tuple[FoldData, ...],
        deadline: float,
        refit_from: Arrays | None,
        checkpoint: bytes | None,
    ) -> None:
        self._problem, self._factory, self._deadline = problem, factory, deadline
        data = (len(problem.inputs), len(folds), problem.seed, problem.metric, refit_from is None)
        self._fingerprint = repr((CHECKPOINT_FORMAT, sorted(config.items()), data))
        self._is_up_to_date = refit_from is not None and problem.splits.by_time
        if refit_from is not None and self._is_up_to_date:
            schedule = Schedule(int(np.ceil(refit_from["best_step"].mean())), patience=None)
            refit_from = None
        self._schedule = schedule
        self._features = (
            factory.fit_features(config, folds)
            if refit_from is None
            else section(refit_from, "features")
        )

        saved = _load_checkpoint(checkpoint, self._fingerprint) if checkpoint else {}
        states = [section(saved, f"model{fold.index}") for fold in folds]
        models = factory.fold_models(config, self._features, folds, states)
        self._runs = [FoldRun(problem, *pair) for pair in zip(folds, models, strict=True)]
        for index, run in enumerate(self._runs):
            run.load_state_dict(section(saved, f"run{index}"))
            if refit_from is not None:
                run.compete_with(refit_from["parameters"][index], refit_from["best_step"][index])
        self.timed_out = False

    @property
    def is_over(self) -> bool:
        return self.timed_out or all(run.is_over for run in self._runs)

    @property
    def seconds_to_score(self) -> float:
        values = sum(len(run.fold.scored) for run in self._runs) * self._problem.targets.outputs
        saving = sum(run.model.seconds_to_save for run in self._runs)
        return saving + values * SECONDS_PER_SCORED_VALUE

    def run(self) -> Iterator[Epoch | None]:
        """Yield each epoch as it ends, and None between its steps. The last item is an epoch."""
        # The first steps build the models. Nothing is yielded until all have been taken, so that a
        # trial makes progress however often it loses its slot, and has a model however late it is.
        for run in self._runs:
            if not run.is_over:
                run.step(self._deadline)
                run.validate(self._schedule)
        number = max(run.steps for run in self._runs)
        while True:
            end = self._deadline - self.seconds_to_score
            for run in self._runs:
                while run.steps < number and run.can_step and time.time() < end:
                    yield None
                    run.step(end)
                run.validate(self._schedule)
            self.timed_out = not self.is_over and time.time() >= end
            yield self._epoch()
            if self.is_over:
                return
            number = self._next_validation(number)

    def result(self) -> TrialResult:
        problem, splits, runs = self._problem, self._problem.splits, self._runs
        by_fold = runs * len(splits.folds) if self._is_up_to_date else runs
        pairs = list(zip(by_fold, splits.folds, strict=True))
        holdout = [run.predict(splits.holdout) for run in runs if run.fold.predicts_holdout]
        predictions = Predictions(
            validation=[run.predict(fold.validation) for run, fold in pairs],
            test=[run.predict(fold.test) for run, fold in pairs],
            holdout=np.mean(holdout, axis=0),
        )
        train = FoldScores.over([run.train_score() for run in by_fold])
        parameters = [run.parameters() for run in runs]
        artifacts = {
            **{f"features/{name}": array for name, array in self._features.items()},
            "parameters": np.stack(parameters),
            "best_step": np.array([run.delivered_step for run in runs]),
            "shift": np.stack([run.fold.shift for run in runs]),
            "scale": np.stack([run.fold.scale for run in runs]),
        }
        if self._is_up_to_date:
            artifacts[UP_TO_DATE] = np.ones(1, dtype=bool)
        total, remaining = np.max([self._factory.count_parameters(p) for p in parameters], axis=0)
        validation, test = score_folds(problem, predictions)
        return TrialResult(
            train, validation, test, predictions, artifacts, int(total), int(remaining)
        )

    def checkpoint(self) -> bytes:
        arrays: Arrays = {"fingerprint": np.array(self._fingerprint)}
        for index, run in enumerate(self._runs):
            for part, state in (("run", run.state_dict()), ("model", run.model.state_dict())):
                arrays |= {f"{part}{index}/{name}": array for name, array in state.items()}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        return buffer.getvalue()

    def _next_validation(self, step: int) -> int:
        stride = min(max(1, int(step * VALIDATION_GROWTH)), MAX_STEPS_PER_VALIDATION)
        ends = (*self._schedule.rungs, self._schedule.steps)
        return min([step + stride, *(end for end in ends if end > step)])

    def _epoch(self) -> Epoch:
        runs, sign = self._runs, self._problem.metric.sign
        score, loss, train_loss = np.mean([run.last_scores for run in runs], axis=0).tolist()
        best = float(np.mean([run.best_scores[0] for run in runs]))
        return Epoch(max(run.steps for run in runs), train_loss, loss, sign * score, sign * best)


def _load_checkpoint(checkpoint: bytes, fingerprint: str) -> Arrays:
    """Return the saved state, or log why it cannot be used and return an empty one."""
    try:
        with np.load(io.BytesIO(checkpoint), allow_pickle=False) as archive:
            saved = dict(archive)
        if saved["fingerprint"] != fingerprint:
            raise ValueError("it was saved in another format, or for other data or hyperparameters")
        return saved
    except Exception as error:  # a damaged file can raise almost anything
        logger.warning("Discarded a checkpoint, so training starts again: %s", error)
        return {}
