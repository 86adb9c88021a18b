"""On the PYTHONPATH, this makes Ray's workers sleep where they would train, and not load torch."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

SECONDS_PER_EPOCH = 0.1


@dataclass
class Epoch:
    number: int
    train_loss: float = 1.0
    validation_loss: float = 1.0
    validation: float = 1.0
    best_validation: float = 1.0


def note(*words: object) -> None:
    with open(os.environ["SLEEP_LOG"], "a") as log:  # noqa: PTH123
        print(*words, file=log)


class Trainer:
    timed_out = is_over = False
    seconds_to_score = 0.0

    def __init__(self, cache: Any, config: Any, *others: Any) -> None:
        self._problem, self._config = cache.problem, config

    def run(self) -> Iterator[Epoch]:
        began, epochs = time.time(), self._config.epochs
        for number in range(1, epochs + 1):
            time.sleep(SECONDS_PER_EPOCH)
            self.is_over = number == epochs
            if self.is_over:
                note(began, time.time(), epochs * SECONDS_PER_EPOCH)
            yield Epoch(number)

    def checkpoint(self) -> bytes:
        return b"asleep"

    def result(self) -> Any:
        import numpy as np

        from foldwise.trainers.evaluation.trial_result import FoldScores, Predictions, TrialResult

        folds = self._problem.splits.folds
        validation = [np.full((len(fold.validation), 2), 0.5) for fold in folds]
        test = [np.full((len(fold.test), 2), 0.5) for fold in folds]
        scores = FoldScores.over([self._config.l2] * len(folds))
        return TrialResult(
            scores, scores, scores, Predictions(validation, test, np.zeros((0, 2))), {}, 0, 0
        )


if any(word.endswith("default_worker.py") for word in sys.orig_argv):
    stand_ins = {
        "foldwise.service.evaluation.baselines": {"Baselines": None},
        "foldwise.trainers.training.data_cache": {
            "ProblemCache": lambda problem, _: SimpleNamespace(problem=problem)
        },
        "foldwise.trainers.training.trainer": {"Trainer": Trainer},
        "foldwise.trainers.training.device": {
            "best_precision": lambda _: "float32",
            "prepare_device": lambda _: note("started"),
        },
    }
    for name, members in stand_ins.items():
        sys.modules[name] = type(sys)(name)
        vars(sys.modules[name]).update(members)
