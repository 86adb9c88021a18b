"""A job's trials: what to try next, and when to stop one."""

import math
import time
from collections import deque
from dataclasses import replace

from foldwise.trainers.outcome import Outcome, Scores
from foldwise.trainers.rungs import rung_epochs

from ..records import TrialState
from ..store.rows import StoredTrial
from .context import JobContext
from .errand import Errand
from .judge import Judge
from .ledger import Ledger
from .shelf import Shelf
from .timetable import Timetable
from .work import Report, Train

# A trial with less time than this, or than this share of the best one's, would only be cut.
LEAST_SECONDS, LEAST_SHARE_OF_BEST = 0.1, 0.1
# A search whose trials all fail would otherwise go on failing for its whole time.
MOST_FAILURES_WITHOUT_SUCCESS = 200


class Trials(Errand[Train]):
    """Starts from whatever the store holds, so that resuming and extending need nothing more."""

    def __init__(self, context: JobContext, ledger: Ledger, timetable: Timetable) -> None:
        self._context, self._ledger, self._timetable = context, ledger, timetable
        self._judge = Judge(context.spec.scheduler, context.spec.search.seed)
        self._waiting = deque(ledger.in_state("running"))
        self._is_over = self._is_used_up = False
        scores = {
            t.id: Scores(**dict(t.validation)) for t in ledger.trials.values() if t.validation
        }
        self.shelf = Shelf(
            context.folder / "trials", context.problem, bool(context.spec.ensemble), scores
        )
        for trial in ledger.trials.values():
            context.searcher.claim(trial.config)
            for loss in trial.rungs:
                self._judge.passes(trial.id, loss)
            if trial.validation or trial.state == "failed":
                context.searcher.tell(trial.config, ledger.loss(trial))

    @property
    def has_work(self) -> bool:
        self._is_over = self._is_over or self._is_spent()
        return bool(self._waiting) or not self._is_over

    def reopen(self) -> None:
        self._is_over = self._is_used_up

    def _is_spent(self) -> bool:
        trials, progress = self._ledger.trials, self._ledger.progress
        if len(trials) >= (self._context.spec.search.trials or math.inf):
            return True
        if progress.best_trial is None:
            # However short the time, one trial is started, so that there is a model.
            is_late = bool(trials) and time.time() > self._timetable.search_end
            return is_late or progress.failed >= MOST_FAILURES_WITHOUT_SUCCESS
        least = max(LEAST_SECONDS, LEAST_SHARE_OF_BEST * trials[progress.best_trial].seconds)
        return not self._timetable.has_time(self._timetable.search_end, least)

    def next_work(self) -> Train | None:
        if self._waiting:
            trial = self._waiting.popleft()
        elif (config := self._context.searcher.ask()) is not None:
            trial = self._ledger.open(config)
        else:
            self._is_over = self._is_used_up = True
            return None
        work = self._context.training(f"trial {trial.id}", trial, self._timetable.search_end)
        if self._context.spec.scheduler == "none" or trial.id <= self._context.unjudged:
            return work
        return replace(work, rungs=tuple(rung_epochs(work.config)))

    def put_back(self, work: Train) -> None:
        self._waiting.append(self._ledger.trials[work.trial])

    def on_report(self, work: Train, report: Report) -> bool:
        trial, outcome = self._ledger.trials[work.trial], report.outcome
        self._ledger.advance(trial, report.epochs, report.seconds)
        self._timetable.note(report)
        if report.error:
            self._close(trial, "failed", None, report.error)
            return False
        passes = not outcome or report.was_cut or self._passes(trial, work, report)
        if report.is_over or not passes:
            is_whole = report.is_over and not report.was_cut
            self._close(trial, "completed" if is_whole else "stopped", outcome)
            return False
        self._ledger.save(trial, with_curve=report.checkpoint is not None)
        return True

    def _passes(self, trial: StoredTrial, work: Train, report: Report) -> bool:
        # One that ended early stands at its final score on the later rungs.
        reached = len(work.rungs) if report.is_over else work.rungs.index(trial.epochs) + 1
        loss, passes = self._context.problem.metric.sign * trial.curve[-1]["best_validation"], True
        while len(trial.rungs) < reached:
            trial.rungs.append(loss)
            passes = self._judge.passes(trial.id, loss)
        return passes

    def _close(
        self,
        trial: StoredTrial,
        state: TrialState,
        outcome: Outcome | None,
        error: str | None = None,
    ) -> None:
        if outcome:
            self.shelf.offer(trial.id, outcome)
        self._ledger.close(trial, state, outcome, error)
        self.shelf.tidy()
        self._context.searcher.tell(trial.config, self._ledger.loss(trial))
