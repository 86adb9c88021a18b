"""Where a model-based sampler looks: an initial design, and a local search of a score."""

from collections.abc import Callable

import numpy as np

from .encoding import Encoding

RANDOM_CANDIDATES, FIRST_NEIGHBOURS = 300, 400
REFINEMENTS, LATER_NEIGHBOURS = 2, 150


def latin_hypercube(count: int, encoding: Encoding, random: np.random.Generator) -> np.ndarray:
    """Each hyperparameter has one point in each of `count` equal intervals (McKay et al., 1979)."""
    shape = (count, len(encoding.names))
    design = (random.random(shape).argsort(axis=0) + random.random(shape)) / count
    return encoding.snap(design)


def neighbours(
    starts: np.ndarray, count: int, encoding: Encoding, random: np.random.Generator
) -> np.ndarray:
    """Points that differ from one of `starts` in a few hyperparameters, by small or large steps."""
    points = starts[random.integers(len(starts), size=count)]
    shape, rows = points.shape, np.arange(count)
    is_drawn = (points >= 0) & (encoding.sizes > 1)
    priority = random.random(shape) + ~is_drawn
    changes = priority < random.random((count, 1)) ** 3
    changes[rows, priority.argmin(axis=1)] = True

    steps = random.standard_normal(shape) * 0.4 * 0.03 ** random.random((count, 1))
    # A step must be long enough to reach the next value.
    steps += np.sign(steps) * 0.5 / encoding.sizes
    anywhere = random.random(shape)
    moved = np.where(encoding.is_ordered, points + steps, anywhere)
    # A change may switch on a hyperparameter that had no value.
    return encoding.snap(np.where(points < 0, anywhere, np.where(changes, moved, points)))


class Novelty:
    """Filters out the points that it has seen, by a random projection that serves as a hash."""

    def __init__(self, seen: np.ndarray) -> None:
        self._weights = np.random.default_rng(0).random(seen.shape[1])
        self._seen = self._hashes(seen)

    def new_among(self, points: np.ndarray) -> np.ndarray:
        known = len(self._seen)
        self._seen, firsts = np.unique(np.r_[self._seen, self._hashes(points)], return_index=True)
        return points[np.sort(firsts[firsts >= known]) - known]

    def _hashes(self, points: np.ndarray) -> np.ndarray:
        return (points @ self._weights).round(12)


def best_candidates(
    score: Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    novelty: Novelty,
    encoding: Encoding,
    random: np.random.Generator,
) -> np.ndarray:
    """New points, best first: random ones, neighbours of `starts`, then neighbours of the best."""
    anywhere = encoding.snap(random.random((RANDOM_CANDIDATES, len(encoding.names))))
    batch = np.r_[anywhere, neighbours(starts, FIRST_NEIGHBOURS, encoding, random)]
    points, scores = batch[:0], np.zeros(0)
    for remaining in reversed(range(REFINEMENTS + 1)):
        batch = novelty.new_among(batch)
        points, scores = np.r_[points, batch], np.r_[scores, score(batch)]
        order = np.argsort(-scores, kind="stable")
        if not remaining or not len(points):
            break
        batch = neighbours(points[order[: 2 * remaining + 1]], LATER_NEIGHBOURS, encoding, random)
    return points[order]
