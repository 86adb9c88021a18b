"""What the samplers that learn from results share: an initial design, then a model's proposals."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from ..distributions import Config
from .base import RandomSampler
from .candidates import latin_hypercube
from .encoding import Encoding
from .history import History
from .warm_start import EarlierJob

MIN_INITIAL_TRIALS, MAX_INITIAL_TRIALS, MIN_RESULTS = 5, 10, 3
MAX_MODELLED, MAX_MODELLED_RUNNING = 200, 64


class ModelBasedSampler(RandomSampler):
    _history: History | None = None

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self._space)

    @cached_property
    def _earlier_job(self) -> EarlierJob | None:
        return EarlierJob.of(self._earlier, self._encoding, self._n_objectives)

    @cached_property
    def _initial_design(self) -> np.ndarray:
        if self._earlier_job:
            # One point shows what the earlier job found, and the others whether it applies here.
            others = latin_hypercube(MIN_RESULTS - 1, self._encoding, self._random)
            return np.r_[self._earlier_job.best_point(self._random), others]
        # A few points show every value of a short list. Ranges and long lists need more.
        long_axes = int((self._encoding.sizes > 7).sum())
        count = min(MIN_INITIAL_TRIALS + long_axes, MAX_INITIAL_TRIALS)
        if self._n_trials:
            count = min(count, max(MIN_RESULTS, self._n_trials // 3))
        return latin_hypercube(count, self._encoding, self._random)

    def _proposals(self) -> Iterator[Config]:
        if self._encoding.names:
            yield from map(self._encoding.decode, self._points())
        yield from super()._proposals()

    def _points(self) -> Iterator[np.ndarray]:
        if len(self._taken) < len(self._initial_design):
            yield from self._initial_design
        history = self._updated_history()
        if (~history.failed).sum() >= MIN_RESULTS:
            running = list(self._running.values())[-MAX_MODELLED_RUNNING:]
            yield from self._suggest(history, self._encoding.snap(self._encoding.encode(running)))

    def _updated_history(self) -> History:
        known = 0 if self._history is None else len(self._history.points)
        new = History.of(self._observations[known:], self._encoding, self._n_objectives)
        self._history = new if self._history is None else self._history.joined(new)
        return self._history

    @abstractmethod
    def _suggest(self, history: History, running: np.ndarray) -> Iterable[np.ndarray]:
        """Points to try, best first, given the trials that have ended and those still running."""
