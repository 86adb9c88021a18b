"""One running job: what it wants done next, and what it makes of each report.

Not thread-safe: the dispatcher's lock covers it.
"""

import math
import time
from collections import Counter, deque

from foldwise.search_spaces.settings import DEFAULTS
from foldwise.trainers.config import TrainConfig
from foldwise.trainers.outcome import Outcome, Scores
from foldwise.trainers.rungs import rung_epochs

from ..notices import Notice
from ..records import TrialState
from ..store.rows import StoredTrial
from ..store.store import Store
from .context import JobContext
from .judge import RUNGS, Judge
from .ledger import Ledger
from .shelf import Shelf
from .work import JobWork, Report, ScoreBaselines, TrainTrial

BASELINE_SHARE, MOST_BASELINE_SECONDS = 0.1, 60
LEAST_TRIAL_SECONDS = 0.1
DELIVERY_SECONDS, DELIVERY_SECONDS_A_VALUE = 0.2, 5e-7
# A worker that dies this often on one piece of work is being killed by it.
MOST_LOSSES = 3
# A search whose trials all fail would otherwise go on failing for its whole time.
MOST_FAILURES_WITHOUT_SUCCESS = 200


class JobSearch:
    def __init__(self, context: JobContext, store: Store, began: float) -> None:
        self.context, self._store = context, store
        job, spec, problem = context.job, context.spec, context.problem
        self.ledger = ledger = Ledger(store, job, problem.metric.sign, began)
        self.baselines, self.notices = job.baselines, list(job.warnings)
        self.is_cancelled = job.is_cancelled
        self.busy = 0
        self._judge = Judge(spec.scheduler, spec.search.seed)
        self._losses: Counter[str] = Counter()
        self._is_used_up = False
        self._wants_baselines = spec.baselines and job.baselines is None
        self._interrupted = deque(ledger.in_state("running"))
        values = len(problem.inputs) * problem.targets.outputs
        reserve = min(context.seconds / 4, DELIVERY_SECONDS + values * DELIVERY_SECONDS_A_VALUE)
        self._deadline = ledger.began + context.seconds - reserve

        scores = {
            t.id: Scores(**dict(t.validation)) for t in ledger.trials.values() if t.validation
        }
        self.shelf = Shelf(context.folder / "trials", problem, bool(spec.ensemble), scores)
        for trial in ledger.trials.values():
            context.searcher.claim(trial.config)
            for loss in trial.rungs:
                self._judge.passes(trial.id, loss)
            if trial.validation or trial.state == "failed":
                context.searcher.tell(trial.config, ledger.loss(trial))

    @property
    def has_work(self) -> bool:
        if self.is_cancelled:
            return False
        return self._wants_baselines or bool(self._interrupted) or self._wants_trial

    @property
    def is_settled(self) -> bool:
        return not self.busy and not self.has_work

    @property
    def _wants_trial(self) -> bool:
        progress = self.ledger.progress
        is_hopeless = progress.best is None and progress.failed >= MOST_FAILURES_WITHOUT_SUCCESS
        # However short the time, one trial is started, so that there is a model.
        is_late = bool(self.ledger.trials) and time.time() > self._deadline - LEAST_TRIAL_SECONDS
        is_spent = len(self.ledger.trials) >= (self.context.spec.search.trials or math.inf)
        return not (self._is_used_up or is_hopeless or is_late or is_spent)

    def next_work(self) -> JobWork | None:
        work: JobWork | None = None
        if self._interrupted:
            work = self._training(self._interrupted.popleft())
        elif self._wants_baselines and (self.ledger.trials or self.context.slots == 1):
            work = self._scoring_baselines()
        elif self._wants_trial:
            config = self.context.searcher.ask()
            self._is_used_up = config is None
            work = None if config is None else self._training(self.ledger.open(config))
        self.busy += work is not None
        return work

    def on_report(self, work: JobWork, report: Report) -> bool:
        """Whether the work should go on."""
        if isinstance(work, TrainTrial):
            goes_on = self._on_training(work, report)
        else:
            goes_on = not report.is_over and not self.is_cancelled
            if report.is_over:
                self._on_baselines(report)
        self.busy -= not goes_on
        return goes_on

    def on_loss(self, work: JobWork, cause: str) -> None:
        """Its worker died."""
        self._losses[work.title] += 1
        if self._losses[work.title] >= MOST_LOSSES:
            error = (
                f"The worker died {MOST_LOSSES} times, most likely for lack of memory. "
                f"Lower units or batch_size. The last cause: {cause}"
            )
            self.on_report(work, Report(is_over=True, error=error))
            return
        self.busy -= 1
        if isinstance(work, TrainTrial):
            self._interrupted.append(self.ledger.trials[work.trial])
        else:
            self._wants_baselines = True

    def _training(self, trial: StoredTrial) -> TrainTrial:
        context, config = self.context, TrainConfig(**DEFAULTS | trial.config)  # type: ignore[arg-type]
        trial.curve = []
        return TrainTrial(
            shape=context.shape,
            job=context.job.id,
            problem=context.problem_key,
            deadline=self._deadline,
            trial=trial.id,
            config=config,
            rungs=() if context.spec.scheduler == "none" else tuple(rung_epochs(config)),
        )

    def _scoring_baselines(self) -> ScoreBaselines:
        context, self._wants_baselines = self.context, False
        return ScoreBaselines(
            shape=context.shape,
            job=context.job.id,
            problem=context.problem_key,
            deadline=self._deadline,
            seconds=min(
                MOST_BASELINE_SECONDS, BASELINE_SHARE * context.seconds * min(context.slots, 5)
            ),
        )

    def _on_training(self, work: TrainTrial, report: Report) -> bool:
        trial, outcome = self.ledger.trials[work.trial], report.outcome
        self.ledger.advance(trial, report.epochs, report.seconds)
        if report.error:
            return self._close(trial, "failed", None, report.error)
        passes = True
        if outcome and work.rungs and not report.was_cut:
            # One that ended early stands at its final score on the later rungs.
            reached = RUNGS if report.is_over else work.rungs.index(trial.epochs) + 1
            loss = self.context.problem.metric.sign * report.epochs[-1]["best_validation"]
            while len(trial.rungs) < reached:
                trial.rungs.append(loss)
                passes = self._judge.passes(trial.id, loss)
        if report.is_over and not report.was_cut:
            return self._close(trial, "completed", outcome)
        if report.is_over or not passes or self.is_cancelled:
            return self._close(trial, "stopped", outcome)
        self.ledger.save(trial)
        return True

    def _close(
        self,
        trial: StoredTrial,
        state: TrialState,
        outcome: Outcome | None,
        error: str | None = None,
    ) -> bool:
        if outcome and not all(
            math.isfinite(s.mean + s.std) for s in (outcome.train, outcome.validation, outcome.test)
        ):
            state, outcome = "failed", None
            error = "Training diverged: its predictions are not finite. Lower the learning rate."
        if outcome:
            self.shelf.offer(trial.id, outcome)
        self.ledger.close(trial, state, outcome, error)
        self.shelf.tidy()
        if outcome or error:
            self.context.searcher.tell(trial.config, self.ledger.loss(trial))
        return False

    def _on_baselines(self, report: Report) -> None:
        self.baselines = report.baselines
        if report.error:
            cause = report.error.strip().splitlines()[-1]
            self.notices.append(Notice(code="baselines", message=f"The baselines failed: {cause}"))
        elif report.was_cut:
            message = (
                "To fit the time, the baselines had fewer rows or rounds than they could use, so "
                "they may score better when given longer."
            )
            self.notices.append(Notice(code="baselines", message=message))
        self._store.update_job(self.context.job.id, baselines=self.baselines, warnings=self.notices)
