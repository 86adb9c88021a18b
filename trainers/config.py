"""One configuration, as the trainer reads it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Precision = Literal["float32", "mixed", "bfloat16"]

ANNEALED_AVERAGING = 0.1


class Coding(NamedTuple):
    """The settings that decide a network's inputs."""

    number_encoding: str = "standard"
    bins: int = 0
    cuts: int = 0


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
    beta2: float
    weight_decay: float
    dropout: float
    averaging: float | None
    input_gain_rate: float
    number_encoding: str
    bins: int
    cuts: int

    @property
    def coding(self) -> Coding:
        return Coding(self.number_encoding, self.bins, self.cuts)

    @property
    def averaged_share(self) -> float:
        if self.averaging is not None:
            return self.averaging
        return 0.0 if self.schedule == "constant" else ANNEALED_AVERAGING
