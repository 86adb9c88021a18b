"""Training one configuration: all its members in step, each kept at its best validation epoch."""

import math
from collections.abc import Iterator

from ..config import TrainConfig
from ..data.npz import Arrays
from ..data.types import Rows
from ..evaluation.trial_result import TrialResult
from ..learners.base import Epoch
from ..models.parameters import StackedParameters
from ..pruning.resize import Growth, Pruning, Resizer
from . import checkpoint as checkpoints
from .best_weights import BestWeights
from .data_cache import ProblemCache
from .evaluate import score_fold_models
from .forward import ForwardRunner, padded
from .init import drawn_weights, earlier_weights
from .loop import Diverged, TrainLoop
from .refit import refit_config, starts_afresh
from .row_sampler import RowSampler
from .time_budget import TrialTimeBudget

__all__ = ["Diverged", "Epoch", "Trainer"]

# The speed of scoring is first measured on a few chunks, and the metrics then add a little.
TIMED_CHUNKS, SCORING_MARGIN = 8, 1.15


class Trainer:
    """Iterate over `run()` to train; call `outcome()` or `checkpoint()` after any of its items.

    The schedule runs out by `deadline`, a `time.time()`, even if the epochs do not. Given
    `refit_from`, a result's artifacts, this is its refit. Given `checkpoint`, it resumes.
    """

    def __init__(
        self,
        cache: ProblemCache,
        config: TrainConfig,
        deadline: float = math.inf,
        refit_from: Arrays | None = None,
        checkpoint: bytes | None = None,
    ) -> None:
        splits, is_refit = cache.problem.splits, refit_from is not None
        self._config = config if refit_from is None else refit_config(splits, config, refit_from)
        if is_refit and starts_afresh(splits, config):
            cache, refit_from = cache.for_refit(), None
        self._cache, self._purpose = cache, f"{self._config} {is_refit}"
        saved = checkpoints.load(checkpoint, cache, self._purpose) if checkpoint else None
        if saved:
            vars(self).update(saved)
        else:
            self._begin(refit_from, is_refit)
        self._deadline, self.is_resumed = deadline, bool(saved)
        if deadline < math.inf and not self._runner.seconds_a_row:
            self._time_scoring()
        self._budget.resume(deadline)

    @property
    def is_over(self) -> bool:
        return self.timed_out or (self._round.is_over and not self._resizers)

    @property
    def seconds_to_score(self) -> float:
        """What stopping now would still take."""
        return SCORING_MARGIN * self._sampler.scored_rows * self._runner.seconds_a_row

    def run(self) -> Iterator[Epoch | None]:
        """Yield each epoch as it ends, and None between the chunks of longer work.

        The last item is an epoch.
        """
        while not self.is_over:
            self._budget.reserve(self.seconds_to_score)
            if self._round.is_over:
                self._resize()
                yield self._epoch() if self.timed_out else None
            elif self._round.advance(self._budget):
                self.epochs += 1
                if self._round.is_over:
                    self._end_round()
                yield self._epoch()
            else:
                yield None

    def result(self) -> TrialResult:
        return score_fold_models(
            self._cache.problem, self._config, self._runner, self._sampler, self._kept
        )

    def checkpoint(self) -> bytes:
        return checkpoints.save(vars(self), self._cache, self._purpose)

    def _begin(self, refit_from: Arrays | None, is_refit: bool) -> None:
        cache, config = self._cache, self._config
        self._sampler = sampler = RowSampler(cache, config, is_refit)
        self._runner = runner = ForwardRunner(cache, config, sampler.batch_rows)
        self.epochs, self.timed_out, self._budget = 0, False, TrialTimeBudget(math.inf)
        self._resizers: list[Resizer] = []  # those still to finish, in order
        weights = (
            self._first_weights() if refit_from is None else earlier_weights(runner, refit_from)
        )
        # What would be delivered now. A later round changes it only once it has been judged.
        self._kept = BestWeights(weights)
        self._begin_round(config, self._kept, sampler.models)
        if refit_from is not None:
            self._round.validate()

    def _first_weights(self) -> StackedParameters:
        config, runner = self._config, self._runner
        weights = drawn_weights(config, runner, self._sampler.streams)
        if config.growth:
            growth = Growth(config, runner, weights)
            self._resizers.append(growth)
            weights = growth.seedlings()
        if config.pruning != "none":
            self._resizers.append(Pruning(config, runner, self._sampler))
        return weights

    def _begin_round(self, config: TrainConfig, best_weights: BestWeights, models: Rows) -> None:
        self._round = TrainLoop(
            self._cache, config, self._runner, self._sampler, best_weights, models
        )

    def _end_round(self) -> None:
        self.timed_out, resizers, tried = (
            self._round.timed_out,
            self._resizers,
            self._round.best_weights,
        )
        if tried is not self._kept:
            resizers[0].judge(self._kept, tried)
        elif resizers:
            resizers[0].begin(self._kept)
        while resizers and not len(resizers[0].models):
            del resizers[0]
            if resizers:
                resizers[0].begin(self._kept)

    def _resize(self) -> None:
        resizer = self._resizers[0]
        weights = resizer.propose(self._kept)
        self.timed_out = self._budget.used() >= 1
        if weights and not self.timed_out:
            models = resizer.models
            self._begin_round(resizer.config, self._kept.reopened(models, weights), models)
            self._round.validate()  # retraining may only overfit
            self._budget = TrialTimeBudget(self._deadline)  # each round has a whole schedule

    def _epoch(self) -> Epoch:
        sign, now = self._cache.problem.metric.sign, self._round.best_weights
        leaders = self._kept.leaders(self._sampler.folds)
        score, loss = now.latest[leaders].mean(axis=0).tolist()
        best = float(self._kept.lowest[leaders, 0].mean())
        train_loss = float(now.train_loss[leaders].mean())
        return Epoch(self.epochs, train_loss, loss, sign * score, sign * best)

    def _time_scoring(self) -> None:
        models, runner = self._sampler.models, self._runner
        rows = padded(self._sampler.stopping)[:, : TIMED_CHUNKS * runner.chunk_rows(len(models))]
        runner.outputs(self._kept.weights, rows, models)
