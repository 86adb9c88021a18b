"""The epochs at which a scheduler may fairly judge a trial."""

from ..config import TrainConfig

# Much earlier, and the scores say little about the final ones.
SHARES_OF_EPOCHS = (1 / 8, 1 / 4, 1 / 2)


def rung_epochs(config: TrainConfig) -> list[int]:
    """Ascending, and all before the last epoch.

    Until a schedule has annealed, the raw weights are noisier than they will end, the more so at
    the high rates that often win. Averaging removes that noise; a trial without it is not judged.
    Nor is one that grows, which spends those epochs with a single unit.
    """
    if config.growth or (config.schedule != "constant" and not config.averaged_share):
        return []
    epochs = {max(1, round(config.epochs * share)) for share in SHARES_OF_EPOCHS}
    return sorted(epochs - {config.epochs})
