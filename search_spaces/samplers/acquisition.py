"""How much a candidate promises, given a model's normal predictions of its losses."""

import math

import numpy as np
from scipy.special import ndtr

from ..pareto import pareto_front, undominated_boxes

MAX_BOXES = 100


def expected_improvement(mean: np.ndarray, std: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Jones et al., 1998."""
    z = ((best - mean) / std).clip(-37)
    return std * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))


class ExpectedHypervolumeImprovement:
    """Exact for independent objectives, box by box (Yang et al., 2019).

    With one objective there is one box, and this is the expected improvement.
    """

    def __init__(self, losses: np.ndarray) -> None:
        """`losses` are those reached so far, (trials, objectives), each standardised."""
        front = losses[pareto_front(losses)]
        reference = losses.max(axis=0) + 0.1
        corners = np.stack(undominated_boxes(front, reference, MAX_BOXES))
        # Boxes share their edges, so the improvement is computed once for each edge.
        self._edges = [np.unique(each, return_inverse=True) for each in corners.transpose(2, 0, 1)]

    def __call__(self, means: np.ndarray, stds: np.ndarray) -> np.ndarray:
        """Both are (objectives, candidates)."""
        volumes = np.ones(1)
        for mean, std, (edges, (lower, upper)) in zip(means, stds, self._edges, strict=True):
            below = expected_improvement(mean, std, edges[:, None])
            volumes = volumes * (below[upper] - below[lower])
        return volumes.sum(axis=0)
