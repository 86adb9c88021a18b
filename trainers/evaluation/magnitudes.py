"""Statistics for numbers such as 1e160 and 1e-200, whose squares overflow or underflow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Between these, squares and their sums are safe, and tolerances such as 1e-7 are small.
SAFE_IN_FLOAT32, SAFE_IN_FLOAT64 = (1e-2, 1e12), (1e-120, 1e120)


def safe_scale(
    values: NDArray[Any], axis: int | None = None, safe: tuple[float, float] = SAFE_IN_FLOAT64
) -> Any:
    """Return a divisor that brings the largest value into the safe range, or 1 if it is there.

    It is a power of two, so dividing rounds nothing.
    """
    largest = np.abs(values).max(axis=axis, initial=0).astype(np.float64)
    is_safe = (largest == 0) | ((safe[0] < largest) & (largest < safe[1]))
    return np.where(is_safe, 1.0, np.ldexp(1.0, np.frexp(largest)[1] - 1))


def root_mean_square(values: NDArray[Any]) -> Any:
    """Along the first axis."""
    with np.errstate(over="ignore"):
        roots = np.sqrt(np.square(values).mean(axis=0))
    if SAFE_IN_FLOAT64[0] < roots.min() and roots.max() < SAFE_IN_FLOAT64[1]:
        return roots
    scale = safe_scale(values, axis=0)
    return scale * np.sqrt(np.square(values / scale).mean(axis=0))


def safe_std(values: NDArray[Any]) -> Any:
    """The standard deviation along the first axis."""
    return root_mean_square(values - values.mean(axis=0))
