"""A set of configurations."""

import graphlib
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from foldwise.trainers.hyperparameter import Hyperparameter

from .distributions import Choice, Config, Distribution, Range, SpaceError, Value

MAX_GRID_POINTS = 100_000

Picker = Callable[[str, Distribution], Value]


@dataclass(frozen=True)
class Entry:
    distribution: Distribution
    # Unless each of these hyperparameters has one of its values, this one stays at its default,
    # or is absent if it has none.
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
        """A hyperparameter with no entry stands at its default, and is in no configuration.

        A space for the user's own code declares none: its entries have no defaults.
        """
        self.entries, self.hyperparameters = entries, hyperparameters
        self._tests: dict[str, dict[str, Callable[[Value], bool]]] = {}
        self._never_used: set[str] = set()
        for name in entries:
            condition = hyperparameters[name].condition if name in hyperparameters else None
            tests = condition.tests if condition else {}
            self._tests[name] = {other: tests[other] for other in tests if other in entries}
            if not all(
                tests[other](hyperparameters[other].default) for other in tests.keys() - entries
            ):
                self._never_used.add(name)
        self._when = {
            name: {
                other: {self._identity(other, value) for value in values}
                for other, values in entry.when.items()
            }
            for name, entry in entries.items()
        }
        self.order = self._dependency_order()
        # Entries such as lightgbm.learning_rate, with the names that configurations have for them.
        self._qualified = {
            name: each.name
            for name, each in hyperparameters.items()
            if name != each.name and name in entries
        }

    def to_json(self) -> dict[str, Any]:
        return {name: entry.to_json() for name, entry in self.entries.items()}

    @cached_property
    def searched(self) -> dict[str, Distribution]:
        each = {name: entry.distribution for name, entry in self.entries.items()}
        return {name: d for name, d in each.items() if d.values is None or len(d.values) > 1}

    def build(self, pick: Picker) -> Config:
        config: Config = {}
        for name in self.order:
            if (distribution := self.distribution(name, config)) is not None:
                config[name] = pick(name, distribution)
        return self._with_plain_names(config)

    def by_entry(self, config: Config) -> Config:
        """The configuration with each value under the name of the entry that it comes from."""
        if not self._qualified:
            return config
        model = config.get("model")
        return {
            entry if (entry := f"{model}.{name}") in self._qualified else name: value
            for name, value in config.items()
        }

    def _with_plain_names(self, config: Config) -> Config:
        return {self._qualified.get(name, name): value for name, value in config.items()}

    def distribution(self, name: str, config: Config) -> Distribution | None:
        """What `name` is drawn from, given the hyperparameters that it depends on."""
        entry = self.entries[name]
        if name in self._never_used:
            return None
        for other, test in self._tests[name].items():
            if other not in config or not test(config[other]):
                return None
        for other, values in self._when[name].items():
            if other not in config or self._identity(other, config[other]) not in values:
                return Choice(defaults) if (defaults := self._defaults(name)) else None
        return entry.distribution

    def parents(self, name: str) -> list[str]:
        """The hyperparameters whose values decide whether `name` is drawn."""
        return list(dict.fromkeys([*self.entries[name].when, *self._tests[name]]))

    def key(self, config: Config) -> Hashable:
        """Equal for equal configurations. Unlike the configurations, it tells True from 1."""
        return frozenset(map(self._identity, config, config.values()))

    def _identity(self, name: str, value: Value) -> Hashable:
        distribution = self.searched.get(name)
        return name, value, distribution.index(value) if isinstance(distribution, Choice) else None

    def _defaults(self, name: str) -> tuple[Value, ...]:
        return (self.hyperparameters[name].default,) if name in self.hyperparameters else ()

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
        return [*values, *self._defaults(name) * bool(entry.when)]

    @property
    def continuous(self) -> list[str]:
        return [
            name
            for name, d in self.searched.items()
            if d.values is None and self.is_ever_used(name)
        ]

    def grid(self, pick: Picker | None = None) -> Iterator[Config]:
        """Every configuration. A continuous range takes one value from `pick`, or ends a branch."""
        return self._extend({}, 0, pick)

    def _extend(self, config: Config, depth: int, pick: Picker | None) -> Iterator[Config]:
        for position, name in enumerate(self.order[depth:], depth):
            if (distribution := self.distribution(name, config)) is None:
                continue
            values = distribution.values or ([pick(name, distribution)] if pick else [])
            if len(values) != 1:
                for value in values:
                    yield from self._extend(config | {name: value}, position + 1, pick)
                return
            config[name] = values[0]
        yield self._with_plain_names(config)

    def size(self) -> int | None:
        """The number of configurations, or None if they are more than a grid may have."""
        if self.continuous:
            return None
        always_drawn = (
            distribution.values or ()
            for name, distribution in self.searched.items()
            if not self.parents(name) and name not in self._never_used
        )
        if math.prod(map(len, always_drawn)) > MAX_GRID_POINTS:
            return None
        count = sum(1 for _ in zip(self.grid(), range(MAX_GRID_POINTS + 1), strict=False))
        return count if count <= MAX_GRID_POINTS else None

    def _dependency_order(self) -> list[str]:
        graph = {name: self.parents(name) for name in self.entries}
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(error.args[1])
            raise SpaceError(
                f"space has conditions that wait for each other ({circle}). Remove one `when`."
            ) from None
