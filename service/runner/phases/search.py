"""Running a job's study: its trials become tasks for as long as there is time."""

import time
from dataclasses import replace

from foldwise.search_spaces.early_stopping import EarlyStopper
from foldwise.search_spaces.study import MAX_FAILURES_WITHOUT_SUCCESS, Study, TrialState
from foldwise.trainers.evaluation.selection import Costs, costs_no_more
from foldwise.trainers.evaluation.trial_result import FoldScores, TrialResult
from foldwise.trainers.learners.registry import learner_for

from ...store.rows import StoredTrial
from ..candidate_store import CandidateStore
from ..job_context import JobContext
from ..tasks import TaskUpdate, TrainTask
from ..time_budget import JobTimeBudget
from ..trial_log import DatasetTrialLog
from .base import JobPhase

# A trial with less time than this, or than this fraction of the best one's, would only time out.
MIN_SECONDS, MIN_FRACTION_OF_BEST = 0.1, 0.1


class SearchPhase(JobPhase[TrainTask]):
    def __init__(self, context: JobContext, log: DatasetTrialLog, budget: JobTimeBudget) -> None:
        self._context, self._log, self._budget = context, log, budget
        spec, self._is_over = context.spec, False
        # Of running trials too, from their first rung.
        self._costs = {t.id: log.costs(t) for t in log.trials.values() if t.validation}
        self._families = {t.id: learner_for(t.config) for t in log.trials.values()}
        stopper = EarlyStopper(spec.scheduler, spec.search.seed, self._competes)
        self._study = Study(context.sampler, stopper, log, spec.search.trials)
        scores = {
            t.id: FoldScores(**dict(t.validation)) for t in log.trials.values() if t.validation
        }
        self.candidates = CandidateStore(
            context.folder / "trials",
            context.problem,
            bool(spec.ensemble),
            scores,
            self._costs,
            self._families,
        )

    @property
    def has_task(self) -> bool:
        if self._context.delivering:
            return False
        self._is_over = self._is_over or not self._can_start_a_trial()
        return bool(self._study.interrupted) or not self._is_over

    def reopen(self) -> None:
        self._is_over = False

    def _competes(self, trial: int, other: int) -> bool:
        """Families learn at different paces, so a rung of one says little about another."""
        is_alike = self._families[trial] is self._families[other]
        return is_alike and (not self._context.spec.costs or self._is_no_cheaper(trial, other))

    def _is_no_cheaper(self, trial: int, other: int) -> bool:
        """Larger or slower trials usually score better, and must not get a small one stopped."""
        own, theirs = self._costs.get(trial), self._costs.get(other)
        return bool(own and theirs and costs_no_more(theirs, own))

    def _can_start_a_trial(self) -> bool:
        trials, progress = self._log.trials, self._log.progress
        if not self._study.has_new_trials:
            return False
        if progress.best_trial is None:
            # However short the time, one trial is started, so that there is a model.
            is_late = bool(trials) and time.time() > self._budget.search_end
            return not is_late and progress.failed < MAX_FAILURES_WITHOUT_SUCCESS
        needed = max(MIN_SECONDS, MIN_FRACTION_OF_BEST * trials[progress.best_trial].seconds)
        return self._budget.has_time(self._budget.search_end, needed)

    def next_task(self) -> TrainTask | None:
        if not (trial := self._study.ask()):
            return None
        self._families[trial.id] = learner = learner_for(trial.config)
        task = self._context.train_task(f"trial {trial.id}", trial, self._budget.search_end)
        task = replace(task, schema=self._context.schema_key)
        if self._context.spec.scheduler == "none" or trial.id <= self._context.n_protected_trials:
            return task
        return replace(task, rungs=tuple(learner.rung_epochs(trial.config)))

    def requeue(self, task: TrainTask) -> None:
        self._study.interrupted.append(self._log.trials[task.trial])

    def on_update(self, task: TrainTask, update: TaskUpdate) -> bool:
        trial, should_continue = self._log.trials[task.trial], True
        self._log.add_epochs(trial, update.epochs, update.seconds)
        if update.error:
            trial.error = update.error
            self._study.tell(trial, "failed")
            return False
        if result := update.result:
            self._budget.scoring_seconds = update.scoring_seconds
            self._costs[trial.id] = self._costs_of(result, update.latency)
            if not update.timed_out:
                # A trial that ended by itself counts with its final score at the later rungs.
                reached = len(task.rungs) if update.is_over else task.rungs.index(trial.epochs) + 1
                loss = self._context.problem.metric.sign * trial.curve[-1]["best_validation"]
                should_continue = self._study.report(trial, reached, loss)
            if update.is_over or not should_continue:
                is_complete = update.is_over and not update.timed_out
                self._finish(trial, "completed" if is_complete else "stopped", result)
                return False
        self._log.save(trial, with_curve=update.checkpoint is not None)
        return True

    def _costs_of(self, result: TrialResult, latency: float | None) -> Costs:
        # The delivered model holds every fold model.
        size = len(self._context.problem.splits.folds) * result.remaining_weights
        costs = {"size": size, "latency": latency or 0.0}
        return tuple(costs[name] for name in self._context.spec.costs)

    def _finish(self, trial: StoredTrial, state: TrialState, result: TrialResult) -> None:
        self.candidates.add_if_shortlisted(trial.id, result)
        self._log.set_scores(trial, result, self._costs[trial.id])
        self._study.tell(trial, state)
        self.candidates.evict()
