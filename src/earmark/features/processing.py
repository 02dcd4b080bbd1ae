"""The steps around a pretrained model: level normalization, and conversion of scores to logits."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from earmark.utils.types import FloatArray

type ScoreType = Literal["logits", "probabilities", "softmax_logits", "softmax_probabilities"]

PROCESSING_VERSION = 2
DEFAULT_TARGET_PEAK = 0.25
MIN_PROBABILITY = 1e-7  # about the resolution of float32 near 1
MAX_LOGIT = 30.0


@dataclass(frozen=True)
class Processing:
    """How a model's input and output are converted. The defaults are those of version 1.

    Attributes:
        version: In version 1, a Hugging Face model is loaded without its classifier, and AST's
            embedding includes its padding.
        target_peak: The peak to which each window is scaled after its mean is removed, if any.
        score_type: What the model's class scores are.
        logit_slope, logit_intercept: The calibration of the logits that the model's authors state.
    """

    version: int = 1
    target_peak: float | None = None
    score_type: ScoreType = "logits"
    logit_slope: float = 1.0
    logit_intercept: float = 0.0

    @property
    def is_softmax(self) -> bool:
        """Whether the classes' probabilities sum to 1, so that one is chosen for any sound."""
        return self.score_type in ("softmax_logits", "softmax_probabilities")

    def normalize_level(self, samples: FloatArray) -> FloatArray:
        if self.target_peak is None:
            return samples
        centered = samples - samples.mean(dtype=np.float64)
        return (centered * self.target_peak / (np.abs(centered).max() or 1)).astype(np.float32)

    def convert_scores(self, scores: FloatArray) -> FloatArray:
        """Return each class's finite log-odds. Softmax logits must be those of all classes."""
        logits = scores.astype(np.float64)
        if self.score_type != "logits":
            probabilities = logits
            if self.score_type == "softmax_logits":
                probabilities = np.exp(logits - logits.max())
                probabilities /= probabilities.sum()
            probabilities = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            logits = np.log(probabilities) - np.log1p(-probabilities)
        logits = self.logit_slope * logits + self.logit_intercept
        # Some models divide by zero on digital silence.
        logits = np.nan_to_num(logits, nan=-MAX_LOGIT, posinf=MAX_LOGIT, neginf=-MAX_LOGIT)
        return logits.astype(np.float32)


def infer_score_type(scores: FloatArray) -> ScoreType:
    """Return the type of `scores`, of shape (trial inputs, classes), from their values."""
    if not scores.size:
        return "logits"
    if ((scores >= 0) & (scores <= 1)).all():
        is_softmax = scores.shape[1] > 1 and (np.abs(scores.sum(axis=1) - 1) < 1e-3).all()
        return "softmax_probabilities" if is_softmax else "probabilities"
    is_log_softmax = (np.abs(np.logaddexp.reduce(scores, axis=1)) < 1e-3).all()
    return "softmax_logits" if is_log_softmax else "logits"
