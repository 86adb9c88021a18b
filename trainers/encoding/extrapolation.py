"""Bounding number inputs, for models that will predict past the dates that they trained on."""

from collections.abc import Sequence

import numpy as np

from ..data.npz import Arrays
from ..data.types import Inputs, Rows

# In ranges of the training values. A trend goes on about as far as the next stretch of time
# reaches, and then levels off.
MAX_EXTRAPOLATION = 0.25


def bound_extrapolation(state: Arrays, inputs: Inputs, training_rows: Sequence[Rows]) -> Arrays:
    """An encoder's state, with each number input clamped near its member's training range."""
    low, high = state["low"].copy(), state["high"].copy()
    for model, rows in enumerate(training_rows):
        source, shift, scale, is_match = (
            state[name][model, 0] for name in ("source", "shift", "scale", "is_match")
        )
        own_low, own_high = low[model, 0], high[model, 0]
        scaled = np.flatnonzero(
            (source < inputs.numbers.shape[1]) & ~is_match & (own_low < own_high)
        )
        seen = inputs.numbers[rows]
        # These pass over NaN without a warning, even where a column has nothing else.
        least, most = (end.reduce(seen).astype(np.float64) for end in (np.fmin, np.fmax))
        margin = MAX_EXTRAPOLATION * (most - least)
        limits = np.stack([least - margin, most + margin])[:, source[scaled]]
        limits = (limits - shift[scaled]) / scale[scaled]
        own_low[scaled], own_high[scaled] = limits.clip(own_low[scaled], own_high[scaled])
    return state | {"low": low, "high": high}
