"""The similarity of two segments: a weighted mean of the cosines of their whitened parts."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from earmark.search.chunks import Layout
from earmark.search.frames import SPECTRUM_SIZE, scale_directions
from earmark.utils.types import FloatArray, IntArray


class _PartConfig(NamedTuple):
    weight: float  # in the mean of the cosines
    ridge: float | None  # added to the eigenvalues, relative to their mean; None only centers
    # The fraction of the mean that is subtracted. The whole mean would cancel a dominant sound.
    centering: float
    is_direction: bool = True  # the norm carries no information


EMBEDDING = _PartConfig(1.0, 0.05, 0.8)
SPECTRUM = _PartConfig(0.7, 1.0, 1.0, is_direction=False)
CONTEXT = _PartConfig(0.5, 0.05, 0.8)
ENCODER = _PartConfig(2.4, None, 1.0)
WHITENING_EXPONENT = 0.25  # 0.5 would also amplify the differences within a dominant sound
PRIOR_VARIANCE = 1.0  # in squared 8-bit units; keeps a sample of identical segments invertible


@dataclass(frozen=True)
class _Part:
    config: _PartConfig
    columns: slice
    mean: FloatArray
    whitening: FloatArray | None  # symmetric
    typical_norm: float  # of the whitened vectors

    def whiten_vectors(self, vectors: FloatArray) -> FloatArray:
        return vectors if self.whitening is None else vectors @ self.whitening


@dataclass(frozen=True)
class Metric:
    """Maps the full vectors of one index to unit-norm features, whose dot product is similarity."""

    parts: tuple[_Part, ...]

    @classmethod
    def fit(cls, vectors: IntArray, weights: FloatArray, layout: Layout) -> Self:
        """Return the metric for a sample of an index's full `vectors`."""
        sizes = layout.embedding_size, SPECTRUM_SIZE, layout.embedding_size, layout.encoder_size
        configs = EMBEDDING, SPECTRUM, CONTEXT, ENCODER
        weights = (weights / (weights.sum() + 1e-12)).astype(np.float32)
        parts = []
        for config, size, stop in zip(configs, sizes, np.cumsum(sizes), strict=True):
            if size:
                parts.append(_fit_part(config, slice(stop - size, stop), vectors, weights))
        return cls(tuple(parts))

    def compute_features(self, vectors: FloatArray | IntArray) -> FloatArray:
        """Return one row of features for each row of `vectors`."""
        features = np.empty(vectors.shape, np.float32)
        total_weight = sum(part.config.weight for part in self.parts)
        for part in self.parts:
            values = vectors[:, part.columns].astype(np.float32)
            if part.config.is_direction and vectors.dtype != np.int8:
                values = scale_directions(values)
            values -= part.mean
            values = part.whiten_vectors(values)
            norms = np.sqrt(np.vecdot(values, values)) + 1e-6
            scales = (part.config.weight / total_weight) ** 0.5 / norms
            np.multiply(values, scales[:, None], out=features[:, part.columns])
        return features

    def compute_linear_weights(self, directions: FloatArray) -> FloatArray:
        """Return rows whose products with stored vectors rank like `directions` with features.

        This replaces each whitened norm by a typical one, so that a scan needs no whitening.
        """
        return np.hstack(
            [
                part.whiten_vectors(directions[:, part.columns])
                * np.float32(part.config.weight**0.5 / part.typical_norm)
                for part in self.parts
            ]
        )


def _fit_part(config: _PartConfig, columns: slice, vectors: IntArray, weights: FloatArray) -> _Part:
    values = vectors[:, columns].astype(np.float32)
    mean = weights @ values
    values -= mean
    whitening = None
    if config.ridge is not None:
        variances, axes = np.linalg.eigh(((values.T * weights) @ values).astype(np.float64))
        variances += config.ridge * variances.mean() + PRIOR_VARIANCE
        whitening = (axes / variances**WHITENING_EXPONENT @ axes.T).astype(np.float32)
        values = values @ whitening
    typical_norm = float(np.sqrt(weights @ np.vecdot(values, values))) + 1e-6
    return _Part(config, columns, config.centering * mean, whitening, typical_norm)
