"""A model of one quantity over a space: which Gaussian process, with which priors."""

import math

import numpy as np

from .encoding import Encoding
from .gaussian_process import Inputs, Kernel, Posterior

# The median length scales, as logarithms, in a space of six hyperparameters that are each 1 wide.
LOG_LENGTH, LOG_CATEGORY_LENGTH = 0.0, 0.6
# The extra noise variance of a rough trial, where the targets' variance is 1.
ROUGH_NOISE = 0.3
# The prior mean of the slope on an earlier job's model. The data may move it to 0, or below.
EARLIER_SLOPE = 1.5
# How far the length scales' priors move towards those that fitted the earlier job.
EARLIER_LENGTH_SHARE = 0.8


class Surrogate:
    """The sum of a Matérn process and a linear model with four kinds of term.

    They are a constant; an offset for rough trials, whose training was cut short; how often each
    category occurs among hyperparameters that list the same ones, such as each layer's activation;
    and what the model of an earlier job predicts.
    """

    def __init__(
        self,
        encoding: Encoding,
        earlier: "Surrogate | None" = None,
        is_relevant: np.ndarray | None = None,
    ) -> None:
        """`earlier` is already fitted. Hyperparameters that are not relevant have no effect."""
        self._encoding, self._earlier = encoding, earlier
        self.is_warm = earlier is not None
        self._mask = 1.0 if is_relevant is None else is_relevant[encoding.owners]
        self.evidence = -math.inf  # how well the last fit explains its targets
        self._parameters: np.ndarray | None = None

        # Distances grow with the root of the dimension (Hvarfner et al., 2024).
        lengths = np.where(encoding.is_ordered, LOG_LENGTH, LOG_CATEGORY_LENGTH)
        lengths += math.log(len(lengths) / 6) / 2
        if earlier and earlier._parameters is not None:
            lengths += EARLIER_LENGTH_SHARE * (earlier._parameters[: len(lengths)] - lengths)
        widths = [1, 1, *(each.shape[1] for each in encoding.alike), *[1] * bool(earlier)]
        self._kernel = Kernel(encoding.owners, np.repeat(np.arange(len(widths)), widths), lengths)

    def fit(
        self, points: np.ndarray, targets: np.ndarray, is_rough: np.ndarray, explored: np.ndarray
    ) -> None:
        """`targets` are standardised. The points `explored` have none, but are not worth repeating.

        They are given the model's own prediction, which leaves its mean as it is and takes away its
        uncertainty there (the kriging believer of Ginsbourger et al., 2010).
        """
        inputs, trend = self._inputs(points, is_rough)
        self._offset = -trend.mean()
        residuals, noise = targets - trend - self._offset, ROUGH_NOISE * is_rough
        self._parameters, self.evidence = self._kernel.fit(
            inputs, residuals, noise, self._parameters
        )
        noise += math.exp(self._parameters[-1])
        self._posterior = Posterior(self._kernel, self._parameters, inputs, residuals, noise)
        if len(explored):
            more, _ = self._inputs(explored)
            self._posterior = Posterior(
                self._kernel,
                self._parameters,
                Inputs(*map(np.concatenate, zip(inputs, more, strict=True))),
                np.r_[residuals, self._posterior.mean(more)],
                np.r_[noise, np.zeros(len(explored))],
            )

    def mean(self, points: np.ndarray) -> np.ndarray:
        inputs, trend = self._inputs(points)
        return self._posterior.mean(inputs) + trend + self._offset

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation."""
        inputs, trend = self._inputs(points)
        mean, std = self._posterior.predict(inputs)
        return mean + trend + self._offset, std

    def _inputs(
        self, points: np.ndarray, is_rough: np.ndarray | bool = False
    ) -> tuple[Inputs, np.ndarray]:
        """And the prior mean, up to a constant."""
        features = self._encoding.features(points) * self._mask
        basis = [np.ones(len(points)), np.broadcast_to(is_rough, len(points))]
        for columns in self._encoding.alike:
            basis.append(features[:, columns].sum(axis=1) / math.sqrt(len(columns)))
        trend = np.zeros(len(points))
        if self._earlier:
            basis.append(self._earlier.mean(points))
            trend = EARLIER_SLOPE * basis[-1]
        return Inputs(features, np.column_stack(basis)), trend
