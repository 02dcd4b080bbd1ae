"""Detects a superclass without any of its known subclasses, frame by frame.

This is eq. 2 of Weinshall et al. 2008 for class membership.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from earmark.utils.arrays import sigmoid, sliding_reduce
from earmark.utils.types import BoolArray, FloatArray, IntArray

CLUSTER_EMBEDDING_DIM = 48

MAX_FILTER_RADIUS_FRAMES = 4  # of the sliding maximum over the logits
AVERAGING_RADIUS_FRAMES = 8  # of the novelty average, so that an event's edges follow its center
NOVEL_CLASS_CONTEXT_FRAMES = MAX_FILTER_RADIUS_FRAMES + AVERAGING_RADIUS_FRAMES

# Frames whose any-superclass logit exceeds this value dominate weighted averages.
FRAME_WEIGHT_LOGIT = 3.0
# Scores are attenuated below this any-superclass logit, which a new site's background approaches.
DISTINCT_EVENT_LOGIT = 4.5

SPECIFIC_WEIGHT, GENERAL_WEIGHT = 0.25, 0.0625  # of the logits; the familiarity's weight is 1
MAX_INPUT_LOGIT = 16.0  # separable classes reach 100, with a variance that would mask familiarity
OUTPUT_SCALE, OUTPUT_CENTER = 2.0, 1.0  # of the log odds, so that noise has a probability near 0
DESCENDANT_MARGIN = 1.0  # a descendant within this many logits of the best superclass is preferred
MASK_PENALTY = np.float32(1000)  # excludes a logit from a maximum


@dataclass(frozen=True, eq=False)
class OpenSetOutputs:
    """The outputs of a network with superclasses, in the order of its columns."""

    label_logits: FloatArray  # (frames, known labels)
    superclass_logits: FloatArray  # (frames, superclasses)
    any_superclass_logits: FloatArray  # (frames,)
    familiarity: FloatArray  # (frames,): the log odds that the sound resembles the training data
    embeddings: FloatArray  # (frames, CLUSTER_EMBEDDING_DIM)

    @cached_property
    def frame_weights(self) -> FloatArray:
        """Each frame's weight in averages over an event."""
        return sigmoid(self.any_superclass_logits - FRAME_WEIGHT_LOGIT)


@dataclass(frozen=True, eq=False)
class NovelClassScores:
    """The result of `NovelClassScorer.score_frames`."""

    logits: FloatArray  # (frames,): the log odds of a novel class
    superclass_indices: IntArray  # (frames,): the superclass selected for the novel class
    superclass_penalties: FloatArray  # (frames, superclasses): distance to the top logit
    general_logits: FloatArray  # (frames, superclasses): the max-filtered superclass logits
    specific_logits: FloatArray  # (frames,): the log odds of a known class


@dataclass(frozen=True, eq=False)
class NovelClassScorer:
    """Combines the general and specific classifiers' logits with the familiarity.

    Attributes:
        has_label: Shape (superclasses, labels): whether the label is a subclass of the row.
        has_descendant: Shape (superclasses, superclasses): whether the column is a subclass of
            the row.
        is_stationary: Shape (labels,): whether the label's sound is continuous, and therefore
            cannot cause an event of another superclass.
        logit_offset: Added to the logits of distinct events. A 0-d array after loading.
    """

    has_label: BoolArray
    has_descendant: BoolArray
    is_stationary: BoolArray
    logit_offset: float | FloatArray = 0.0

    @property
    def can_activate(self) -> BoolArray:
        """Shape (superclasses, labels): whether the label's sound may activate the superclass."""
        return self.has_label | ~self.is_stationary

    def score_frames(self, outputs: OpenSetOutputs) -> NovelClassScores:
        general_logits = _apply_max_filter(outputs.superclass_logits)
        best_general_logits = general_logits.max(axis=1)
        min_accepted_logits = np.minimum(best_general_logits - DESCENDANT_MARGIN, 0)
        is_accepted = general_logits > min_accepted_logits[:, None]
        # A superclass is masked where one of its descendants is accepted.
        masked_logits = general_logits - MASK_PENALTY * (is_accepted @ self.has_descendant.T)
        superclass_indices = masked_logits.argmax(axis=1)
        penalties = masked_logits.max(axis=1, keepdims=True) - masked_logits

        best_label_logits = _apply_max_filter(
            _compute_masked_max(outputs.label_logits, self.can_activate, superclass_indices)
        )
        novelty = (
            GENERAL_WEIGHT * best_general_logits.clip(max=MAX_INPUT_LOGIT)
            - SPECIFIC_WEIGHT * best_label_logits.clip(max=MAX_INPUT_LOGIT)
            - outputs.familiarity
        )
        novelty = _compute_moving_average(novelty, outputs.frame_weights)
        novelty = novelty + self.logit_offset / OUTPUT_SCALE

        any_logits = outputs.any_superclass_logits
        logits = OUTPUT_SCALE * (compute_joint_logits(any_logits, novelty) - OUTPUT_CENTER)
        attenuation = sigmoid(OUTPUT_SCALE * (any_logits - DISTINCT_EVENT_LOGIT))
        return NovelClassScores(
            logits=np.minimum(logits, logits * attenuation),
            superclass_indices=superclass_indices,
            superclass_penalties=OUTPUT_SCALE * penalties,
            general_logits=general_logits,
            specific_logits=-novelty,
        )


def compute_joint_logits(first_logits: FloatArray, second_logits: FloatArray) -> FloatArray:
    """Return logit(sigmoid(first_logits) * sigmoid(second_logits))."""
    first_inverse_odds = np.exp(-first_logits.clip(-30, 30))
    second_inverse_odds = np.exp(-second_logits.clip(-30, 30))
    joint_logits: FloatArray = -np.log(
        first_inverse_odds + second_inverse_odds + first_inverse_odds * second_inverse_odds
    )
    return joint_logits


def _apply_max_filter(logits: FloatArray) -> FloatArray:
    return sliding_reduce(np.maximum, logits, MAX_FILTER_RADIUS_FRAMES, MAX_FILTER_RADIUS_FRAMES)


def _compute_moving_average(values: FloatArray, weights: FloatArray) -> FloatArray:
    context_frames = AVERAGING_RADIUS_FRAMES - 1, AVERAGING_RADIUS_FRAMES
    weighted_sums = sliding_reduce(np.add, weights * values, *context_frames)
    return weighted_sums / sliding_reduce(np.add, weights, *context_frames)


def _compute_masked_max(logits: FloatArray, masks: BoolArray, mask_indices: IntArray) -> FloatArray:
    """Return each frame's maximum logit among the labels in `masks[mask_indices[frame]]`."""
    top_labels = logits.argmax(axis=1)
    maxima: FloatArray = logits[np.arange(len(logits)), top_labels]
    # The top label is rarely masked, so correcting those frames is faster than masking all.
    frames = np.flatnonzero(~masks[mask_indices, top_labels])
    maxima[frames] = np.where(masks[mask_indices[frames]], logits[frames], -MASK_PENALTY).max(1)
    return maxima
