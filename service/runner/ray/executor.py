"""Doing a piece of work inside a worker, in slices short enough to be stopped between."""

import gc
import math
import time
import traceback
from collections.abc import Iterator
from dataclasses import asdict

import ray
import torch
from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.exceptions import RayError

from foldwise.trainers.evaluation.trial_result import TrialResult
from foldwise.trainers.models.module_adapter import InvalidModule
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.device import best_precision, prepare_device
from foldwise.trainers.training.trainer import Diverged, Trainer

from ...processes.heap import trim_heap
from ...resources.cluster import ResourceSpec
from .coordinator import read_posting
from .messages import BaselineTask, IdleTask, JobTask, Task, TaskUpdate, TrainTask

# A report costs about a millisecond, so a small network makes many epochs between two.
FIRST_SLICE_SECONDS, SLICE_SECONDS = 0.25, 0.7
# Work gives up its slot only at a checkpoint, so this is also how long a new job may wait.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 2.5, 0.02
IDLE_SECONDS = 10
MAX_CACHED_PROBLEMS = 2


class TaskExecutor:
    def __init__(self, shape: ResourceSpec) -> None:
        self._device = prepare_device(math.ceil(shape.cpus))
        self._coordinator = ray.get_actor("board")
        self._caches: dict[str, ProblemCache] = {}

    def perform(self, work: Task, key: str) -> Iterator[TaskUpdate]:
        began = time.monotonic()
        try:
            if isinstance(work, JobTask):
                self._coordinator.begin.remote(key, ray.get_runtime_context().current_actor)
            _show(work)
            for report in self._reports(work):
                report.seconds = time.monotonic() - began
                yield report
                began = time.monotonic()
                _show(work)
        except RayError:
            # The cluster's fault: the work is lost and goes on elsewhere.
            raise
        except (Exception, SystemExit) as error:
            # Raising would cost the warm actor as well as the trial.
            yield TaskUpdate(is_over=True, error=_explain(error), seconds=time.monotonic() - began)

    def _reports(self, work: Task) -> Iterator[TaskUpdate]:
        if isinstance(work, TrainTask):
            return self._train(work)
        if isinstance(work, BaselineTask):
            return self._score_baselines(work)
        assert isinstance(work, IdleTask)
        return self._wait(work)

    def _wait(self, work: IdleTask) -> Iterator[TaskUpdate]:
        yield TaskUpdate(precision=best_precision(self._device))
        while not ray.get(self._coordinator.wait.remote(work.rings, IDLE_SECONDS)):
            if self._caches:
                self._caches.clear()
                gc.collect()
                trim_heap()
        yield TaskUpdate(is_over=True)

    def _train(self, work: TrainTask) -> Iterator[TaskUpdate]:
        began = time.monotonic()
        slice_end, checkpoint_due = began + FIRST_SLICE_SECONDS, began + CHECKPOINT_SECONDS
        start, checkpoint = (
            read_posting(self._coordinator, key) if key else None
            for key in (work.start, work.checkpoint)
        )
        training = Trainer(self._cache(work), work.config, work.deadline, start, checkpoint)
        report = TaskUpdate()
        for epoch in training.run():
            if epoch:
                report.epochs.append(asdict(epoch))
                if training.is_over or epoch.number in work.rungs:
                    report.outcome = _finite(training.result())
                    report.scoring_seconds = training.seconds_to_score
                    report.is_over, report.was_cut = training.is_over, training.timed_out
            now = time.monotonic()
            if now > checkpoint_due and not report.is_over:
                report.checkpoint = training.checkpoint()
                cost = time.monotonic() - now
                checkpoint_due = now + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            if report.outcome or report.checkpoint or now > slice_end:
                yield report
                report, slice_end = TaskUpdate(), time.monotonic() + SLICE_SECONDS

    def _score_baselines(self, work: BaselineTask) -> Iterator[TaskUpdate]:
        # scikit-learn takes a second and 60 MB, which most workers of a cluster never need.
        from ...evaluation.baselines import Baselines

        deadline = min(work.deadline, time.time() + work.seconds)
        baselines = Baselines(self._cache(work).problem, deadline)
        slice_end = time.monotonic() + SLICE_SECONDS
        for _ in baselines.run():
            if time.monotonic() > slice_end:
                yield TaskUpdate()
                slice_end = time.monotonic() + SLICE_SECONDS
        yield TaskUpdate(is_over=True, was_cut=baselines.was_cut, baselines=baselines.estimates)

    def _cache(self, work: JobTask) -> ProblemCache:
        cache = self._caches.pop(work.problem, None)
        if cache is None:
            for key in list(self._caches)[: 1 - MAX_CACHED_PROBLEMS]:
                del self._caches[key]
            cache = ProblemCache(read_posting(self._coordinator, work.problem), self._device)
        self._caches[work.problem] = cache
        return cache


def _finite(outcome: TrialResult) -> TrialResult:
    if not all(
        math.isfinite(s.mean + s.std) for s in (outcome.train, outcome.validation, outcome.test)
    ):
        raise Diverged(
            "Training diverged: its predictions are not finite. Lower the learning rate."
        )
    return outcome


def _explain(error: BaseException) -> str:
    if isinstance(error, Diverged | InvalidModule):
        return str(error)
    # On a CPU, torch's error has no class of its own.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        return f"The trial ran out of memory. Lower units or batch_size. ({error})"
    return traceback.format_exc()


def _show(work: Task) -> None:
    """The dashboard lists workers by their titles, which Ray resets for every call."""
    setproctitle(f"ray::foldwise {work.title}")
