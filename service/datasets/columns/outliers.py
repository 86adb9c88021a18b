"""Values so far from all others that they can only be errors, such as 600000000 among ratings."""

import numpy as np

from foldwise.trainers.data.columns import Values

# An outlier lies this many times further from the median than the furthest other value does.
MIN_DISTANCE_RATIO = 100
MAX_OUTLIER_SHARE, MAX_OUTLIERS_IN_FEW_ROWS = 0.01, 3
# A sparse column needs this many values other than its median to show its scale.
MIN_SPREAD_ROWS = 12
_SAMPLE_ROWS = 1_000


def find_bounds(values: Values) -> tuple[float, float] | None:
    """The range beyond which values are outliers, or None if there are none."""
    values = values[~np.isnan(values)]
    if len(values) <= MIN_SPREAD_ROWS:
        return None
    sample = values[:: max(1, len(values) // _SAMPLE_ROWS)]
    ranked = np.sort(sample) / 2  # halved, so that no difference overflows
    median, tenth = ranked[len(ranked) // 2], len(ranked) // 10
    usual = max(median - ranked[tenth], ranked[-1 - tenth] - median)
    furthest = max(median - values.min() / 2, values.max() / 2 - median)
    if furthest / MIN_DISTANCE_RATIO <= usual:  # as in most columns, which then need no full sort
        return None
    distances = np.abs(values / 2 - median)
    distances = np.sort(distances[distances > 0])[::-1]
    limit = max(MAX_OUTLIERS_IN_FEW_ROWS, int(MAX_OUTLIER_SHARE * len(values)))
    top = distances[: max(0, min(limit, len(distances) - MIN_SPREAD_ROWS)) + 1]
    gaps = np.flatnonzero(top[:-1] / MIN_DISTANCE_RATIO > top[1:])
    if not len(gaps):
        return None
    reach = MIN_DISTANCE_RATIO * top[gaps[-1] + 1]
    return 2 * float(median - reach), 2 * float(median + reach)
