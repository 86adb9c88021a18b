"""One configuration, as the trainer reads it."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["float32", "mixed", "bfloat16"]


@dataclass(frozen=True)
class TrainConfig:
    """Meanings, ranges and defaults are in `search_spaces.settings`."""

    learning_rate: float
    units: int
    layers: int
    l2: float
    activation: str
    batch_size: int | Literal["full"]
    epochs: int
    patience: int | None
    optimizer: str
    momentum: float
    schedule: str
