"""The scorer of the methods "mi-svm" and "bp-mil", which classify fixed-length segments."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from earmark.core.recording import AudioStream
from earmark.features.gmm import Mixture
from earmark.features.mfcc import Cepstra
from earmark.features.segments import BLOCK_FRAMES, Segments
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.mil.linear_model import LinearModel
from earmark.mil.mlp import PerLabelMlp
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

SegmentClassifier = LinearModel | PerLabelMlp


class SegmentSettings(TypedDict, total=False):
    """A record of the classifier's hyperparameters, with the keys of the model file.

    `int | float` keeps the type of a stored number, on which the model's fingerprint depends.
    """

    # mi-svm
    C: int | float | None
    loss: str
    positive_weight: int | float | None
    # bp-mil
    hidden: int
    learning_rate: int | float
    schedule: str
    epochs: int


@dataclass(frozen=True, eq=False)
class Standardizer:
    """An affine transform of each column."""

    center: FloatArray
    scale: FloatArray

    def transform(self, rows: FloatArray) -> FloatArray:
        return (rows - self.center) / self.scale


@dataclass(frozen=True, eq=False)
class SegmentScorer:
    """Assigns to each frame the logits of the segment with the nearest center."""

    front_end: Cepstra
    mixture: Mixture
    segments: Segments
    feature_standardizer: Standardizer
    classifier: SegmentClassifier
    margin_standardizer: Standardizer  # converts the classifier's margins to logits
    settings: SegmentSettings

    @property
    def output_count(self) -> int:
        feature_count = self.segments.get_feature_count(*self.mixture.means.shape)
        return self.score_segments(np.zeros((1, feature_count))).size

    def iter_logits(
        self, stream: AudioStream, mapper: Mapper, logit_count: int | None = None
    ) -> Iterator[FloatArray]:
        mfcc_blocks = self.front_end.iter_mfccs(stream, mapper)
        block_frames = stream.get_block_size(BLOCK_FRAMES, self.front_end.frames_per_s)
        for block in self.segments.iter_blocks(mfcc_blocks, self.mixture, block_frames):
            yield self.score_segments(block.features).repeat(block.frame_counts, axis=0)

    def score_segments(self, features: FloatArray) -> FloatArray:
        """Return logits, (segments, labels). The `features` of a silent segment are NaN."""
        margins = self.classifier.decision_function(self.feature_standardizer.transform(features))
        logits = self.margin_standardizer.transform(margins)
        return np.nan_to_num(logits, nan=SILENCE_LOGIT).astype(np.float32)
