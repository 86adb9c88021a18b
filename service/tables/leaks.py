"""Columns that would make a score too good: those that give the target away, and entities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from foldwise.service.notices import Notice
from foldwise.service.tables.examples import Examples, group_notice
from foldwise.service.tables.names import names_entity
from foldwise.trainers.columns import Values
from foldwise.trainers.data import Rows

Codes = NDArray[np.intp]

_SAMPLE_ROWS = 3_000
_FEWEST_ROWS = 20  # in fewer, chance alone makes such patterns
# Honest columns can explain 90% of a simulated target, but seldom follow its every rise and fall.
_LEAK_CORRELATION = 0.93
_LEAK_SHARE = {"regression": 0.97, "binary": 0.8, "multiclass": 0.9}
_FEWEST_ENTITIES = 10


def find_leaks(examples: Examples) -> list[Notice]:
    if len(examples.inputs) < _FEWEST_ROWS:
        return []
    return [*_leaks(examples), *(_entities(examples) if examples.groups is None else ())]


def _columns(examples: Examples, rows: Rows | slice) -> Iterator[tuple[str, Values, bool]]:
    """Each column's name, its values with NaN for missing, and whether they have an order."""
    inputs, schema = examples.inputs.take(rows), examples.schema
    seen = set()
    for name, numbers in zip(schema.number_names, inputs.numbers.T, strict=True):
        if name not in seen:  # a date's first feature is the date itself
            seen.add(name)
            yield name, numbers, True
    for name, codes, ordered in zip(
        schema.category_names, inputs.categories.T, inputs.ordered, strict=True
    ):
        yield name, np.where(codes < 0, np.nan, codes), ordered


def _sample(examples: Examples) -> Rows:
    """Seeded rows, with rare classes given their share."""
    targets, count = examples.targets, len(examples.inputs)
    if count <= _SAMPLE_ROWS:
        return np.arange(count)
    random = np.random.default_rng(0)
    if targets.task == "regression":
        return random.choice(count, _SAMPLE_ROWS, replace=False)
    chances = _SAMPLE_ROWS / targets.classes / np.bincount(targets.values)
    return np.flatnonzero(random.random(count) < chances[targets.values])


def _leaks(examples: Examples) -> Iterator[Notice]:
    rows, task = _sample(examples), examples.targets.task
    outputs = examples.targets.values[rows].reshape(len(rows), -1).T
    # Ranks keep one outlier from deciding the matter.
    outputs = [_ranks(each) if task == "regression" else each for each in outputs]
    for name, values, ordered in _columns(examples, rows):
        known = ~np.isnan(values)
        ranks = np.full(len(values), np.nan)
        ranks[known] = _ranks(values[known])
        bins = _bins(ranks, ordered)
        for target, output in zip(examples.schema.targets, outputs, strict=True):
            explain = _variance_explained if task == "regression" else _classes_explained
            share = explain(bins, output)
            evidence = f"it alone explains {share:.0%} of it" if share >= _LEAK_SHARE[task] else ""
            if task == "regression" and ordered and known.sum() >= max(_FEWEST_ROWS, len(rows) / 2):
                correlation = _correlation(ranks[known], output[known])
                if abs(correlation) >= _LEAK_CORRELATION:
                    evidence = f"their rank correlation is {correlation:.2f}"
            if evidence:
                message = (
                    f"Column {name!r} nearly gives the target {target!r} away: {evidence}. Unless "
                    "it is known when a prediction is needed, set `drop` for it under `columns`."
                )
                yield Notice(code="leak", column=name, message=message)
                break


def _ranks(values: Values) -> Values:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts + 1) / 2)[inverse]


def _bins(ranks: Values, ordered: bool) -> Codes:
    """Rows with like values, about ten to a bin unless they tie. Missing values share one."""
    step = min(10, len(ranks) // 10) if ordered else 0.5
    return np.unique(np.floor(ranks / step), return_inverse=True)[1]


def _correlation(a: Values, b: Values) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1.0))


def _variance_explained(bins: Codes, output: Values) -> float:
    """R² of predicting each row from the other rows of its bin."""
    output = output - output.mean()
    others = np.bincount(bins)[bins] - 1
    predicted = (np.bincount(bins, output)[bins] - output) / np.maximum(others, 1)
    spread = output @ output
    return float(1 - np.square(output - predicted).sum() / spread) if spread else 0.0


def _classes_explained(bins: Codes, classes: Codes) -> float:
    """How often another row of a row's bin has its class: 0 by chance, 1 always.

    Classes weigh the same, or a constant column would seem to explain a rare event.
    """
    sizes = np.bincount(classes)
    weights = np.where(sizes > 1, 1 / np.maximum(sizes, 1), 0.0)[classes]
    count = int((sizes > 1).sum())
    if count < 2:
        return 0.0
    pairs = bins * len(sizes) + classes
    alike = np.bincount(pairs, weights)[pairs] - weights
    others = np.bincount(bins, weights)[bins] - weights
    agreement = weights @ (alike / np.maximum(others, 1e-9)) / count
    return float((agreement - 1 / count) / (1 - 1 / count))


def _entities(examples: Examples) -> Iterator[Notice]:
    # The first rows, not a sample: an entity's rows tend to lie together.
    columns = {name: values for name, values, _ in _columns(examples, slice(_SAMPLE_ROWS))}
    whole = {
        name: values for name, values, _ in _columns(examples, slice(None)) if names_entity(name)
    }
    dates = {column.name for column in examples.schema.columns if column.kind == "date"}
    table = np.nan_to_num(np.column_stack(list(columns.values())), nan=-np.inf)
    for name, values in (columns | whole).items():
        known = values[~np.isnan(values)]
        if name in dates or (known != np.floor(known)).any():
            continue
        distinct = len(np.unique(known))
        if name in whole:
            is_entity = _FEWEST_ENTITIES / 2 <= distinct <= 0.9 * len(known)
        else:
            is_entity = 2 * _FEWEST_ENTITIES <= distinct <= len(known) / 3
            is_entity = is_entity and _has_attributes(values, table)
        if is_entity:
            yield group_notice(name)


def _has_attributes(values: Values, table: Values) -> bool:
    """Whether a column fixes two others, as a patient does age and sex, yet not all of them."""
    order = np.argsort(values, kind="stable")
    same = np.flatnonzero(values[order][1:] == values[order][:-1])
    same = same[:: max(1, len(same) // 300)]
    a, b = table[order[same]], table[order[same + 1]]
    is_fixed = (a == b).all(axis=0)
    varies = (a != np.roll(a, len(a) // 2, axis=0)).mean(axis=0) > 0.2
    return 3 <= (is_fixed & varies).sum() < varies.sum()  # the column itself is among them
