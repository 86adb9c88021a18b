"""Training one configuration: all its members in step, each kept at its best validation epoch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from . import checkpoints
from .arrays import Arrays
from .clock import Clock
from .config import TrainConfig
from .data import Rows
from .feed import Workbench
from .initial import drawn_weights, earlier_weights
from .last_fit import last_fit_config, starts_afresh
from .outcome import Outcome
from .passes import Passes, padded
from .resizing import Growth, Pruning, Resizer
from .roster import Roster
from .rounds import Diverged, Round
from .scoring import score_members
from .stack import Stack
from .standings import Standings

__all__ = ["Diverged", "Epoch", "Training"]

# The speed of scoring is first measured on a few chunks, and the metrics then add a little.
TIMED_CHUNKS, SCORING_MARGIN = 8, 1.15


@dataclass(frozen=True)
class Epoch:
    """Means over the rotations. A member that patience has stopped counts as it last stood."""

    number: int
    train_loss: float
    validation_loss: float
    validation: float  # in the job's metric
    best_validation: float


class Training:
    """Iterate over `run()` to train; call `outcome()` or `checkpoint()` after any of its items.

    The schedule runs out by `deadline`, a `time.time()`, even if the epochs do not. Given `start`,
    an earlier outcome's networks, this is their last fit (see `last_fit`). Given `checkpoint` with
    the same `config` and `start`, it goes on from there; `is_resumed` says whether it could.
    """

    def __init__(
        self,
        bench: Workbench,
        config: TrainConfig,
        deadline: float = math.inf,
        start: Arrays | None = None,
        checkpoint: bytes | None = None,
    ) -> None:
        splits, is_last_fit = bench.problem.splits, start is not None
        self._config = config if start is None else last_fit_config(splits, config, start)
        if is_last_fit and starts_afresh(splits, config):
            bench, start = bench.for_last_fit(), None
        self._bench, self._purpose = bench, f"{self._config} {is_last_fit}"
        saved = checkpoints.load(checkpoint, bench, self._purpose) if checkpoint else None
        if saved:
            vars(self).update(saved)
        else:
            self._begin(start, is_last_fit)
        self._deadline, self.is_resumed = deadline, bool(saved)
        if deadline < math.inf and not self._passes.seconds_a_row:
            self._time_scoring()
        self._clock.resume(deadline)

    @property
    def is_over(self) -> bool:
        return self.was_cut or (self._round.is_over and not self._resizers)

    @property
    def seconds_to_score(self) -> float:
        """What stopping now would still take."""
        return SCORING_MARGIN * self._roster.scored_rows * self._passes.seconds_a_row

    def run(self) -> Iterator[Epoch | None]:
        """Yield each epoch as it ends, and None between the chunks of longer work.

        The last item is an epoch.
        """
        while not self.is_over:
            self._clock.reserve(self.seconds_to_score)
            if self._round.is_over:
                self._resize()
                yield self._epoch() if self.was_cut else None
            elif self._round.advance(self._clock):
                self.epochs += 1
                if self._round.is_over:
                    self._end_round()
                yield self._epoch()
            else:
                yield None

    def outcome(self) -> Outcome:
        return score_members(
            self._bench.problem, self._config, self._passes, self._roster, self._kept
        )

    def checkpoint(self) -> bytes:
        return checkpoints.save(vars(self), self._bench, self._purpose)

    def _begin(self, start: Arrays | None, is_last_fit: bool) -> None:
        bench, config = self._bench, self._config
        self._roster = roster = Roster(bench, config, is_last_fit)
        self._passes = passes = Passes(bench, config, roster.batch_rows)
        self.epochs, self.was_cut, self._clock = 0, False, Clock(math.inf)
        self._resizers: list[Resizer] = []  # those still to finish, in order
        weights = self._first_weights() if start is None else earlier_weights(passes, start)
        # What would be delivered now. A later round changes it only once it has been judged.
        self._kept = Standings(weights)
        self._begin_round(config, self._kept, roster.members)
        if start is not None:
            self._round.validate()

    def _first_weights(self) -> Stack:
        config, passes = self._config, self._passes
        weights = drawn_weights(config, passes, self._roster.streams)
        if config.growth:
            growth = Growth(config, passes, weights)
            self._resizers.append(growth)
            weights = growth.seedlings()
        if config.pruning != "none":
            self._resizers.append(Pruning(config, passes, self._roster))
        return weights

    def _begin_round(self, config: TrainConfig, standings: Standings, members: Rows) -> None:
        self._round = Round(self._bench, config, self._passes, self._roster, standings, members)

    def _end_round(self) -> None:
        self.was_cut, resizers, tried = self._round.was_cut, self._resizers, self._round.standings
        if tried is not self._kept:
            resizers[0].judge(self._kept, tried)
        elif resizers:
            resizers[0].begin(self._kept)
        while resizers and not len(resizers[0].members):
            del resizers[0]
            if resizers:
                resizers[0].begin(self._kept)

    def _resize(self) -> None:
        resizer = self._resizers[0]
        weights = resizer.propose(self._kept)
        self.was_cut = self._clock.used() >= 1
        if weights and not self.was_cut:
            members = resizer.members
            self._begin_round(resizer.config, self._kept.reopened(members, weights), members)
            self._round.validate()  # retraining may only overfit
            self._clock = Clock(self._deadline)  # each round has a whole schedule

    def _epoch(self) -> Epoch:
        sign, now = self._bench.problem.metric.sign, self._round.standings
        leaders = self._kept.leaders(self._roster.rotations)
        score, loss = now.latest[leaders].mean(axis=0).tolist()
        best = float(self._kept.lowest[leaders, 0].mean())
        train_loss = float(now.train_loss[leaders].mean())
        return Epoch(self.epochs, train_loss, loss, sign * score, sign * best)

    def _time_scoring(self) -> None:
        members, passes = self._roster.members, self._passes
        rows = padded(self._roster.stopping)[:, : TIMED_CHUNKS * passes.chunk_rows(len(members))]
        passes.outputs(self._kept.weights, rows, members)
