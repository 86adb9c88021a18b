"""The share of the learning rate to use, at a progress from 0 to 1."""

import math
from collections.abc import Callable

WARM_UP, FIRST_SHARE = 0.05, 0.04


def _cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "cosine": _cosine,
    "warm_cosine": lambda progress: min(1.0, FIRST_SHARE + progress / WARM_UP) * _cosine(progress),
}
