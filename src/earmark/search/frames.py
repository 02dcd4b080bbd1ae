"""The frame-level features that a search compares: the backbone's embedding, and the spectrum."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from earmark.backbone.scorer import load_backbone_scorer
from earmark.features.front_end_selection import SELECTED_BAND_COUNT
from earmark.features.mel import FrontEnd
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.search.embedding import MIN_FRAME_WEIGHT
from earmark.utils.arrays import normalize_rows, sigmoid
from earmark.utils.types import FloatArray

BANDS_PER_SPECTRUM_BIN = 2
SPECTRUM_SIZE = SELECTED_BAND_COUNT // BANDS_PER_SPECTRUM_BIN
SPECTRUM_RANGE_NATS = 12  # below its peak, a spectrum shows the codec rather than the sound
UNITS_PER_NAT = 10
DIRECTION_RMS_UNITS = 16  # 8-bit values then clip at 8 times the root mean square


@dataclass(frozen=True)
class FrameScorer(OnnxScorer):
    """The backbone, with `SPECTRUM_SIZE` log levels after its own outputs."""

    def __reduce__(self) -> tuple[type, tuple[FrontEnd, bytes]]:
        return FrameScorer, (self.front_end, self.onnx_bytes)

    @property
    def embedding_size(self) -> int:
        return super().output_count - 1

    @property
    def output_count(self) -> int:
        return super().output_count + SPECTRUM_SIZE

    def run_network(self, level: FloatArray, floor: FloatArray) -> FloatArray:
        return np.hstack([super().run_network(level, floor), (level[:, ::2] + level[:, 1::2]) / 2])


@cache
def load_frame_scorer(front_end: FrontEnd) -> FrameScorer:
    return FrameScorer(front_end, load_backbone_scorer(front_end).onnx_bytes)


class Frames(NamedTuple):
    """Consecutive frames.

    Attributes:
        activity: The probability that a transient sound is audible.
        weights: Each frame's weight in a mean; 0 in digital silence.
        features: The backbone's embedding, followed by the spectrum in nats.
    """

    activity: FloatArray
    weights: FloatArray
    features: FloatArray

    @classmethod
    def from_outputs(cls, outputs: FloatArray) -> Self:
        """Convert the `outputs` of a `FrameScorer`."""
        has_signal = outputs[:, -1] != SILENCE_LOGIT
        has_signal |= outputs[:, 0] != SILENCE_LOGIT
        activity = sigmoid(outputs[:, 0]) * has_signal
        return cls(activity, activity + np.float32(MIN_FRAME_WEIGHT) * has_signal, outputs[:, 1:])

    def pool_features(self, start: int, stop: int) -> FloatArray:
        """Return the weighted mean of the features from frame `start` to `stop`."""
        weights = self.weights[start:stop]
        mean: FloatArray = weights @ self.features[start:stop] / (weights.sum() + 1e-12)
        return mean


def scale_directions(vectors: FloatArray) -> FloatArray:
    """Scale each vector so that its values suit 8 bits."""
    return normalize_rows(vectors) * np.float32(DIRECTION_RMS_UNITS * vectors.shape[-1] ** 0.5)


def scale_features(features: FloatArray) -> FloatArray:
    """Scale means of `Frames.features` to suit 8 bits, and remove their dependence on gain."""
    embeddings, spectra = features[..., :-SPECTRUM_SIZE], features[..., -SPECTRUM_SIZE:]
    spectra = np.maximum(spectra, spectra.max(axis=-1, keepdims=True) - SPECTRUM_RANGE_NATS)
    spectra = (spectra - spectra.mean(axis=-1, keepdims=True)) * UNITS_PER_NAT
    return np.concatenate([scale_directions(embeddings), spectra], axis=-1)
