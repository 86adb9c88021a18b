"""Grid and random search, and what every algorithm shares: no configuration is proposed twice."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..distributions import Config, Value
from ..space import Space

DRAWS_BEFORE_LISTING = 200
# Gives a configuration to try first, knowing those that have ended so far, best first.
InitialConfig = Callable[[list[Config]], Config]


class Sampler(ABC):
    """Not thread-safe. Given the same seed and the same calls, it proposes the same."""

    def __init__(self, space: Space, seed: int, first: Iterable[InitialConfig] = ()) -> None:
        self._space = space
        self._random = np.random.default_rng(seed)
        self._losses: list[tuple[Config, float]] = []
        self._first = (initial(self._ranked()) for initial in first)
        self._taken: set[frozenset[tuple[str, Value]]] = set()
        self._listing = space.grid()

    def ask(self) -> Config | None:
        """A configuration that is new, or None once the space is used up."""
        for source in (self._first, self._proposals(), self._listing):
            for config in source:
                if frozenset(config.items()) not in self._taken:
                    self.claim(config)
                    return config
        return None

    def claim(self, config: Config) -> None:
        """Never propose this configuration; it is how earlier trials are replayed."""
        self._taken.add(frozenset(config.items()))

    def tell(
        self, config: Config, losses: Sequence[float] | None, stopped_early: bool = False
    ) -> None:
        """Learn a trial's loss for each objective, or None if it failed."""
        if losses is not None:
            self._losses.append((config, losses[0]))

    def _ranked(self) -> list[Config]:
        return [config for config, _ in sorted(self._losses, key=lambda told: told[1])]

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
            yield self._space.build(lambda _, distribution: distribution.at(self._random.random()))
