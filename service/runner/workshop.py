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

from foldwise.trainers.feed import Workbench
from foldwise.trainers.hardware import best_precision, prepare_device
from foldwise.trainers.modules import BadModule
from foldwise.trainers.outcome import Outcome
from foldwise.trainers.training import Diverged, Training

from ..cluster import Shape
from ..processes.memory import trim_heap
from .board import read_posting
from .work import JobWork, Report, ScoreBaselines, Train, Wait, Work

# A report costs about a millisecond, so a small network makes many epochs between two.
FIRST_SLICE_SECONDS, SLICE_SECONDS = 0.25, 0.7
# Work gives up its slot only at a checkpoint, so this is also how long a new job may wait.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 2.5, 0.02
IDLE_SECONDS = 10
MOST_WORKBENCHES = 2


class Workshop:
    def __init__(self, shape: Shape) -> None:
        self._device = prepare_device(math.ceil(shape.cpus))
        self._board = ray.get_actor("board")
        self._benches: dict[str, Workbench] = {}

    def perform(self, work: Work, key: str) -> Iterator[Report]:
        began = time.monotonic()
        try:
            if isinstance(work, JobWork):
                self._board.begin.remote(key, ray.get_runtime_context().current_actor)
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
            yield Report(is_over=True, error=_explain(error), seconds=time.monotonic() - began)

    def _reports(self, work: Work) -> Iterator[Report]:
        if isinstance(work, Train):
            return self._train(work)
        if isinstance(work, ScoreBaselines):
            return self._score_baselines(work)
        assert isinstance(work, Wait)
        return self._wait(work)

    def _wait(self, work: Wait) -> Iterator[Report]:
        yield Report(precision=best_precision(self._device))
        while not ray.get(self._board.wait.remote(work.rings, IDLE_SECONDS)):
            if self._benches:
                self._benches.clear()
                gc.collect()
                trim_heap()
        yield Report(is_over=True)

    def _train(self, work: Train) -> Iterator[Report]:
        began = time.monotonic()
        slice_end, checkpoint_due = began + FIRST_SLICE_SECONDS, began + CHECKPOINT_SECONDS
        start, checkpoint = (
            read_posting(self._board, key) if key else None for key in (work.start, work.checkpoint)
        )
        training = Training(self._bench(work), work.config, work.deadline, start, checkpoint)
        report = Report()
        for epoch in training.run():
            if epoch:
                report.epochs.append(asdict(epoch))
                if training.is_over or epoch.number in work.rungs:
                    report.outcome = _finite(training.outcome())
                    report.scoring_seconds = training.seconds_to_score
                    report.is_over, report.was_cut = training.is_over, training.was_cut
            now = time.monotonic()
            if now > checkpoint_due and not report.is_over:
                report.checkpoint = training.checkpoint()
                cost = time.monotonic() - now
                checkpoint_due = now + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            if report.outcome or report.checkpoint or now > slice_end:
                yield report
                report, slice_end = Report(), time.monotonic() + SLICE_SECONDS

    def _score_baselines(self, work: ScoreBaselines) -> Iterator[Report]:
        # scikit-learn takes a second and 60 MB, which most workers of a cluster never need.
        from ..scoring.baselines import Baselines

        deadline = min(work.deadline, time.time() + work.seconds)
        baselines = Baselines(self._bench(work).problem, deadline)
        slice_end = time.monotonic() + SLICE_SECONDS
        for _ in baselines.run():
            if time.monotonic() > slice_end:
                yield Report()
                slice_end = time.monotonic() + SLICE_SECONDS
        yield Report(is_over=True, was_cut=baselines.was_cut, baselines=baselines.estimates)

    def _bench(self, work: JobWork) -> Workbench:
        bench = self._benches.pop(work.problem, None)
        if bench is None:
            for key in list(self._benches)[: 1 - MOST_WORKBENCHES]:
                del self._benches[key]
            bench = Workbench(read_posting(self._board, work.problem), self._device)
        self._benches[work.problem] = bench
        return bench


def _finite(outcome: Outcome) -> Outcome:
    if not all(
        math.isfinite(s.mean + s.std) for s in (outcome.train, outcome.validation, outcome.test)
    ):
        raise Diverged(
            "Training diverged: its predictions are not finite. Lower the learning rate."
        )
    return outcome


def _explain(error: BaseException) -> str:
    if isinstance(error, Diverged | BadModule):
        return str(error)
    # On a CPU, torch's error has no class of its own.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        return f"The trial ran out of memory. Lower units or batch_size. ({error})"
    return traceback.format_exc()


def _show(work: Work) -> None:
    """The dashboard lists workers by their titles, which Ray resets for every call."""
    setproctitle(f"ray::foldwise {work.title}")
