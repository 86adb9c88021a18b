"""Bayesian optimisation with a Gaussian process for each objective."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from ..pareto import pareto_front
from .acquisition import ExpectedHypervolumeImprovement
from .candidates import Novelty, best_candidates
from .history import History
from .model_based import MAX_MODELLED, MIN_RESULTS, ModelBasedSampler
from .surrogate import Surrogate
from .warping import warp

LOCAL_SEARCH_STARTS = 5
# Which of an earlier job's good trials was the very best seldom carries over, so its losses are
# warped less than this job's.
WARP_QUANTILE, EARLIER_WARP_QUANTILE = 0.25, 0.4
# A model that builds on the earlier job's is used until one that ignores it fits this much better.
WARM_LOG_ODDS = 2.0
# On matrices this small, BLAS threads wait for each other longer than they work, the more so beside
# running trials. Their number is the whole process's, so one sampler at a time may change it.
_THREAD_POOLS, _THREAD_POOLS_LOCK = ThreadpoolController(), threading.Lock()


class GpSampler(ModelBasedSampler):
    def _suggest(self, history: History, running: np.ndarray) -> np.ndarray:
        novelty = Novelty(np.r_[history.points, running])
        history = history.demoted().thinned(MAX_MODELLED, self._random)
        with _THREAD_POOLS_LOCK, _THREAD_POOLS.limit(limits=1, user_api="blas"):
            models, tried, reached = self._fit_objectives(history, running)
            if not models:
                return running[:0]
            improvement = ExpectedHypervolumeImprovement(np.column_stack(reached))
            chance_of_success = self._fit_failures(history)

            def score(points: np.ndarray) -> np.ndarray:
                means, stds = np.stack([model.predict(points) for model in models], axis=1)
                return improvement(means, stds) * chance_of_success(points)

            best = np.argsort(reached[0])[:LOCAL_SEARCH_STARTS]
            starts = tried[np.union1d(best, pareto_front(np.column_stack(reached)))]
            return best_candidates(score, starts, novelty, self._encoding, self._random)

    def _fit_objectives(
        self, history: History, running: np.ndarray
    ) -> tuple[list[Surrogate], np.ndarray, list[np.ndarray]]:
        """A model for each objective that enough trials have reported.

        Also returns the points that have not failed, and for each model the warped losses
        there that a new trial should improve on.
        """
        scored = history.take(~history.failed)
        tried, explored = (
            np.r_[scored.points, running],
            np.r_[history.points[history.failed], running],
        )
        # Trying to beat the observed losses, lucky ones included, explores; trying to beat their
        # predictions refines what is known to be good. Each wins on some problems, so take turns.
        trust = self._random.integers(2)
        models, reached = [], []
        for rivals, losses in zip(self._models, scored.losses.T, strict=True):
            rows = np.flatnonzero(~np.isnan(losses))
            if len(rows) >= MIN_RESULTS:
                targets = warp(losses[rows], WARP_QUANTILE)
                for model in rivals:
                    model.fit(scored.points[rows], targets, scored.is_rough[rows], explored)
                model = max(rivals, key=lambda each: each.evidence + WARM_LOG_ODDS * each.is_warm)
                models.append(model)
                reached.append(model.mean(tried))
                reached[-1][rows] += trust * (targets - reached[-1][rows])
        return models, tried, reached

    def _fit_failures(self, history: History) -> Callable[[np.ndarray], np.ndarray | float]:
        """The chance that a point does not fail. Random failures are fitted as noise."""
        if not history.failed.any():
            return lambda points: 1.0
        labels, is_rough = np.where(history.failed, 1.0, -1.0), np.zeros_like(history.failed)
        self._failure_model.fit(history.points, labels, is_rough, history.points[:0])

        def chance_of_success(points: np.ndarray) -> np.ndarray:
            mean, std = self._failure_model.predict(points)
            return ndtr(-mean / std)

        return chance_of_success

    @cached_property
    def _models(self) -> list[list[Surrogate]]:
        """For each objective, one model of this job alone and perhaps one on the earlier job's."""
        models = [[Surrogate(self._encoding)] for _ in range(self._n_objectives)]
        for objective, rivals in enumerate(models):
            if earlier := self._earlier_model(objective):
                rivals.append(Surrogate(self._encoding, earlier))
        return models

    @cached_property
    def _failure_model(self) -> Surrogate:
        return Surrogate(self._encoding)

    def _earlier_model(self, objective: int) -> Surrogate | None:
        if (job := self._earlier_job) is None:
            return None
        known = job.history.take(~np.isnan(job.history.losses[:, objective]))
        points, losses, is_rough = known.thinned(MAX_MODELLED, self._random)
        if len(points) < MIN_RESULTS:
            return None
        model = Surrogate(self._encoding, is_relevant=job.is_shared)
        model.fit(points, warp(losses[:, objective], EARLIER_WARP_QUANTILE), is_rough, points[:0])
        return model
