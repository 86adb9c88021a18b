"""Running a task inside a worker, with updates often enough that it can be stopped quickly."""

import functools
import gc
import math
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict

import ray
from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.exceptions import RayError

from foldwise.trainers.config import Precision
from foldwise.trainers.evaluation.trial_result import TrialResult
from foldwise.trainers.inference.latency import measure_latency
from foldwise.trainers.learners.base import Learner, StartFit, TrialError
from foldwise.trainers.learners.registry import learner_for

from ...processes.heap import trim_heap
from ...processes.imports import gc_paused
from ..tasks import BaselineTask, IdleTask, ObjectiveTask, Task, TaskUpdate, TrainTask
from .coordinator import ACTOR_NAME, get_object

# An update costs about a millisecond, so a small network trains many epochs between two.
FIRST_UPDATE_SECONDS, UPDATE_SECONDS = 0.25, 0.7
# A task gives up its slot only at a checkpoint, so this is also how long a new job may wait.
CHECKPOINT_SECONDS, MAX_CHECKPOINT_OVERHEAD = 2.5, 0.02
IDLE_SECONDS = 10
MAX_CACHED_PROBLEMS = 2
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class TaskExecutor:
    def __init__(self, cpus: float) -> None:
        self._threads = math.ceil(cpus)
        self._coordinator = ray.get_actor(ACTOR_NAME)
        self._problem = functools.lru_cache(MAX_CACHED_PROBLEMS)(
            functools.partial(get_object, self._coordinator)
        )
        self._prepared = functools.lru_cache(MAX_CACHED_PROBLEMS)(self._prepare)
        # Cached, since a function keeps its process from one trial to the next.
        self._objective = functools.cache(functools.partial(get_object, self._coordinator))

    def run(self, task: Task, key: str) -> Iterator[TaskUpdate]:
        started = time.monotonic()
        try:
            _set_title(task)
            for update in self._updates(task, key):
                update.seconds = time.monotonic() - started
                yield update
                started = time.monotonic()
                _set_title(task)
        except RayError:
            # The cluster's fault: the task is lost, and goes on elsewhere.
            raise
        except (Exception, SystemExit) as error:
            # Raising would cost the started worker as well as the trial.
            seconds = time.monotonic() - started
            yield TaskUpdate(is_over=True, error=_explain(error), seconds=seconds)

    def _updates(self, task: Task, key: str) -> Iterator[TaskUpdate]:
        if isinstance(task, IdleTask):
            return self._idle(task)
        self._coordinator.register.remote(key, ray.get_runtime_context().current_actor)
        if isinstance(task, ObjectiveTask):
            return self._run_objective(task)
        if isinstance(task, BaselineTask):
            return self._score_baselines(task)
        assert isinstance(task, TrainTask)
        return self._train(task)

    def _idle(self, task: IdleTask) -> Iterator[TaskUpdate]:
        yield TaskUpdate(precision=_load_torch(self._threads) if task.loads_torch else "float32")
        while not ray.get(self._coordinator.wait.remote(task.notifications, IDLE_SECONDS)):
            if self._prepared.cache_info().currsize:
                self._prepared.cache_clear()
                self._problem.cache_clear()
                gc.collect()
                trim_heap()
        yield TaskUpdate(is_over=True)

    def _run_objective(self, task: ObjectiveTask) -> Iterator[TaskUpdate]:
        variables = dict.fromkeys(THREAD_VARIABLES, str(self._threads))
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, ray.get_gpu_ids()))
        with closing(self._objective(task.objective).run(task.trial, variables)) as run:
            try:
                reports = next(run)
                while True:
                    yield TaskUpdate(reports=reports)
                    reports = run.send(ray.get(self._coordinator.has.remote(task.stop)))
            except StopIteration as end:
                yield TaskUpdate(is_over=True, told=end.value)

    def _prepare(self, problem: str, learner: Learner) -> StartFit:
        _load_torch(self._threads)
        return learner.prepare(self._problem(problem), self._threads)

    def _train(self, task: TrainTask) -> Iterator[TaskUpdate]:
        now = time.monotonic()
        update_due, checkpoint_due = now + FIRST_UPDATE_SECONDS, now + CHECKPOINT_SECONDS
        refit_from, checkpoint, schema = (
            get_object(self._coordinator, key) if key else None
            for key in (task.refit_from, task.checkpoint, task.schema)
        )
        start_fit = self._prepared(task.problem, learner_for(task.config))
        fit, update = start_fit(task.config, task.deadline, refit_from, checkpoint), TaskUpdate()
        # By the number of weights: it changes only when a model is pruned or grows.
        latencies: dict[int, float] = {}
        for epoch in fit.run():
            if epoch:
                update.epochs.append(asdict(epoch))
                if fit.is_over or epoch.number in task.rungs:
                    update.result = result = _finite(fit.result())
                    if schema and result.remaining_weights not in latencies:
                        latencies[result.remaining_weights] = measure_latency(
                            self._problem(task.problem), schema, task.config, result.artifacts
                        )
                    update.latency = latencies.get(result.remaining_weights)
                    update.scoring_seconds = fit.seconds_to_score
                    update.is_over, update.timed_out = fit.is_over, fit.timed_out
            now = time.monotonic()
            if now > checkpoint_due and not update.is_over:
                update.checkpoint = fit.checkpoint()
                cost = time.monotonic() - now
                checkpoint_due = now + max(CHECKPOINT_SECONDS, cost / MAX_CHECKPOINT_OVERHEAD)
            if update.result or update.checkpoint or now > update_due:
                yield update
                update, update_due = TaskUpdate(), time.monotonic() + UPDATE_SECONDS

    def _score_baselines(self, task: BaselineTask) -> Iterator[TaskUpdate]:
        _load_torch(self._threads)
        # scikit-learn takes a second and 60 MB, which most workers of a cluster never need.
        from ...evaluation.baselines import Baselines

        deadline = min(task.deadline, time.time() + task.seconds)
        baselines = Baselines(get_object(self._coordinator, task.problem), deadline)
        update_due = time.monotonic() + UPDATE_SECONDS
        for _ in baselines.run():
            if time.monotonic() > update_due:
                yield TaskUpdate()
                update_due = time.monotonic() + UPDATE_SECONDS
        yield TaskUpdate(is_over=True, timed_out=baselines.was_cut, baselines=baselines.estimates)


@functools.cache
def _load_torch(threads: int) -> Precision:
    """Done while the worker is idle, if possible, since it takes longer than a small search."""
    with gc_paused():
        from foldwise.trainers.training import device, trainer  # noqa: F401

    return device.best_precision(device.prepare_device(threads))


def _finite(result: TrialResult) -> TrialResult:
    if all(math.isfinite(s.mean + s.std) for s in (result.train, result.validation, result.test)):
        return result
    raise TrialError("Training diverged: its predictions are not finite. Lower the learning rate.")


def _explain(error: BaseException) -> str:
    if isinstance(error, TrialError):
        return str(error)
    # torch raises a RuntimeError, with the first phrase on a CPU and the second on a GPU.
    if isinstance(error, MemoryError) or re.search("allocate memory|out of memory", str(error)):
        return f"The trial ran out of memory. Lower units, batch_size or num_leaves. ({error})"
    return traceback.format_exc()


def _set_title(task: Task) -> None:
    """The dashboard lists workers by their process titles, which Ray resets for every call."""
    setproctitle(f"ray::foldwise {task.title}")
