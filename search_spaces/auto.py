"""The `auto` preset: the best use that we know of a table and a time."""

from dataclasses import dataclass
from typing import Any

from .distributions import Config
from .space import Space


@dataclass(frozen=True)
class Situation:
    rows: int
    numbers: int  # number features
    levels: int  # one-hot inputs of the category features
    outputs: int
    is_regression: bool
    core_seconds: float | None  # the job's time, multiplied by the slots


def auto_folds(situation: Situation) -> int:
    return 10 if situation.rows < 5_000 else 5 if situation.rows < 100_000 else 3


def auto_entries(situation: Situation) -> dict[str, Any]:
    return {
        "layers": [1, 2, 3],
        "units": {"log_int": [32, 256]},
        "learning_rate": {"log_uniform": [0.0005, 0.03]},
        "l2": {"log_uniform": [1e-7, 1e-2]},
        "schedule": "cosine",
        "batch_size": 64 if situation.rows < 2_000 else 256,
        "epochs": 60,
        "patience": 20,
    }


def auto_first(situation: Situation, space: Space) -> list[Config]:
    """Configurations worth trying before any search, cheapest first."""
    return []
