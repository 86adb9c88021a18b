"""The tree-structured Parzen estimator (Bergstra et al., 2011), on hyperopt."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import hyperopt

from ..distributions import Choice, Config, Distribution, Value
from ..space import Space
from .base import InitialConfig, RandomSampler

RANDOM_TRIALS = 8
ATTEMPTS = 3
# hyperopt's cost grows with the history, so it sees the best trials and the latest ones.
BEST_REMEMBERED, LATEST_REMEMBERED = 30, 170
# hyperopt drops failed trials, and would then be drawn to their region as unexplored.
FAILED_LOSS = 1e300


class TpeSampler(RandomSampler):
    def __init__(self, space: Space, seed: int, first: Iterable[InitialConfig] = ()) -> None:
        super().__init__(space, seed, first)
        self._searched = space.searched
        priors = {
            name: hyperopt.hp.randint(name, len(distribution.options))
            if isinstance(distribution, Choice)
            else hyperopt.hp.uniform(name, 0, 1)
            for name, distribution in self._searched.items()
        }
        self._domain = hyperopt.Domain(None, priors) if priors else None
        self._history: list[dict[str, Any]] = []
        self._told = 0

    def tell(
        self, config: Config, losses: Sequence[float] | None, stopped_early: bool = False
    ) -> None:
        super().tell(config, losses)
        if self._domain is None:
            return
        values = {name: self._observed(name, config) for name in self._searched}
        misc = {
            "tid": self._told,
            "cmd": self._domain.cmd,
            "idxs": {name: [self._told] * len(seen) for name, seen in values.items()},
            "vals": values,
        }
        loss = losses[0] if losses and math.isfinite(losses[0]) else FAILED_LOSS
        result = {"status": hyperopt.STATUS_OK, "loss": loss}
        (document,) = hyperopt.Trials().new_trial_docs([self._told], [None], [result], [misc])
        self._history.append(document | {"state": hyperopt.JOB_STATE_DONE})
        self._told += 1
        if len(self._history) > BEST_REMEMBERED + LATEST_REMEMBERED:
            older = self._history[:-LATEST_REMEMBERED]
            self._history.remove(max(older, key=lambda trial: trial["result"]["loss"]))

    def _observed(self, name: str, config: Config) -> list[float]:
        """Empty where the setting was not drawn, which is how hyperopt marks another branch."""
        distribution = self._searched[name]
        is_drawn = self._space.distribution(name, config) is distribution
        position = distribution.position(config[name]) if is_drawn else None
        if position is None:
            return []
        if isinstance(distribution, Choice):
            return [distribution.options.index(config[name])]
        return [position]

    def _proposals(self) -> Iterator[Config]:
        if self._told >= RANDOM_TRIALS:
            trials = hyperopt.trials_from_docs(self._history, validate=False)
            for _ in range(ATTEMPTS):
                yield self._suggest(trials)
        yield from super()._proposals()

    def _suggest(self, trials: Any) -> Config:
        seed = int(self._random.integers(2**31))
        (document,) = hyperopt.tpe.suggest(
            [self._told], self._domain, trials, seed, n_startup_jobs=0, verbose=False
        )

        def pick(name: str, distribution: Distribution) -> Value:
            if distribution is not self._searched.get(name):
                return distribution.at(0)
            (drawn,) = document["misc"]["vals"][name]
            if isinstance(distribution, Choice):
                return distribution.options[int(drawn)]
            return distribution.at(float(drawn))

        return self._space.build(pick)
