"""The epochs at which a scheduler may fairly judge a trial."""

from .config import TrainConfig


def rung_epochs(config: TrainConfig) -> list[int]:
    return sorted({round(config.epochs * part / 15) for part in (1, 3, 7)} - {0, config.epochs})
