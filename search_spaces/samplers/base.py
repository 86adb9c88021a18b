"""Grid and random search, and what every algorithm shares: no configuration is proposed twice."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..distributions import Config, Distribution, Value
from ..space import Space

DRAWS_BEFORE_LISTING = 200
# Gives a configuration to try first, knowing those that have ended so far, best first.
InitialConfig = Callable[[list[Config]], Config]
# A configuration of an earlier job and its losses, which are None if it failed.
EarlierTrial = tuple[Config, Sequence[float] | None]


class Observation(NamedTuple):
    config: Config
    losses: tuple[float, ...]  # NaN where there is none; all NaN if the trial failed
    stopped_early: bool

    @classmethod
    def of(
        cls, config: Config, losses: Sequence[float] | None, n_objectives: int, stopped_early: bool
    ) -> "Observation":
        if losses is not None and len(losses) != n_objectives:
            raise ValueError(f"Expected {n_objectives} losses, one for each objective: {losses}.")
        if losses is None or not (stopped_early or all(map(math.isfinite, losses))):
            return cls(config, (math.nan,) * n_objectives, False)
        finite = tuple(float(loss) if math.isfinite(loss) else math.nan for loss in losses)
        return cls(config, finite, stopped_early)


class Sampler(ABC):
    """Not thread-safe. Given the same seed and the same calls, it proposes the same.

    `claim` and `tell` only take notes, so replaying a long history is cheap.
    """

    def __init__(
        self,
        space: Space,
        seed: int,
        first: Iterable[InitialConfig] = (),
        n_objectives: int = 1,
        warm_start: Iterable[EarlierTrial] = (),
        n_trials: int | None = None,
    ) -> None:
        self._space, self._n_objectives, self._n_trials = space, n_objectives, n_trials
        self._random = np.random.default_rng(seed)
        self._first = (initial(self._ranked()) for initial in first)
        # Like a stopped trial, an earlier one may lack some of the objectives.
        self._earlier = [
            Observation.of(config, losses, n_objectives, stopped_early=True)
            for config, losses in warm_start
        ]
        self._observations: list[Observation] = []
        self._running: dict[Hashable, Config] = {}
        self._taken: set[Hashable] = set()
        self._listing = space.grid()

    def ask(self) -> Config | None:
        """A configuration that is new, or None once the space is used up."""
        for config in self._candidates():
            if (key := self._space.key(config)) not in self._taken:
                self._taken.add(key)
                self._running[key] = dict(config)
                return config
        return None

    def claim(self, config: Config) -> None:
        """Mark a configuration as taken and running; it is how earlier trials are replayed."""
        key = self._space.key(config)
        self._taken.add(key)
        self._running[key] = dict(config)

    def tell(
        self, config: Config, losses: Sequence[float] | None, stopped_early: bool = False
    ) -> None:
        """Learn a trial's losses, one for each objective, or None if it failed.

        The losses of a trial that was stopped early come from partial training, and are NaN for the
        objectives that it never reported.
        """
        observation = Observation.of(dict(config), losses, self._n_objectives, stopped_early)
        self._observations.append(observation)
        key = self._space.key(config)
        self._taken.add(key)
        self._running.pop(key, None)

    def _candidates(self) -> Iterator[Config]:
        # Not `yield from`, which would close these generators when `ask` returns.
        for source in (self._first, self._proposals(), self._listing):
            for config in source:  # noqa: UP028
                yield config
        if self._space.continuous:
            # The listing leaves out such branches, and random draws may miss a rare one.
            yield from self._space.grid(self._draw)

    def _draw(self, name: str, distribution: Distribution) -> Value:
        return distribution.at(self._random.random())

    def _ranked(self) -> list[Config]:
        scored = (each for each in self._observations if not math.isnan(each.losses[0]))
        return [each.config for each in sorted(scored, key=lambda each: each.losses[0])]

    @abstractmethod
    def _proposals(self) -> Iterator[Config]:
        """A few candidates. If all are taken, the space's own listing supplies the next."""


class GridSampler(Sampler):
    def _proposals(self) -> Iterator[Config]:
        return iter(())


class RandomSampler(Sampler):
    def _proposals(self) -> Iterator[Config]:
        # A replayed search draws its earlier trials again before it reaches new ones.
        for _ in range(DRAWS_BEFORE_LISTING + len(self._taken)):
            yield self._space.build(self._draw)
