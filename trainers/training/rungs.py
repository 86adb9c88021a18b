"""Rungs: the epochs at which a scheduler compares trials and may stop the worse ones."""

from ..config import TrainConfig

# Much earlier, and the scores say little about the final ones.
RUNG_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)


def rung_epochs(config: TrainConfig) -> list[int]:
    """Return them in ascending order, all before the last epoch.

    Until the learning rate has decayed, weights are noisy, the more so at the high rates that often
    win. Averaging removes that noise, so a decaying schedule without it gets no rungs. Nor does a
    growing network, which spends those epochs with a single unit.
    """
    if config.growth or (config.schedule != "constant" and not config.averaging_fraction):
        return []
    return rungs_before(config.epochs)


def rungs_before(last_epoch: int) -> list[int]:
    epochs = {max(1, round(last_epoch * fraction)) for fraction in RUNG_FRACTIONS}
    return sorted(epochs - {last_epoch})
