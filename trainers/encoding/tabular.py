"""The inputs that come from numbers and categories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..config import MAX_INPUTS_PER_TABLE, EncodingConfig
from ..data.npz import Arrays
from ..data.types import Floats, Inputs, Rows, Targets
from . import column_inputs as codes
from .column_inputs import Input
from .tree_bins import find_cuts

MAX_LEVELS_PER_COLUMN = 256
# Means and levels are settled long before this many rows, and quantiles and cuts sooner still.
MAX_FITTED_ROWS, MAX_RANKED_ROWS = 100_000, 30_000
CANDIDATE_CUTS = 512
# All of a column's ramps together are about as long as its scaled value, however many they are.
RAMPS_LENGTH, CUT_HEIGHT = 2.0, 0.6


class ColumnEncoder:
    """`state` holds a (members, 1, width) array for each field of `Input`, and each `width`."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self._state, self._device = state, device
        self._plan: _Plan | None = None

    def fill(self, x: Tensor, inputs: Inputs, rows: Rows, models: Rows) -> None:
        """`rows` are (members or 1, rows), and `x` is (members, rows, width)."""
        self._plan = plan = self._plan or _Plan(self._state, inputs, self._device)
        index = torch.as_tensor(models, device=self._device)
        if plan.computed:
            x[..., : plan.computed] = self._compute(plan, _features(inputs, rows), index)
        if plan.computed < x.shape[2]:
            codes = inputs.categories.take(rows, axis=0).clip(-1, plan.unknown) % (plan.unknown + 1)
            codes = torch.from_numpy(codes + plan.starts).to(self._device).flatten(1)
            places = plan.places[index].gather(1, codes.expand(len(models), -1))
            places = places.view(*x.shape[:2], -1)
            bits = (places >= 0).to(x.dtype)
            x[..., plan.computed :].zero_().scatter_add_(2, places.clamp_(min=0), bits)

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
    """The first inputs are computed. The rest are one-hot, and only their ones are written."""

    def __init__(self, state: Arrays, inputs: Inputs, device: torch.device) -> None:
        numbers, categories = inputs.numbers.shape[1], len(inputs.ordered)
        source, codes = state["source"][:, 0], state["shift"][:, 0]
        is_level = state["is_match"][:, 0] & (source >= numbers)
        is_padding = np.arange(source.shape[1]) >= state["width"][:, None]
        self.computed = (
            int(np.flatnonzero(~(is_level | is_padding).all(axis=0)).max(initial=-1)) + 1
        )
        first = {name: state[name][..., : self.computed] for name in Input._fields}
        self.fields = [torch.tensor(array, device=device) for array in first.values()]
        self.has_matches, self.has_softness = first["is_match"].any(), first["softness"].any()
        self.sources = 1 + int(first["source"].max(initial=0))

        models, places = np.nonzero(is_level[:, self.computed :])
        levels = codes[models, self.computed + places].astype(np.intp)
        self.unknown = 1 + int(levels.max(initial=0))
        self.starts = np.arange(categories) * (self.unknown + 1)
        table = np.full((len(source), categories * (self.unknown + 1)), -1)
        table[models, self.starts[source[models, self.computed + places] - numbers] + levels] = (
            places
        )
        self.places = torch.tensor(table, device=device)  # by member, then by category and code


def fit_columns(
    inputs: Inputs, targets: Targets, training_rows: Sequence[Rows], coding: EncodingConfig
) -> Arrays:
    models = [list(_fit_member(inputs, targets, rows, coding)) for rows in training_rows]
    width = max(1, *map(len, models))
    table = np.array([model + [Input()] * (width - len(model)) for model in models])
    types = {"source": np.int64, "is_match": np.bool_}
    limits = np.finfo(np.float32)
    scale = Input._fields.index("scale")
    table[..., scale] = table[..., scale].clip(limits.tiny, limits.max)
    state: Arrays = {
        name: table[:, None, :, i].astype(types.get(name, np.float32))
        for i, name in enumerate(Input._fields)
    }
    return state | {"width": np.array([len(model) for model in models])}


def _features(inputs: Inputs, rows: Rows) -> Floats:
    """Numbers, then category codes, with NaN for whatever is missing."""
    numbers = inputs.numbers.take(rows, axis=0)
    if not inputs.ordered:
        return numbers
    categories = inputs.categories.take(rows, axis=0).astype(np.float32)
    categories[categories < 0] = np.nan
    return np.concatenate([numbers, categories], axis=-1)


def _fit_member(
    inputs: Inputs, targets: Targets, rows: Rows, coding: EncodingConfig
) -> Iterator[Input]:
    numbers = inputs.numbers.shape[1]
    most_levels = min(MAX_LEVELS_PER_COLUMN, MAX_INPUTS_PER_TABLE // max(1, len(inputs.ordered)))
    most_ramps = MAX_INPUTS_PER_TABLE // max(1, numbers)
    coding = coding._replace(bins=min(coding.bins, most_ramps), cuts=min(coding.cuts, most_ramps))
    is_plain = coding.number_encoding == "standard" and not coding.cuts
    most_rows = MAX_FITTED_ROWS if is_plain else MAX_RANKED_ROWS
    if len(rows) > most_rows:
        rows = np.sort(np.random.default_rng(0).choice(rows, most_rows, replace=False))
    values = targets.values[rows]
    for source, column in enumerate(np.ascontiguousarray(_features(inputs, rows).T)):
        is_seen = ~np.isnan(column)
        seen = column[is_seen]
        if not len(seen):
            continue
        if source >= numbers:
            is_ordered = inputs.ordered[source - numbers]
            yield from codes.levels(source, seen, is_ordered, max(2, most_levels))
            continue
        if seen.min() < seen.max():
            if is_plain:
                yield codes.standard(source, seen)
            else:
                yield from _ranked(source, seen, replace(targets, values=values[is_seen]), coding)
        if len(seen) < len(column):
            yield Input(source, missing=1.0)


def _ranked(source: int, seen: Floats, targets: Targets, coding: EncodingConfig) -> Iterator[Input]:
    """The inputs of a number column that need its values in order."""
    order = seen.argsort()
    ranked = seen[order]
    firsts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    counts = np.diff(firsts, append=len(ranked))
    if coding.number_encoding.startswith("bins_"):
        # Each range ends with one of these distinct values, and the next begins after it.
        lasts = codes.quantile_ends(counts, max(2, coding.bins))[:-1]
        starts = firsts[lasts + 1] if len(lasts) else firsts[-1:]
        yield from codes.bins(source, ranked[starts], coding.number_encoding == "bins_thermometer")
    else:
        scaled = codes.standard if coding.number_encoding == "standard" else codes.robust
        yield scaled(source, ranked)
    if len(firsts) <= 2:
        return
    if coding.number_encoding == "piecewise_linear" and coding.bins:
        edges = ranked[firsts[codes.quantile_positions(counts, coding.bins)]]
        height = RAMPS_LENGTH / (len(edges) - 1) ** 0.5
        yield from codes.ramps(source, ranked, edges[:-1], edges[1:], height)
    if coding.cuts:
        if len(firsts) > CANDIDATE_CUTS:
            firsts = firsts[codes.quantile_positions(counts, CANDIDATE_CUTS)]
        groups = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(ranked)))
        at = firsts[find_cuts(groups, replace(targets, values=targets.values[order]), coding.cuts)]
        yield from codes.ramps(source, ranked, ranked[at - 1], ranked[at], CUT_HEIGHT)
