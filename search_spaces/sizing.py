"""How large a network, and how long a training, some seconds buy on a table.

The speeds here are a guess. Where it is too hopeful, a trial's schedule follows the clock.
"""

import math
from dataclasses import dataclass

# One core of a recent server.
SECONDS_A_STEP, SECONDS_A_ROW, SECONDS_A_ROW_AND_WEIGHT = 2.5e-4, 6e-7, 4.5e-11
# A table too large to keep encoded is encoded afresh in every epoch.
MOST_KEPT_INPUTS, SECONDS_TO_ENCODE_AN_INPUT = 2**27, 4e-9
WIDTHS = (32, 48, 64, 96, 128, 192, 256, 384)
# A wider network needs more steps before it is the better one.
STEPS_A_UNIT = 8
# Whatever the width, a training takes the shorter of these.
LEAST_EPOCHS, LEAST_STEPS = 10, 2_000
MOST_STEPS_A_UNIT, ENOUGH_EPOCHS, MOST_EPOCHS = 16, 30, 250


@dataclass(frozen=True)
class Situation:
    rows: int
    numbers: int  # number features
    levels: int  # one-hot inputs of the category features
    outputs: int
    is_regression: bool
    core_seconds: float | None  # the job's time, multiplied by the slots
    folds: int | None = None  # if the user chose them


@dataclass(frozen=True)
class Sizer:
    situation: Situation
    folds: int

    @property
    def batch_size(self) -> int:
        rows = self.situation.rows
        return 64 if rows < 2_000 else 128 if rows < 10_000 else 256 if rows < 200_000 else 512

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(
            self.situation.rows * max(1, self.folds - 2) / self.folds / self.batch_size
        )

    def epoch_seconds(self, inputs: int, layers: int, units: int) -> float:
        weights = units * (inputs + (layers - 1) * units + self.situation.outputs)
        a_row = SECONDS_A_ROW + weights * SECONDS_A_ROW_AND_WEIGHT
        if self.situation.rows * self.folds * inputs > MOST_KEPT_INPUTS:
            a_row += inputs * SECONDS_TO_ENCODE_AN_INPUT
        a_step = SECONDS_A_STEP + self.folds * self.batch_size * a_row
        # Validation costs about a step more.
        return (self.steps_an_epoch + 1) * a_step

    def least_seconds(self, inputs: int, layers: int, units: int) -> float:
        """Of a training long enough to justify that width."""
        steps = max(STEPS_A_UNIT * units, min(LEAST_EPOCHS * self.steps_an_epoch, LEAST_STEPS))
        return min(steps / self.steps_an_epoch, MOST_EPOCHS) * self.epoch_seconds(
            inputs, layers, units
        )

    def fit(self, inputs: int, layers: int, seconds: float) -> tuple[int, int]:
        """Units and epochs."""
        widest = max(64, 4 * self.situation.rows**0.5)
        widths = [units for units in WIDTHS if units <= widest]
        affordable = (u for u in widths if self.least_seconds(inputs, layers, u) <= seconds)
        # Fewer units than this cannot tell many classes apart, however long they train.
        units = max(*affordable, widths[0], min(128, 32 * (self.situation.outputs // 8)))
        enough = max(ENOUGH_EPOCHS, MOST_STEPS_A_UNIT * units / self.steps_an_epoch)
        epochs = min(seconds / self.epoch_seconds(inputs, layers, units), enough, MOST_EPOCHS)
        return units, max(1, round(epochs))
