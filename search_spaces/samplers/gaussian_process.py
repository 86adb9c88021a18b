"""Gaussian process regression (Rasmussen and Williams, 2006, chapters 2 and 5)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

# The priors are normal in the logarithms. Variances have the median 1, but for the noise's.
LOG_NOISE = -4.0
LENGTH_SPREAD, SHARED_LENGTH_SPREAD = 1.0, 0.7
BASIS_SPREAD, SIGNAL_SPREAD, NOISE_SPREAD = 1.5, 1.0, 1.5
# Each trial changes the best parameters little, so a fit that starts from the last needs few steps.
FIRST_EVALUATIONS, LATER_EVALUATIONS = 36, 12


class Inputs(NamedTuple):
    features: np.ndarray  # (points, features), for the Matérn kernel
    basis: np.ndarray  # (points, basis functions), for the linear kernel


class Kernel:
    """Matérn 5/2 plus a linear kernel, with log-normal priors on their parameters.

    The parameters are logarithms: a length scale for each group of features, a variance for each
    group of basis functions, the Matérn kernel's variance and the noise variance.
    """

    def __init__(
        self, feature_groups: np.ndarray, basis_groups: np.ndarray, prior_lengths: np.ndarray
    ) -> None:
        self._feature_groups, self._basis_groups = feature_groups, basis_groups
        self._n_lengths, n_variances = len(prior_lengths), basis_groups.max() + 1
        self._prior_mean = np.r_[prior_lengths, np.zeros(n_variances + 1), LOG_NOISE]
        spreads = [LENGTH_SPREAD] * self._n_lengths + [BASIS_SPREAD] * n_variances
        covariance = np.diag(np.square([*spreads, SIGNAL_SPREAD, NOISE_SPREAD]))
        # A function that is smooth in some hyperparameters tends to be smooth in the others.
        covariance[: self._n_lengths, : self._n_lengths] += SHARED_LENGTH_SPREAD**2
        self._prior_factor = np.linalg.cholesky(covariance)

    def scaled(self, inputs: Inputs, parameters: np.ndarray) -> Inputs:
        variances = parameters[self._n_lengths :]
        return Inputs(
            inputs.features * (math.sqrt(5) * np.exp(-parameters[self._feature_groups])),
            inputs.basis * np.exp(variances[self._basis_groups] / 2),
        )

    def fit(
        self, inputs: Inputs, targets: np.ndarray, extra_noise: np.ndarray, start: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """The most probable parameters within a few steps of `start`, and their log density."""
        mean, factor = self._prior_mean, self._prior_factor

        # A line search may overshoot to where the covariance cannot be factorised.
        lowest = np.r_[mean[: self._n_lengths] - 5, mean[self._n_lengths :] - 12]

        # In these coordinates the prior is a standard normal, which L-BFGS needs few steps for.
        def objective(whitened: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = (mean + factor @ whitened).clip(lowest, mean + 6)
            loss, gradient = self.negative_log_likelihood(parameters, inputs, targets, extra_noise)
            return loss + whitened @ whitened / 2, factor.T @ gradient + whitened

        begin = np.zeros(len(mean)) if start is None else np.linalg.solve(factor, start - mean)
        options = {
            "maxfun": FIRST_EVALUATIONS if start is None else LATER_EVALUATIONS,
            "ftol": 1e-3,
        }
        found = minimize(objective, begin, jac=True, method="L-BFGS-B", options=options)
        return (mean + factor @ found.x).clip(lowest, mean + 6), -found.fun

    def negative_log_likelihood(
        self, parameters: np.ndarray, inputs: Inputs, targets: np.ndarray, extra_noise: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """And its gradient (equation 5.9)."""
        features, basis = self.scaled(inputs, parameters)
        signal, noise = np.exp(parameters[-2:])
        distances = _distances(features, features)
        decay = signal * np.exp(-distances)
        slope = (1 + distances) * decay
        matern = slope + distances * distances * decay / 3
        whitener = _inverse_cholesky(matern + basis @ basis.T, noise + extra_noise)
        inverse = whitener.T @ whitener
        weights = inverse @ targets
        loss = targets @ weights / 2 - np.log(whitener.diagonal()).sum()

        outer = (inverse - np.outer(weights, weights)) / 2
        pulls = outer * slope
        by_feature = pulls.sum(axis=1) @ features**2 - (features * (pulls @ features)).sum(axis=0)
        by_basis = (basis * (outer @ basis)).sum(axis=0)
        return loss, np.concatenate(
            [
                np.bincount(self._feature_groups, by_feature * 2 / 3, self._n_lengths),
                np.bincount(self._basis_groups, by_basis),
                [np.vdot(outer, matern), noise * outer.trace()],
            ]
        )


class Posterior:
    def __init__(
        self,
        kernel: Kernel,
        parameters: np.ndarray,
        inputs: Inputs,
        targets: np.ndarray,
        noise: np.ndarray,
    ) -> None:
        """`noise` is each target's whole noise variance."""
        self._kernel, self._parameters = kernel, parameters
        self._signal = math.exp(parameters[-2])
        self._inputs = kernel.scaled(inputs, parameters)
        covariance = self._covariance(self._inputs)
        self._whitener = _inverse_cholesky(covariance, noise)
        self._weights = self._whitener.T @ (self._whitener @ targets)

    def mean(self, inputs: Inputs) -> np.ndarray:
        return self._covariance(self._kernel.scaled(inputs, self._parameters)) @ self._weights

    def predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the function, without the noise."""
        scaled = self._kernel.scaled(inputs, self._parameters)
        covariance = self._covariance(scaled)
        explained = covariance @ self._whitener.T
        variance = self._signal + _squared_norms(scaled.basis) - _squared_norms(explained)
        return covariance @ self._weights, np.sqrt(variance.clip(1e-12))

    def _covariance(self, scaled: Inputs) -> np.ndarray:
        distances = _distances(scaled.features, self._inputs.features)
        matern = (1 + distances * (1 + distances / 3)) * np.exp(-distances)
        return self._signal * matern + scaled.basis @ self._inputs.basis.T


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = first @ (-2 * second.T)
    squares += _squared_norms(first)[:, None]
    squares += _squared_norms(second)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _inverse_cholesky(covariance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    # The jitter grows with the matrix's scale, so that rounding cannot make it indefinite.
    jitter = 1e-7 * covariance.diagonal().max()
    factor, _ = lapack.dpotrf(covariance + np.diag(noise + jitter), lower=True)
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
