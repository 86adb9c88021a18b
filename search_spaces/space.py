"""A set of configurations."""

import graphlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from foldwise.trainers.hyperparameter import Hyperparameter

from .distributions import Choice, Config, Distribution, Range, SpaceError, Value

MAX_GRID_POINTS = 100_000


@dataclass(frozen=True)
class Entry:
    distribution: Distribution
    # Unless each of these hyperparameters has one of its values, this one stays at its default.
    when: Mapping[str, tuple[Value, ...]]

    def to_json(self) -> Any:
        plain = self.distribution.to_json()
        if not self.when:
            return plain
        named = plain if isinstance(self.distribution, Range) else {"choice": plain}
        return named | {"when": {name: list(values) for name, values in self.when.items()}}


class Space:
    """A configuration leaves out what has no effect, so that equivalent ones compare equal."""

    def __init__(
        self, entries: dict[str, Entry], hyperparameters: Mapping[str, Hyperparameter]
    ) -> None:
        """A hyperparameter with no entry stands at its default, and is in no configuration."""
        self.entries, self.hyperparameters = entries, hyperparameters
        self._tests: dict[str, dict[str, Callable[[Value], bool]]] = {}
        self._never_used: set[str] = set()
        for name in entries:
            condition = hyperparameters[name].condition
            tests = condition.tests if condition else {}
            self._tests[name] = {other: tests[other] for other in tests if other in entries}
            if not all(
                tests[other](hyperparameters[other].default) for other in tests.keys() - entries
            ):
                self._never_used.add(name)
        self._order = self._dependency_order()

    def to_json(self) -> dict[str, Any]:
        return {name: entry.to_json() for name, entry in self.entries.items()}

    @property
    def searched(self) -> dict[str, Distribution]:
        each = {name: entry.distribution for name, entry in self.entries.items()}
        return {name: d for name, d in each.items() if d.values is None or len(d.values) > 1}

    def build(self, pick: Callable[[str, Distribution], Value]) -> Config:
        config: Config = {}
        for name in self._order:
            if (distribution := self.distribution(name, config)) is not None:
                config[name] = pick(name, distribution)
        return config

    def distribution(self, name: str, config: Config) -> Distribution | None:
        """What `name` is drawn from, given the hyperparameters that it depends on."""
        entry = self.entries[name]
        tests = self._tests[name].items()
        if name in self._never_used or not all(
            o in config and test(config[o]) for o, test in tests
        ):
            return None
        if all(config.get(other, ...) in values for other, values in entry.when.items()):
            return entry.distribution
        return Choice((self.hyperparameters[name].default,))

    def is_ever_used(self, name: str) -> bool:
        return name not in self._never_used and all(
            self.is_ever_used(other) and any(map(test, self.extremes(other)))
            for other, test in self._tests[name].items()
        )

    def extremes(self, name: str) -> list[Value]:
        """The values that a hyperparameter may take; of a range, only its ends."""
        if name not in self.entries:
            return [self.hyperparameters[name].default]
        entry = self.entries[name]
        distribution = entry.distribution
        values = (
            distribution.options
            if isinstance(distribution, Choice)
            else (distribution.low, distribution.high)
        )
        return [*values, *[self.hyperparameters[name].default] * bool(entry.when)]

    @property
    def continuous(self) -> list[str]:
        return [
            name
            for name, d in self.searched.items()
            if d.values is None and self.is_ever_used(name)
        ]

    def grid(self) -> Iterator[Config]:
        """Every configuration, but for the branches that hold a continuous range."""
        return self._extend({}, 0)

    def _extend(self, config: Config, depth: int) -> Iterator[Config]:
        for position, name in enumerate(self._order[depth:], depth):
            if (distribution := self.distribution(name, config)) is None:
                continue
            values = distribution.values or ()
            if len(values) != 1:
                for value in values:
                    yield from self._extend(config | {name: value}, position + 1)
                return
            config[name] = values[0]
        yield config

    def size(self) -> int | None:
        """The number of configurations, or None if they are more than a grid may have."""
        if self.continuous:
            return None
        count = sum(1 for _ in zip(self.grid(), range(MAX_GRID_POINTS + 1), strict=False))
        return count if count <= MAX_GRID_POINTS else None

    def _dependency_order(self) -> list[str]:
        graph = {name: [*entry.when, *self._tests[name]] for name, entry in self.entries.items()}
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(error.args[1])
            raise SpaceError(
                f"space has conditions that wait for each other ({circle}). Remove one `when`."
            ) from None
