"""Network inputs from numeric and categorical columns. A level is one category of a column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..config import MAX_INPUTS_PER_TABLE, EncodingConfig
from ..data.npz import Arrays
from ..data.types import Floats, Inputs, Rows, Targets, sample_rows
from . import column_inputs as codes
from .column_inputs import Input
from .tree_bins import find_cuts

MAX_LEVELS_PER_COLUMN = 256
# Means and levels converge long before this many rows, and quantiles and cuts sooner still.
MAX_FITTED_ROWS, MAX_SORTED_ROWS = 100_000, 30_000
CANDIDATE_CUTS = 512
# However many ramps a column has, together they have about the norm of its scaled value.
RAMPS_NORM, CUT_HEIGHT = 2.0, 0.6


class ColumnEncoder:
    """`state` holds a (folds, 1, width) array for each field of `Input`, and each `width`."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self._state, self._device = state, device
        self._plan: _Plan | None = None

    def fill(self, x: Tensor, inputs: Inputs, rows: Rows, folds: Rows) -> None:
        """`rows` are (models or 1, rows), and `x` is (models, rows, width)."""
        self._plan = plan = self._plan or _Plan(self._state, inputs, self._device)
        index = torch.as_tensor(folds, device=self._device)
        if plan.computed:
            x[..., : plan.computed] = self._compute(plan, _features(inputs, rows), index)
        if plan.computed < x.shape[2]:
            codes = inputs.categories.take(rows, axis=0).clip(-1, plan.unknown) % (plan.unknown + 1)
            codes = torch.from_numpy(codes + plan.starts).to(self._device).flatten(1)
            positions = plan.positions[index].gather(1, codes.expand(len(folds), -1))
            positions = positions.view(*x.shape[:2], -1)
            bits = (positions >= 0).to(x.dtype)
            x[..., plan.computed :].zero_().scatter_add_(2, positions.clamp_(min=0), bits)

    def _compute(self, plan: "_Plan", features: Floats, index: Tensor) -> Tensor:
        source, shift, scale, is_match, low, high, softness, missing, until = (
            field[index] for field in plan.fields
        )
        raw = torch.from_numpy(features).to(self._device)
        shape = (len(index), features.shape[1], -1)
        x = raw.expand(shape).gather(2, source.expand(shape))
        is_missing = x.isnan() if np.isnan(features[..., : plan.sources]).any() else None
        is_inside = (x >= shift).logical_and_(x < until) if plan.has_matches else None
        x.sub_(shift).div_(scale)
        if is_inside is not None:
            x = torch.where(is_match, is_inside, x)
        x.clamp_(low, high)
        if plan.has_softness:
            x.mul_(x.square().mul_(softness).add_(1).rsqrt_())
        return x if is_missing is None else torch.where(is_missing, missing, x)


class _Plan:
    """Splits the inputs: the first are computed; the rest are one-hot, so only 1s are written."""

    def __init__(self, state: Arrays, inputs: Inputs, device: torch.device) -> None:
        numbers, categories = inputs.numbers.shape[1], len(inputs.ordered)
        source, codes = state["source"][:, 0], state["shift"][:, 0]
        is_level = state["is_match"][:, 0] & (source >= numbers)
        is_padding = np.arange(source.shape[1]) >= state["width"][:, None]
        is_computed = ~(is_level | is_padding).all(axis=0)
        self.computed = 1 + int(np.flatnonzero(is_computed).max(initial=-1))
        first = {name: state[name][..., : self.computed] for name in Input._fields}
        self.fields = [torch.tensor(array, device=device) for array in first.values()]
        self.has_matches, self.has_softness = first["is_match"].any(), first["softness"].any()
        self.sources = 1 + int(first["source"].max(initial=0))  # the columns that those read

        folds, positions = np.nonzero(is_level[:, self.computed :])
        levels = codes[folds, self.computed + positions].astype(np.intp)
        self.unknown = 1 + int(levels.max(initial=0))  # the code for a missing or unseen level
        self.starts = np.arange(categories) * (self.unknown + 1)
        table = np.full((len(source), categories * (self.unknown + 1)), -1)
        columns = source[folds, self.computed + positions] - numbers
        table[folds, self.starts[columns] + levels] = positions
        self.positions = torch.tensor(table, device=device)  # (folds, columns * codes); -1 for none


def fit_columns(
    inputs: Inputs, targets: Targets, train_rows: Sequence[Rows], config: EncodingConfig
) -> Arrays:
    folds = [list(_fit_fold(inputs, targets, rows, config)) for rows in train_rows]
    width = max(1, *map(len, folds))
    table = np.array([fold + [Input()] * (width - len(fold)) for fold in folds])
    types = {"source": np.int64, "is_match": np.bool_}
    limits = np.finfo(np.float32)
    scale = Input._fields.index("scale")
    table[..., scale] = table[..., scale].clip(limits.tiny, limits.max)
    state: Arrays = {
        name: table[:, None, :, i].astype(types.get(name, np.float32))
        for i, name in enumerate(Input._fields)
    }
    return state | {"width": np.array([len(fold) for fold in folds])}


def _features(inputs: Inputs, rows: Rows) -> Floats:
    """Numbers, then category codes, with NaN for whatever is missing."""
    numbers = inputs.numbers.take(rows, axis=0)
    if not inputs.ordered:
        return numbers
    categories = inputs.categories.take(rows, axis=0).astype(np.float32)
    categories[categories < 0] = np.nan
    return np.concatenate([numbers, categories], axis=-1)


def _fit_fold(
    inputs: Inputs, targets: Targets, rows: Rows, config: EncodingConfig
) -> Iterator[Input]:
    numbers = inputs.numbers.shape[1]
    max_levels = min(MAX_LEVELS_PER_COLUMN, MAX_INPUTS_PER_TABLE // max(1, len(inputs.ordered)))
    max_ramps = MAX_INPUTS_PER_TABLE // max(1, numbers)
    config = config._replace(bins=min(config.bins, max_ramps), cuts=min(config.cuts, max_ramps))
    is_plain = config.number_encoding == "standard" and not config.cuts
    rows = np.sort(sample_rows(rows, MAX_FITTED_ROWS if is_plain else MAX_SORTED_ROWS, seed=0))
    values = targets.values[rows]
    for source, column in enumerate(np.ascontiguousarray(_features(inputs, rows).T)):
        is_known = ~np.isnan(column)
        known = column[is_known]
        if not len(known):
            continue
        if source >= numbers:
            is_ordered = inputs.ordered[source - numbers]
            yield from codes.levels(source, known, is_ordered, max(2, max_levels))
            continue
        if known.min() < known.max():
            if is_plain:
                yield codes.standard(source, known)
            else:
                known_targets = replace(targets, values=values[is_known])
                yield from _quantile_inputs(source, known, known_targets, config)
        if len(known) < len(column):
            yield Input(source, missing=1.0)  # a missing-value indicator


def _quantile_inputs(
    source: int, known: Floats, targets: Targets, config: EncodingConfig
) -> Iterator[Input]:
    """The inputs of a number column that need its values sorted: robust, bins and cuts."""
    order = known.argsort()
    ordered = known[order]
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(firsts, append=len(ordered))
    if config.number_encoding.startswith("bins_"):
        # Each bin ends with one of these distinct values, and the next begins after it.
        lasts = codes.quantile_ends(counts, max(2, config.bins))[:-1]
        starts = firsts[lasts + 1] if len(lasts) else firsts[-1:]
        yield from codes.bins(source, ordered[starts], config.number_encoding == "bins_thermometer")
    else:
        scaled = codes.standard if config.number_encoding == "standard" else codes.robust
        yield scaled(source, ordered)
    if len(firsts) <= 2:
        return
    if config.number_encoding == "piecewise_linear" and config.bins:
        edges = ordered[firsts[codes.quantile_positions(counts, config.bins)]]
        height = RAMPS_NORM / (len(edges) - 1) ** 0.5
        yield from codes.ramps(source, ordered, edges[:-1], edges[1:], height)
    if config.cuts:
        if len(firsts) > CANDIDATE_CUTS:
            firsts = firsts[codes.quantile_positions(counts, CANDIDATE_CUTS)]
        groups = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(ordered)))
        at = firsts[find_cuts(groups, replace(targets, values=targets.values[order]), config.cuts)]
        yield from codes.ramps(source, ordered, ordered[at - 1], ordered[at], CUT_HEIGHT)
