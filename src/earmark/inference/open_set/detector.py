"""Adds the `unknown <parent>` labels to a scorer's outputs, and open-set fields to events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, zip_longest

import numpy as np

from earmark.core.events import Event
from earmark.core.hierarchy import UNKNOWN_PREFIX
from earmark.core.scores import OpenSetScores
from earmark.inference.open_set.novel_class import (
    CLUSTER_EMBEDDING_DIM,
    NOVEL_CLASS_CONTEXT_FRAMES,
    NovelClassScorer,
    NovelClassScores,
    OpenSetOutputs,
    compute_joint_logits,
)
from earmark.inference.open_set.novel_sequence import MIN_COMPOSITE_PROBABILITY, SequenceModel
from earmark.inference.postprocessing import ACTIVITY_LOGIT, smooth_logits
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.utils.arrays import normalize_rows, sigmoid, sliding_reduce
from earmark.utils.blocks import Block, iter_overlapping_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, FloatArray, IntArray

OPEN_SET_BLOCK_FRAMES = 8192

# Known labels are suppressed within SUPPRESSION_MARGIN_FRAMES of an unknown event, and for up to
# HYSTERESIS_FRAMES after the event while the score stays within HYSTERESIS_LOGITS of the threshold.
SUPPRESSION_MARGIN_FRAMES = 8
HYSTERESIS_FRAMES, HYSTERESIS_LOGITS = 48, 2.0
SUPPRESSED_LOGIT = np.float32(ACTIVITY_LOGIT - 0.5)  # too low for an event, but above the noise
MIN_CONCURRENT_LOGIT = 5.0  # from this logit, a label of another superclass is not suppressed

# Groups of EMBEDDING_STRIDE_FRAMES share one embedding and nearest label, which are pooled over
# the frames at these offsets from the group's first frame.
EMBEDDING_STRIDE_FRAMES = 4
EMBEDDING_FRAME_OFFSETS = np.arange(-6, 10, 4)

GENERAL_LOGIT_BIAS = 1.0  # the general network is trained on windows with a high event density


@dataclass(frozen=True, eq=False)
class OpenSetDetector:
    """Scores one unknown label for each parent: first the superclasses, then the composite labels.

    Attributes:
        known_labels: The labels of the scorer's first columns.
        superclasses: The names of the rows of `novel_class_scorer`. If there are any, the scorer's
            columns are those of `OpenSetOutputs`.
        novel_class_scorer: Scores the superclasses' unknown labels.
        sequence_models: One for each composite label.
        smoothing_frames: The value in the model's `PostprocessingConfig`.
        threshold: The minimum smoothed logit of a novel-class event.
    """

    known_labels: tuple[str, ...]
    superclasses: tuple[str, ...]
    novel_class_scorer: NovelClassScorer
    sequence_models: Sequence[SequenceModel]
    smoothing_frames: int
    threshold: float = 0.0

    @cached_property
    def parents(self) -> tuple[str, ...]:
        composites = (self.known_labels[model.label_index] for model in self.sequence_models)
        return (*self.superclasses, *composites)

    @cached_property
    def unknown_labels(self) -> tuple[str, ...]:
        return tuple(UNKNOWN_PREFIX + parent for parent in self.parents)

    @cached_property
    def labels_by_parent(self) -> dict[str, list[str]]:
        """Each parent's known subclasses. A composite label has none."""
        rows = zip_longest(self.parents, self.novel_class_scorer.has_label, fillvalue=())
        return {str(parent): list(compress(self.known_labels, mask)) for parent, mask in rows}

    @property
    def input_count(self) -> int:
        """The number of columns that the scorer must output."""
        if not self.superclasses:
            return len(self.known_labels)
        return len(self.known_labels) + len(self.superclasses) + 2 + CLUSTER_EMBEDDING_DIM

    @property
    def logit_count(self) -> int:
        """The number of the scorer's leading columns that are logits."""
        return len(self.known_labels) + len(self.superclasses) + bool(self.superclasses)

    def split_outputs(self, columns: FloatArray) -> OpenSetOutputs:
        """Return named views of a scorer's `columns`, (frames, `input_count`)."""
        label_count = len(self.known_labels)
        superclass_stop = label_count + len(self.superclasses)
        return OpenSetOutputs(
            label_logits=columns[:, :label_count],
            superclass_logits=columns[:, label_count:superclass_stop],
            any_superclass_logits=columns[:, superclass_stop],
            familiarity=columns[:, superclass_stop + 1],
            embeddings=columns[:, superclass_stop + 2 :],
        )

    def iter_scores(
        self, column_blocks: Iterable[FloatArray], block_frames: int, mapper: Mapper
    ) -> Iterator[tuple[FloatArray, OpenSetScores]]:
        """Yield blocks of the known and then the unknown labels' logits, with open-set scores."""
        sequence_context_frames = max(
            (model.context_frames + SUPPRESSION_MARGIN_FRAMES for model in self.sequence_models),
            default=0,
        )
        class_context_frames = NOVEL_CLASS_CONTEXT_FRAMES + self.smoothing_frames // 2
        blocks = iter_overlapping_blocks(
            column_blocks,
            block_frames,
            left_context=max(sequence_context_frames, class_context_frames + HYSTERESIS_FRAMES),
            right_context=max(
                sequence_context_frames, class_context_frames + SUPPRESSION_MARGIN_FRAMES
            ),
        )
        return mapper(self._score_block, blocks)

    def annotate_events(self, events: Sequence[Event], scores: OpenSetScores) -> list[Event]:
        """Return `events` with their open-set fields, from one row of `scores` for each."""
        general_scores = sigmoid(scores.general_logits.astype(float)).tolist()
        specific_scores = sigmoid(scores.specific_logits.astype(float)).tolist()
        annotated = []
        for row, event in enumerate(events):
            parent_indices = self._parent_indices_by_label[event.label]
            general = min((general_scores[row][index] for index in parent_indices), default=None)
            specific = nearest = embedding = None
            if parent_indices and event.label == self.unknown_labels[parent_indices[0]]:
                (parent_index,) = parent_indices
                specific = specific_scores[row][parent_index]
                if parent_index < len(self.superclasses):
                    nearest = self.known_labels[scores.nearest_label_indices[row]]
                    embedding = scores.embeddings[row].astype(float)
                else:
                    nearest = self.parents[parent_index]
            annotated.append(
                Event(  # several times faster than `dataclasses.replace`
                    event.onset_s,
                    event.offset_s,
                    event.label,
                    event.confidence,
                    general,
                    specific,
                    nearest,
                    embedding=embedding,
                )
            )
        return annotated

    @cached_property
    def _parent_indices_by_label(self) -> dict[str, list[int]]:
        """Indices into `parents`: a known label's superclasses, or an unknown label's parent."""
        masks = zip(self.known_labels, self.novel_class_scorer.has_label.T, strict=True)
        known_indices = {label: np.flatnonzero(mask).tolist() for label, mask in masks}
        return known_indices | {label: [index] for index, label in enumerate(self.unknown_labels)}

    def _score_block(self, block: Block) -> tuple[FloatArray, OpenSetScores]:
        frame_count, label_count = len(block.padded), len(self.known_labels)
        superclass_count = len(self.superclasses)
        label_logits = block.padded[:, :label_count]
        known_logits = label_logits.astype(np.float32)
        unknown_logits, general_logits, specific_logits = np.full(
            (3, frame_count, len(self.parents)), SILENCE_LOGIT, np.float32
        )

        if self.superclasses:
            outputs = self.split_outputs(block.padded)
            scores = self.novel_class_scorer.score_frames(outputs)
            novel_logits = scores.logits[:, None] - scores.superclass_penalties
            unknown_logits[:, :superclass_count] = novel_logits.clip(min=SILENCE_LOGIT)
            general_logits[:, :superclass_count] = scores.general_logits - GENERAL_LOGIT_BIAS
            specific_logits[:, :superclass_count] = scores.specific_logits[:, None]
            frames = np.flatnonzero(self._find_novel_frames(scores.logits))
            known_logits[frames] = self._suppress_labels(
                known_logits[frames], scores.superclass_indices[frames]
            )
            first_frame = block.start - block.left_context
            nearest_label_indices, embeddings = self._pool_embeddings(outputs, scores, first_frame)
        else:
            nearest_label_indices = np.zeros(frame_count, int)
            embeddings = np.zeros((frame_count, 0), np.float32)

        for parent_index, model in enumerate(self.sequence_models, superclass_count):
            composite_logits = known_logits[:, model.label_index]  # a view
            for sequence, probability in model.score_sequences(label_logits):
                span = sequence.frames
                general_logit = _compute_logit(sequence.parts_probability)
                specific_logit = _compute_logit(probability)
                general_logits[span, parent_index] = general_logit
                specific_logits[span, parent_index] = specific_logit
                unknown_logits[span, parent_index] = compute_joint_logits(
                    general_logit, -specific_logit
                )
                if probability >= MIN_COMPOSITE_PROBABILITY:
                    # The composite event includes the gaps between its parts.
                    composite_logits[span] = composite_logits[span].clip(min=specific_logit)
                else:
                    start = max(span.start - SUPPRESSION_MARGIN_FRAMES, 0)
                    span = slice(start, span.stop + SUPPRESSION_MARGIN_FRAMES)
                    composite_logits[span] = composite_logits[span].clip(max=SUPPRESSED_LOGIT)

        logits = np.concatenate([known_logits, unknown_logits], axis=1)
        open_set = OpenSetScores(general_logits, specific_logits, nearest_label_indices, embeddings)
        unpadded = slice(block.left_context, frame_count - block.right_context)
        return logits[unpadded], open_set[unpadded]

    def _find_novel_frames(self, novel_logits: FloatArray) -> BoolArray:
        """Return the mask of frames in or near a novel-class event, by hysteresis thresholding."""
        margins = smooth_logits(novel_logits, self.smoothing_frames) - self.threshold
        is_near_event, is_after_event = (
            sliding_reduce(np.maximum, margins, left_context, SUPPRESSION_MARGIN_FRAMES) >= 0
            for left_context in (SUPPRESSION_MARGIN_FRAMES, HYSTERESIS_FRAMES)
        )
        return is_near_event | (is_after_event & (margins > -HYSTERESIS_LOGITS))

    def _suppress_labels(self, logits: FloatArray, superclass_indices: IntArray) -> FloatArray:
        """Return the known labels' `logits` in novel frames, with competing labels capped."""
        is_subclass = self.novel_class_scorer.has_label[superclass_indices]
        can_activate = self.novel_class_scorer.can_activate[superclass_indices]
        is_suppressed = is_subclass | (can_activate & (logits < MIN_CONCURRENT_LOGIT))
        return np.where(is_suppressed, logits.clip(max=SUPPRESSED_LOGIT), logits)

    def _pool_embeddings(
        self, outputs: OpenSetOutputs, scores: NovelClassScores, first_frame: int
    ) -> tuple[IntArray, FloatArray]:
        """Return each frame's nearest label index and unit embedding; zeros in inactive frames.

        `first_frame` is the first row's index in the recording, to which the groups are aligned.
        """
        frame_count, superclass_count = len(scores.logits), len(self.superclasses)
        frames = np.flatnonzero(scores.logits > ACTIVITY_LOGIT)
        group_starts = frames - (frames + first_frame) % EMBEDDING_STRIDE_FRAMES
        keys = group_starts * superclass_count + scores.superclass_indices[frames]
        unique_keys, group_indices = np.unique(keys, return_inverse=True)
        group_starts, superclass_indices = np.divmod(unique_keys, superclass_count)
        windows = (group_starts[:, None] + EMBEDDING_FRAME_OFFSETS).clip(0, frame_count - 1)

        is_subclass = self.novel_class_scorer.has_label[superclass_indices]
        subclass_logits = np.where(is_subclass, outputs.label_logits[windows].max(axis=1), -np.inf)
        nearest_label_indices = np.zeros(frame_count, int)
        nearest_label_indices[frames] = subclass_logits.argmax(axis=1)[group_indices]

        sums = np.einsum("ij,ijk->ik", outputs.frame_weights[windows], outputs.embeddings[windows])
        embeddings = np.zeros((frame_count, CLUSTER_EMBEDDING_DIM), np.float32)
        embeddings[frames] = normalize_rows(sums)[group_indices]
        return nearest_label_indices, embeddings


def _compute_logit(probability: float) -> FloatArray:
    clipped = np.clip(probability, 1e-6, 1 - 1e-6)
    logit: FloatArray = np.log(clipped / (1 - clipped))
    return logit
