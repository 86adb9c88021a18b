"""Target leakage: columns that make a score too good, since they give the target away."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.columns import Values
from foldwise.trainers.data.types import Rows

from ..schemas.warnings import JobWarning
from .load import Examples

Codes = NDArray[np.intp]

_SAMPLE_ROWS = 3_000
_MIN_ROWS = 20  # in fewer, chance alone makes such patterns
# Legitimate columns can explain 90% of a simulated target, but seldom correlate with it so well.
_LEAK_CORRELATION = 0.93
_LEAK_SHARE = {"regression": 0.97, "binary": 0.8, "multiclass": 0.9}


def _columns(examples: Examples, rows: Rows) -> Iterator[tuple[str, Values, bool]]:
    """Each column's name, its values with NaN for missing, and whether they have an order."""
    inputs, schema = replace(examples.inputs, images=None, texts=()).take(rows), examples.schema
    for name in dict.fromkeys(schema.number_names):  # a date's first feature is the date itself
        yield name, inputs.numbers[:, schema.number_names.index(name)].astype(float), True
    codes = np.where(inputs.categories < 0, np.nan, inputs.categories)
    yield from zip(schema.category_names, codes.T, inputs.ordered, strict=True)


def _sample(examples: Examples) -> Rows:
    """A seeded sample of rows, in which the classes are about equally common."""
    targets, count = examples.targets, len(examples.inputs)
    if count <= _SAMPLE_ROWS:
        return np.arange(count)
    random = np.random.default_rng(0)
    if targets.task == "regression":
        return random.choice(count, _SAMPLE_ROWS, replace=False)
    classes = targets.values.astype(np.intp)
    chances = _SAMPLE_ROWS / targets.classes / np.bincount(classes)
    return np.flatnonzero(random.random(count) < chances[classes])


def find_leaks(examples: Examples) -> Iterator[JobWarning]:
    if len(examples.inputs) < _MIN_ROWS:
        return
    rows, task = _sample(examples), examples.targets.task
    outputs: list[NDArray[Any]] = list(examples.targets.values[rows].reshape(len(rows), -1).T)
    # Ranks keep one outlier from deciding the matter.
    outputs = [_ranks(each) if task == "regression" else each for each in outputs]
    for name, values, ordered in _columns(examples, rows):
        known = ~np.isnan(values)
        ranks = _ranks(values)
        bins = _bins(ranks, ordered)
        for target, output in zip(examples.schema.targets, outputs, strict=True):
            explain = _variance_explained if task == "regression" else _classes_explained
            share = explain(bins, output)
            evidence = f"it alone explains {share:.0%} of it" if share >= _LEAK_SHARE[task] else ""
            if task == "regression" and ordered and known.sum() >= max(_MIN_ROWS, len(rows) / 2):
                correlation = pl.select(pl.corr(pl.lit(ranks[known]), pl.lit(output[known]))).item()
                if abs(correlation) >= _LEAK_CORRELATION:
                    evidence = f"their rank correlation is {correlation:.2f}"
            if evidence:
                message = (
                    f"Column {name!r} nearly gives the target {target!r} away: {evidence}. Unless "
                    "it is known when a prediction is needed, set `drop` for it under `columns`."
                )
                yield JobWarning(code="leak", column=name, message=message)
                break


def _ranks(values: Values) -> Values:
    """From 0, with ties averaged. NaN stays NaN."""
    return pl.Series(values, nan_to_null=True).rank().to_numpy() - 1


def _bins(ranks: Values, ordered: bool) -> Codes:
    """A bin for each value, or for ten neighbours where values are many. Blanks share one."""
    distinct, exact = np.unique(ranks, return_inverse=True)
    if not ordered or len(distinct) <= np.isfinite(ranks).sum() / 3:
        return exact
    return np.unique(ranks // min(10, len(ranks) // 10), return_inverse=True)[1]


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
