"""Training one configuration: all its fold models at once, each kept at its best epoch."""

import math
from collections.abc import Iterator

from ..config import TrainConfig
from ..data.npz import Arrays
from ..evaluation.trial_result import TrialResult
from ..learners.base import Epoch
from ..models.stateful import StateDict, Stateful
from ..pruning.resize import Growth, Pruning, Resizer
from .best_weights import BestWeights
from .checkpoint import load_checkpoint, save_checkpoint
from .data_cache import ProblemCache
from .evaluate import evaluate
from .forward import ForwardRunner, padded
from .init import init_weights, load_weights
from .loop import TrainLoop
from .refit import refit_config, refits_from_scratch
from .row_sampler import RowSampler
from .time_budget import TrialTimeBudget

# Scoring is first timed on a few chunks. The margin is for computing the metrics.
TIMED_CHUNKS, SCORING_MARGIN = 8, 1.15


class Trainer(Stateful):
    """Iterate over `run()` to train; call `result()` or `checkpoint()` after any of its items.

    The schedule ends by `deadline`, a `time.time()`, even if epochs remain. Given `refit_from`, a
    result's artifacts, this refits that trial (see `refit`). Given a `checkpoint` saved with the
    same arguments, it resumes exactly. Any other is logged, and leaves `is_resumed` false.
    """

    checkpointed = (
        *("epochs", "timed_out", "_budget", "_sampler", "_runner"),
        *("_best", "_loop", "_resizers", "_is_retraining"),
    )

    def __init__(
        self,
        cache: ProblemCache,
        config: TrainConfig,
        deadline: float = math.inf,
        refit_from: Arrays | None = None,
        checkpoint: bytes | None = None,
    ) -> None:
        problem, is_refit = cache.problem, refit_from is not None
        if refit_from is not None:
            config = refit_config(problem.splits, config, refit_from)
            if refits_from_scratch(problem.splits, config):
                cache, refit_from = cache.for_refit(), None
        self._sampler = sampler = RowSampler(problem, config, is_refit)
        self._runner = runner = ForwardRunner(cache, config, sampler.batch_rows)
        self._resizers: list[Resizer] = []  # those still to finish, in order
        if refit_from is not None:
            params = load_weights(runner, refit_from)
        else:
            params = init_weights(runner, sampler.rngs)
            if config.growth:
                self._resizers.append(growth := Growth(runner, params))
                params = growth.initial_weights()
            if config.pruning != "none":
                self._resizers.append(Pruning(runner, sampler))
        # What `result` uses. Retraining works on a copy, until a resizer accepts it.
        self._best, self._is_retraining = BestWeights(params), False
        self._loop = TrainLoop(runner, sampler, self._best, sampler.models, config.epochs)
        self.epochs, self.timed_out = 0, False
        self._deadline, self._budget = deadline, TrialTimeBudget(math.inf)

        data = (len(problem.inputs), sampler.folds, problem.seed, problem.metric, problem.precision)
        self._fingerprint = repr((config, is_refit, data))
        state = load_checkpoint(checkpoint, self._fingerprint, cache.device) if checkpoint else None
        self.is_resumed = state is not None
        if state is not None:
            self.load_state_dict(state)
        elif refit_from is not None:
            self._loop.validate()  # the refit has to beat the weights that it starts from
        if deadline < math.inf and not runner.seconds_per_row:
            self._time_scoring()
        self._budget.resume(deadline)

    @property
    def is_over(self) -> bool:
        return self.timed_out or (self._loop.is_over and not self._resizers)

    @property
    def seconds_to_score(self) -> float:
        """About how long a last validation and `result` would take."""
        return SCORING_MARGIN * self._sampler.rows_to_score * self._runner.seconds_per_row

    def run(self) -> Iterator[Epoch | None]:
        """Yield each epoch as it ends, and None between its chunks. The last item is an epoch."""
        while not self.is_over:
            self._budget.reserve(self.seconds_to_score)
            if self._loop.is_over:
                self._resize()
                yield self._epoch() if self.timed_out else None
            elif self._loop.advance(self._budget):
                self.epochs += 1
                if self._loop.is_over:
                    self._end_loop()
                yield self._epoch()
            else:
                yield None

    def result(self) -> TrialResult:
        return evaluate(self._runner, self._sampler, self._best)

    def checkpoint(self) -> bytes:
        return save_checkpoint(self.state_dict(), self._fingerprint)

    def load_state_dict(self, state: StateDict) -> None:
        finished = len(self._resizers) - len(state["resizers"])
        del self._resizers[:finished]
        if state["is_retraining"]:
            self._loop.best = BestWeights(self._best.weights.zeros())
        super().load_state_dict(state)

    def _end_loop(self) -> None:
        self.timed_out, resizers = self._loop.timed_out, self._resizers
        if self._is_retraining:
            resizers[0].accept(self._best, self._loop.best)
        elif resizers:
            resizers[0].begin(self._best)
        while resizers and not len(resizers[0].models):
            del resizers[0]
            if resizers:
                resizers[0].begin(self._best)

    def _resize(self) -> None:
        resizer = self._resizers[0]
        params = resizer.propose(self._best)
        self.timed_out = self._budget.fraction_used() >= 1
        if params and not self.timed_out:
            models, self._is_retraining = resizer.models, True
            resized = self._best.with_reset(models, params)
            self._loop = TrainLoop(self._runner, self._sampler, resized, models, resizer.epochs)
            self._loop.validate()  # retraining may only overfit, so these weights compete too
            self._budget = TrialTimeBudget(self._deadline)  # each loop has a whole schedule

    def _epoch(self) -> Epoch:
        sign, current = self._runner.problem.metric.sign, self._loop.best
        models = self._best.best_restarts(self._sampler.folds)
        score, loss = current.last_scores[models].mean(axis=0).tolist()
        best = float(self._best.scores[models, 0].mean())
        train_loss = float(current.train_loss[models].mean())
        return Epoch(self.epochs, train_loss, loss, sign * score, sign * best)

    def _time_scoring(self) -> None:
        models, runner = self._sampler.models, self._runner
        rows = padded(self._sampler.validation)[:, : TIMED_CHUNKS * runner.chunk_rows(len(models))]
        runner.outputs(self._best.weights, rows, models)
