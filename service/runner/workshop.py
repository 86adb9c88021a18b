"""Doing a piece of work inside a worker, in slices short enough to be stopped between."""

import math
import time
import traceback
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import ray
from ray._raylet import setproctitle  # type: ignore[attr-defined]

from foldwise.trainers.feed import Workbench
from foldwise.trainers.hardware import best_precision, prepare_device
from foldwise.trainers.training import Diverged, Training

from ..cluster import Shape
from .baselines import Baselines
from .work import JobWork, Report, ScoreBaselines, TrainTrial, Wait, Work

# A report costs about a millisecond, so a small network makes many epochs between two.
SLICE_SECONDS = 0.25
IDLE_SECONDS = 10
MOST_WORKBENCHES = 2


class Workshop:
    def __init__(self, shape: Shape) -> None:
        self._device = prepare_device(math.ceil(shape.cpus))
        self._board = ray.get_actor("board")
        self._benches: dict[str, Workbench] = {}

    def perform(self, work: Work) -> Iterator[Report]:
        began = time.monotonic()
        try:
            _show(work)
            for report in self._reports(work):
                report.seconds = time.monotonic() - began
                yield report
                began = time.monotonic()
                _show(work)
        except Diverged as error:
            yield Report(is_over=True, error=str(error), seconds=time.monotonic() - began)
        except Exception:
            # Raising would cost the warm actor as well as the trial.
            yield Report(
                is_over=True, error=traceback.format_exc(), seconds=time.monotonic() - began
            )

    def _reports(self, work: Work) -> Iterator[Report]:
        if isinstance(work, TrainTrial):
            return self._train(work)
        if isinstance(work, ScoreBaselines):
            return self._score_baselines(work)
        assert isinstance(work, Wait)
        return self._wait(work)

    def _wait(self, work: Wait) -> Iterator[Report]:
        yield Report(precision=best_precision(self._device))
        while not ray.get(self._board.wait.remote(work.rings, IDLE_SECONDS)):
            self._benches.clear()
        yield Report(is_over=True)

    def _train(self, work: TrainTrial) -> Iterator[Report]:
        slice_end = time.monotonic() + SLICE_SECONDS
        training = Training(self._bench(work), work.config, work.deadline)
        report = Report()
        for epoch in training.run():
            if epoch:
                report.epochs.append(asdict(epoch))
                if training.is_over or epoch.number in work.rungs:
                    report.outcome = training.outcome()
                    report.is_over, report.was_cut = training.is_over, training.was_cut
            if report.outcome or time.monotonic() > slice_end:
                yield report
                report, slice_end = Report(), time.monotonic() + SLICE_SECONDS

    def _score_baselines(self, work: ScoreBaselines) -> Iterator[Report]:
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
            posted: list[Any] = ray.get(self._board.read.remote(work.problem))
            bench = Workbench(ray.get(posted[0]), self._device)
        self._benches[work.problem] = bench
        return bench


def _show(work: Work) -> None:
    """The dashboard lists workers by their titles, which Ray resets for every call."""
    setproctitle(f"ray::foldwise {work.title}")
