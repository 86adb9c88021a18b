"""The trials of a study on users' code, cached in one process and kept in step with the store."""

import math
import operator
import time
from collections import Counter

from foldwise.search_spaces.distributions import Config
from foldwise.search_spaces.study import TrialLog, TrialState

from ..schemas.responses import Progress
from ..schemas.studies import StudySpec
from ..store.rows import StoredTrial
from ..store.store import Store
from .curves import values_at
from .scores import losses_of, sign


class StudyTrialLog(TrialLog[StoredTrial]):
    """Changes are gathered until `take_changes`, so that each call is one transaction.

    Every write of a trial gets the next revision number, by which other processes find it.
    """

    def __init__(self, store: Store, job: str, spec: StudySpec) -> None:
        self._store, self._job, self._objectives = store, job, spec.objectives
        self._trials: dict[int, StoredTrial] = {}
        self._states: dict[int, TrialState] = {}
        self._counts: Counter[str] = Counter()
        self._best: tuple[list[float], int] | None = None  # its losses, and its id
        self._costs: dict[int, list[float]] = {}  # its latest losses on the later objectives
        self._changed: dict[int, StoredTrial] = {}
        self._revision = 0
        self.running: dict[int, StoredTrial] = {}

    @property
    def trials(self) -> dict[int, StoredTrial]:
        return self._trials

    def losses(self, trial: StoredTrial) -> list[float] | None:
        return losses_of(trial, self._objectives)

    def competes(self, trial: int, other: int) -> bool:
        """Not if the other is worse on a later objective, as a larger model is on size."""
        own, theirs = self._costs.get(trial), self._costs.get(other)
        return not (own and theirs) or all(map(operator.le, theirs, own))

    def read_changes(self) -> list[StoredTrial]:
        """The trials that other processes have written since this one last read or wrote."""
        changed = self._store.trials_since(self._job, self._revision)
        for trial in changed:
            self._revision = max(self._revision, trial.revision)
            self._index(trial)
        return changed

    def add(self, config: Config) -> StoredTrial:
        number = len(self._trials) + 1
        trial = StoredTrial(id=number, state="running", config=config, started_at=time.time())
        self.mark_changed(trial)
        return trial

    def finish(self, trial: StoredTrial, state: TrialState) -> None:
        trial.state = state
        self.mark_changed(trial)

    def mark_changed(self, trial: StoredTrial) -> None:
        self._changed[trial.id] = trial
        self._index(trial)

    def take_changes(self) -> list[tuple[StoredTrial, bool]]:
        """Each changed trial, and whether it is new. An ended one's curve is then dropped here."""
        changes = []
        for trial in self._changed.values():
            self._revision += 1
            changes.append(
                (trial.model_copy(update={"revision": self._revision}), not trial.revision)
            )
            trial.revision = self._revision
            if trial.state != "running":
                trial.curve = []
        self._changed = {}
        return changes

    def progress(self, planned: int | None, seconds: float) -> Progress:
        progress = Progress(trials=planned, seconds=round(seconds, 4), **self._counts)
        if self._best:
            progress.best = sign(next(iter(self._objectives.values()))) * self._best[0][0]
            progress.best_trial = self._best[1]
        return progress

    def _index(self, trial: StoredTrial) -> None:
        if trial.id in self._states:
            self._counts[self._states[trial.id]] -= 1
        self._counts[trial.state] += 1
        self._trials[trial.id], self._states[trial.id] = trial, trial.state
        latest = trial.values or (values_at(trial.curve[-1]) if trial.curve else {})
        _, *later = self._objectives.items()
        if later and all(name in latest for name, _ in later):
            self._costs[trial.id] = [sign(direction) * latest[name] for name, direction in later]
        self.running.pop(trial.id, None)
        if trial.state == "running":
            self.running[trial.id] = trial
        elif (losses := self.losses(trial)) and not any(map(math.isnan, losses)):
            # In the order of `front_of`, so that the progress and the result name the same trial.
            self._best = min(self._best or (losses, trial.id), (losses, trial.id))
