"""One running job: its errands, and what becomes of work that loses its slot.

Not thread-safe: the dispatcher's lock covers it.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..resources.disk import atomic_write
from ..store.store import Store
from .job_context import JobContext
from .phases.base import JobPhase
from .phases.baselines import BaselinePhase
from .phases.refit import RefitPhase
from .phases.search import SearchPhase
from .ray.messages import JobTask, TaskUpdate, TrainTask
from .time_budget import JobTimeBudget
from .trial_log import TrialLog
from .watchdog import Reason

# A worker that dies this often without progress is being killed by its work.
MAX_LOSSES = 4
# A generous time for one pass over the table, for each value in it and each fold.
SECONDS_PER_VALUE, SECONDS_AFTER_A_LOSS = 3e-7, 60
STUCK = "An own model may be stuck in `forward`, or a step may be too large for this machine."


class JobRun:
    def __init__(self, context: JobContext, store: Store, began: float) -> None:
        self.context, self.is_cancelled = context, context.job.is_cancelled
        self.trial_log = TrialLog(store, context.job, context.problem.metric.sign, began)
        self._time_budget = time_budget = JobTimeBudget(context, self.trial_log)
        self.trials = SearchPhase(context, self.trial_log, time_budget)
        self.baseline_phase = BaselinePhase(context, store, time_budget)
        self.refits = RefitPhase(context, self.trial_log, time_budget, self.trials)
        self.has_begun = False
        self._held: dict[str, JobPhase[Any]] = {}  # by the work's title
        self._losses: Counter[str] = Counter()

    @property
    def busy(self) -> int:
        return len(self._held)

    @property
    def has_work(self) -> bool:
        return self._next_phase() is not None

    @property
    def is_settled(self) -> bool:
        return not self.busy and not self.has_work

    def next_work(self) -> JobTask | None:
        while phase := self._next_phase():
            if work := phase.next_work():
                phase.busy += 1
                self._held[work.title], self.has_begun = phase, True
                return self._with_checkpoint(work)
        return None

    def on_report(self, work: JobTask, report: TaskUpdate, is_slot_wanted: bool = False) -> bool:
        """Whether the work keeps its slot."""
        if not self._held[work.title].on_report(work, report) or self.is_cancelled:
            self._checkpoint_file(work).unlink(missing_ok=True)
            self._release(work)
            if self.is_settled and not self.is_cancelled and self._time_budget.renew():
                self.trials.reopen()
                self.refits.reopen()
            return False
        if report.checkpoint:
            self._save_checkpoint(work, report.checkpoint)
            del self._losses[work.title]
        if is_slot_wanted:
            self._release(work).put_back(work)
        return not is_slot_wanted

    def silence_allowed(self, work: JobTask) -> float:
        """How long a first step, or scoring, may take on this table."""
        size, folds = self.context.profile, len(self.context.problem.splits.folds)
        values = size.rows * (size.numbers + size.levels + size.pixels + size.characters + 100)
        losses = self._losses[work.title]
        return values * folds * SECONDS_PER_VALUE + losses * SECONDS_AFTER_A_LOSS

    def on_loss(self, work: JobTask, cause: str, killed_for: Reason | None = None) -> None:
        """Its worker died, or was killed for its silence."""
        self._losses[work.title] += 1
        if killed_for == "deadline":
            error = f"It did not stop at its deadline, and was killed. {STUCK}"
        elif self.is_cancelled or self._losses[work.title] < MAX_LOSSES:
            self._release(work).put_back(work)
            return
        elif killed_for:
            error = f"It kept other jobs from its slot {MAX_LOSSES} times, and was killed. {STUCK}"
        else:
            error = (
                f"The worker died {MAX_LOSSES} times, most likely out of memory. "
                f"Lower units or batch_size. The last cause: {cause}"
            )
        self.on_report(work, TaskUpdate(is_over=True, error=error))

    def _next_phase(self) -> JobPhase[Any] | None:
        # A trial goes first, so that there is soon something to see.
        early = [self.baseline_phase] if self.has_begun or self.context.slots == 1 else []
        phases: list[JobPhase[Any]] = [*early, self.trials, self.baseline_phase, self.refits]
        return None if self.is_cancelled else next((e for e in phases if e.has_work), None)

    def _release(self, work: JobTask) -> JobPhase[Any]:
        phase = self._held.pop(work.title)
        phase.busy -= 1
        if isinstance(work, TrainTask) and work.checkpoint:
            self.context.notes.take_down(work.checkpoint)
        return phase

    def _with_checkpoint(self, work: JobTask) -> JobTask:
        file = self._checkpoint_file(work)
        if not (isinstance(work, TrainTask) and file.exists()):
            return work
        return replace(work, checkpoint=self.context.notes.post(work.title, file.read_bytes()))

    def _save_checkpoint(self, work: JobTask, checkpoint: bytes) -> None:
        file = self._checkpoint_file(work)
        file.parent.mkdir(exist_ok=True)
        with atomic_write(file) as draft:
            draft.write(checkpoint)

    def _checkpoint_file(self, work: JobTask) -> Path:
        return self.context.folder / "checkpoints" / work.title.replace(" ", "-")
