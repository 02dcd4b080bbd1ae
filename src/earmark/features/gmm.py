"""The universal background model: a Gaussian mixture. Kumar and Raj 2016, section 4.6."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from earmark.utils.errors import EarmarkError
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

MAX_EM_ITERATION_COUNT = 100
EM_TOLERANCE = 3e-3  # EM stops when the log-likelihood per frame increases by less
MIN_VARIANCE_RATIO = 1e-3  # of the data's variance; stops collapse onto identical frames
EM_BATCH_FRAMES = 2048  # keeps the temporary arrays in the CPU cache
MIN_LOG_POSTERIOR = -50.0  # smaller values would underflow, which is slow


class SufficientStatistics(NamedTuple):
    """The result of the E-step."""

    counts: FloatArray  # (components,): the sum of the posteriors
    moments: FloatArray  # (components, 2 * dimensions): weighted sums of centered x, then of x**2
    log_likelihood: float  # summed over the frames


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Gaussian mixture with diagonal covariances.

    Attributes:
        weights: Shape (components,).
        means: Shape (components, dimensions).
        variances: Shape (components, dimensions).
    """

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    @classmethod
    def fit(cls, frames: FloatArray, components: int, seed: int = 0, mapper: Mapper = map) -> Self:
        """Fit a mixture by expectation-maximization, initialized with k-means++.

        Args:
            frames: Shape (frames, dimensions). Frames of NaN are ignored.
            components: The number of Gaussians.
            seed: The random seed of the initialization.
            mapper: Runs the E-step on batches of frames, possibly in parallel.

        Returns:
            The fitted mixture.
        """
        from sklearn.cluster import kmeans_plusplus

        frames = frames[~np.isnan(frames[:, 0])]
        if len(frames) < 2 * components:
            raise EarmarkError(
                f"{len(frames)} non-silent frames are too few for {components} components. "
                "Use more audio or fewer components."
            )
        data_variance = frames.var(axis=0, dtype=float) + 1e-6
        means = kmeans_plusplus(frames, components, random_state=seed % 2**32)[0].astype(float)
        weights = np.full(components, 1 / components)
        mixture = cls(weights, means, np.tile(data_variance, (components, 1)))
        batches = np.array_split(frames, math.ceil(len(frames) / EM_BATCH_FRAMES))
        previous_log_likelihood = -np.inf
        for _ in range(MAX_EM_ITERATION_COUNT):
            statistics = list(mapper(mixture.compute_statistics, batches))
            counts = np.sum([batch.counts for batch in statistics], axis=0) + 1e-10
            moments = np.sum([batch.moments for batch in statistics], axis=0)
            log_likelihood = float(np.sum([batch.log_likelihood for batch in statistics]))
            centered_means, mean_squares = np.split(moments / counts[:, None], 2, axis=1)
            variances = mean_squares - centered_means**2
            mixture = cls(
                counts / counts.sum(),
                mixture._center + centered_means,
                np.maximum(variances, MIN_VARIANCE_RATIO * data_variance),
            )
            if log_likelihood - previous_log_likelihood < EM_TOLERANCE * len(frames):
                break
            previous_log_likelihood = log_likelihood
        return mixture

    def posteriors(self, frames: FloatArray) -> FloatArray:
        """Compute Pr(k | x), eq. 10.

        Args:
            frames: Shape (frames, dimensions).

        Returns:
            Each component's posterior probability, with shape (frames, components).
        """
        posteriors, _ = self._evaluate_terms(self._build_quadratic_terms(frames))
        return posteriors

    def compute_statistics(self, frames: FloatArray) -> SufficientStatistics:
        """Run the E-step on `frames`, (frames, dimensions)."""
        terms = self._build_quadratic_terms(frames)
        posteriors, log_likelihoods = self._evaluate_terms(terms)
        return SufficientStatistics(
            counts=posteriors.sum(axis=0).astype(float),
            moments=(posteriors.T @ terms).astype(float),
            log_likelihood=float(log_likelihoods.sum()),
        )

    def _build_quadratic_terms(self, frames: FloatArray) -> FloatArray:
        """Return the columns x and x**2, with x centered so that float32 is precise enough."""
        centered = (frames - self._center).astype(np.float32)
        return np.hstack([centered, centered**2])

    def _evaluate_terms(self, terms: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the posteriors, and each frame's log-likelihood."""
        coefficients, intercepts = self._log_joint_parameters
        log_joint = terms @ coefficients + intercepts
        max_log_joint = log_joint.max(axis=1, keepdims=True)
        scaled_joint = np.exp(np.maximum(log_joint - max_log_joint, MIN_LOG_POSTERIOR))
        normalizer = scaled_joint.sum(axis=1, keepdims=True)
        return scaled_joint / normalizer, max_log_joint + np.log(normalizer)

    @cached_property
    def _center(self) -> FloatArray:
        center: FloatArray = self.weights @ self.means
        return center.astype(np.float32)

    @cached_property
    def _log_joint_parameters(self) -> tuple[FloatArray, FloatArray]:
        """The coefficients and intercepts of log(w N(x)) as a linear function of x and x**2."""
        means = self.means - self._center
        coefficients = np.hstack([means / self.variances, -0.5 / self.variances]).T
        constants = (means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=1)
        intercepts = np.log(self.weights) - constants / 2
        return coefficients.astype(np.float32), intercepts.astype(np.float32)
