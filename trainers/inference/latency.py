"""How long a trial's model takes to predict one row."""

import itertools
import time
from dataclasses import replace

import numpy as np

from ..data.npz import Arrays
from ..data.schema import Schema
from ..evaluation.problem import Problem
from ..hyperparameter import Config
from ..learners.registry import learner_for

# Several rows, since a text's time depends on its length. They are the same for every trial.
ROWS = 4
# A slow model gets fewer rounds, and a fast one more, which outlast a burst of other work.
ROUNDS, MIN_SECONDS, MAX_SECONDS = 12, 0.02, 0.4


def measure_latency(problem: Problem, schema: Schema, config: Config, artifacts: Arrays) -> float:
    """Return seconds, to two digits, from a parsed row to the mean of all fold models.

    Each row counts with its fastest call: cold caches and other processes only ever add time.
    """
    learner = learner_for(config)
    # In a split by time too, since all fold models are delivered once they are refitted.
    kept = learner.finalize(replace(problem.splits, by_time=False), config, artifacts)
    predictor = learner.load(schema, *kept, problem.code)
    positions = np.linspace(0, len(problem.inputs) - 1, ROWS, dtype=int)
    rows = [problem.inputs.take(slice(at, at + 1)) for at in positions]
    fastest, began = np.full(ROWS, np.inf), time.perf_counter()
    for rounds in itertools.count(1):
        for index, row in enumerate(rows):
            started = time.perf_counter()
            predictor.predict(row)
            fastest[index] = min(fastest[index], time.perf_counter() - started)
        # The first round only warms up.
        limit = MAX_SECONDS if rounds < ROUNDS else MIN_SECONDS
        if rounds > 1 and time.perf_counter() - began > limit:
            break
    return float(f"{fastest.mean():.2g}")
