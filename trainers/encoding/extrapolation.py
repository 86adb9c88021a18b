"""Clipping numeric inputs, for models that predict later dates than they were trained on."""

from collections.abc import Sequence

import numpy as np

from ..data.npz import Arrays
from ..data.types import Inputs, Rows

# As a share of the training range. A trend continues through the next period, then levels off.
MAX_EXTRAPOLATION = 0.25


def bound_extrapolation(state: Arrays, inputs: Inputs, training_rows: Sequence[Rows]) -> Arrays:
    """An encoder's state, with each numeric input clipped near its fold model's training range."""
    low, high = state["low"].copy(), state["high"].copy()
    for model, rows in enumerate(training_rows):
        source, shift, scale, is_match = (
            state[name][model, 0] for name in ("source", "shift", "scale", "is_match")
        )
        own_low, own_high = low[model, 0], high[model, 0]
        scaled = (source < inputs.numbers.shape[1]) & ~is_match & (own_low < own_high)
        seen = inputs.numbers[rows]
        # fmin and fmax skip NaN without a warning, even in a column that has nothing else.
        lowest, highest = (end.reduce(seen).astype(np.float64) for end in (np.fmin, np.fmax))
        margin = MAX_EXTRAPOLATION * (highest - lowest)
        limits = np.stack([lowest - margin, highest + margin])[:, source[scaled]]
        limits = (limits - shift[scaled]) / scale[scaled]
        own_low[scaled], own_high[scaled] = limits.clip(own_low[scaled], own_high[scaled])
    return state | {"low": low, "high": high}
