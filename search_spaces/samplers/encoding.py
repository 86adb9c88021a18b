"""Configurations as arrays, so that a model can score thousands of candidates at once.

A point has one coordinate between 0 and 1 for each hyperparameter. Its features are what a kernel
measures distances in: one column for an ordered hyperparameter, and one for each category.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..distributions import Choice, Config, Distribution, Range, Value, is_number
from ..entry_parser import number_in
from ..space import Space

# The coordinates of a hyperparameter that is not drawn, because its condition is false.
ABSENT, AT_DEFAULT = -1.0, -2.0
MAX_ONE_HOT = 32


class RangeAxis:
    is_ordered = True

    def __init__(self, distribution: Range) -> None:
        self._range = distribution
        self.size = len(distribution.values) if distribution.values else math.inf

    def value(self, coordinate: float) -> Value:
        return self._range.at(coordinate)

    def coordinate(self, value: Value) -> float | None:
        """Of the nearest value in the range."""
        if not is_number(value):
            return None
        return self._range.position(min(max(value, self._range.low), self._range.high))

    def snap(self, coordinates: np.ndarray) -> np.ndarray:
        """Move each coordinate to that of the value which it stands for."""
        if not self._range.is_integer:
            return coordinates
        start, end = self._range.scaled_ends
        scaled = start + coordinates * (end - start)
        numbers = np.exp(scaled) if self._range.is_log else scaled
        numbers = numbers.round().clip(self._range.low, self._range.high)
        return ((np.log(numbers) if self._range.is_log else numbers) - start) / (end - start or 1)

    def features(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates[:, None] - 0.5


class ChoiceAxis:
    """Listed numbers are evenly spaced in order of size. Other options are categories."""

    def __init__(self, distribution: Choice) -> None:
        options = distribution.options
        numbers = sorted(filter(_is_numeric, options), key=number_in)
        words = [option for option in options if not _is_numeric(option)]
        self.choice, self._numbers = Choice((*numbers, *words)), numbers
        self.size, self.is_ordered = len(options), len(numbers) > len(words)
        self._features = np.zeros((self.size, 0))
        if words:
            # Beside words, as in [32, 64, "full"], the numbers are one more category.
            category = np.r_[np.full(len(numbers), len(words)), np.arange(len(words))]
            self._features = _category_codes(len(words) + bool(numbers))[category]
        if numbers:
            ranks = np.r_[np.linspace(-0.5, 0.5, len(numbers)), np.zeros(len(words))]
            self._features = np.c_[self._features, ranks]

    def value(self, coordinate: float) -> Value:
        return self.choice.at(coordinate)

    def coordinate(self, value: Value) -> float | None:
        """Of the option, or of the nearest number if the value is a number that is not listed."""
        position = self.choice.position(value)
        if position is None and is_number(value) and self._numbers:
            return self.choice.position(min(self._numbers, key=lambda n: abs(number_in(n) - value)))
        return position

    def snap(self, coordinates: np.ndarray) -> np.ndarray:
        return (self._indices(coordinates) + 0.5) / self.size

    def features(self, coordinates: np.ndarray) -> np.ndarray:
        return self._features[self._indices(coordinates)]

    def _indices(self, coordinates: np.ndarray) -> np.ndarray:
        return np.minimum((coordinates * self.size).astype(int), self.size - 1)


def _is_numeric(option: Value) -> bool:
    """Text such as 1e-3 is passed on as it is, but is ordered as the number that it spells."""
    number = number_in(option)
    return is_number(number) and abs(number) < 1e308


def _category_codes(count: int) -> np.ndarray:
    """A row for each category, all at distance 1 from each other; with many, about 1."""
    if count <= MAX_ONE_HOT:
        return (np.eye(count) - 1 / count) / math.sqrt(2)
    signs = np.random.default_rng(0).choice([-1, 1], (count, MAX_ONE_HOT))
    return signs / math.sqrt(2 * MAX_ONE_HOT)


class Encoding:
    def __init__(self, space: Space) -> None:
        self._space = space
        needed = {name for name in space.searched if space.is_ever_used(name)}
        for name in reversed(space.order):
            if name in needed:
                needed.update(space.parents(name))
        self.names = [name for name in space.order if name in needed]
        self.axes = [_axis(space.entries[name].distribution) for name in self.names]
        self._columns = {name: column for column, name in enumerate(self.names)}
        self._parents = [[self._columns[p] for p in space.parents(name)] for name in self.names]
        self.is_ordered = np.array([axis.is_ordered for axis in self.axes], bool)
        self.sizes = np.array([axis.size for axis in self.axes], float)
        widths = [axis.features(np.zeros(1)).shape[1] for axis in self.axes]
        # For each feature, the hyperparameter that it belongs to.
        self.owners = np.repeat(np.arange(len(widths)), widths)
        self.alike = self._alike()

    def _alike(self) -> list[np.ndarray]:
        """The feature columns, (hyperparameters, categories), of those with equal categories."""
        by_options: dict[str, list[np.ndarray]] = {}
        for column, axis in enumerate(self.axes):
            # Two switches with the values true and false have nothing in common.
            if isinstance(axis, ChoiceAxis) and not axis.is_ordered and axis.size > 2:
                features = np.flatnonzero(self.owners == column)
                by_options.setdefault(repr(axis.choice.options), []).append(features)
        return [np.array(each) for each in by_options.values() if len(each) > 1]

    def encode(self, configs: Sequence[Config]) -> np.ndarray:
        """The nearest points, (configs, hyperparameters), also for configurations of another space.

        A coordinate is NaN where the configuration has no value that could stand for one of ours.
        """
        rows = [
            [
                axis.coordinate(config[name]) if name in config else None
                for name, axis in zip(self.names, self.axes, strict=True)
            ]
            for config in map(self._space.by_entry, configs)
        ]
        return np.array(rows, float).reshape(len(configs), len(self.names))

    def holds(self, config: Config) -> bool:
        """Whether none of the configuration's values lies outside what is searched here."""
        config = self._space.by_entry(config)
        return all(
            self._space.entries[name].distribution.position(config[name]) is not None
            for name in self.names
            if name in config
        )

    def decode(self, point: np.ndarray) -> Config:
        def pick(name: str, distribution: Distribution) -> Value:
            column = self._columns.get(name)
            if column is None or point[column] < 0:
                return distribution.at(0.5)
            return self.axes[column].value(float(point[column]))

        return self._space.build(pick)

    def snap(self, points: np.ndarray) -> np.ndarray:
        """The points of the configurations that these stand for. A NaN becomes the middle."""
        points = np.nan_to_num(points, nan=0.5).clip(0, 1)
        for column, axis in enumerate(self.axes):
            points[:, column] = axis.snap(points[:, column])
            if self._parents[column]:
                cases = list(map(tuple, points[:, self._parents[column]].tolist()))
                markers = {case: self._marker(column, case) for case in set(cases)}
                marked = np.array([markers[case] for case in cases])
                points[:, column] = np.where(marked < 0, marked, points[:, column])
        return points

    def features(self, points: np.ndarray) -> np.ndarray:
        """(points, features). A hyperparameter that is not drawn stands at the centre, 0."""
        drawn = points.clip(0)
        blocks = [axis.features(drawn[:, column]) for column, axis in enumerate(self.axes)]
        return np.concatenate(blocks, axis=1) * (points >= 0)[:, self.owners]

    def _marker(self, column: int, parent_coordinates: tuple[float, ...]) -> float:
        """ABSENT, AT_DEFAULT, or 0 if the hyperparameter is drawn."""
        config: Config = {}
        for parent, coordinate in zip(self._parents[column], parent_coordinates, strict=True):
            name = self.names[parent]
            if coordinate == AT_DEFAULT:
                config[name] = self._space.hyperparameters[name].default
            elif coordinate != ABSENT:
                config[name] = self.axes[parent].value(coordinate)
        name = self.names[column]
        distribution = self._space.distribution(name, config)
        if distribution is self._space.entries[name].distribution:
            return 0.0
        return ABSENT if distribution is None else AT_DEFAULT


def _axis(distribution: Distribution) -> ChoiceAxis | RangeAxis:
    return ChoiceAxis(distribution) if isinstance(distribution, Choice) else RangeAxis(distribution)
