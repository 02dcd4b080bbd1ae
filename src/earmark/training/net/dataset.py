"""Training examples: a recording's features and supervision, and the derived estimates.

Labels are indices into `TrainingDataset.labels`. A "tag index" is an index into `Supervision.tags`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from earmark.core.annotations import Bag, TeacherWindows
from earmark.core.events import get_event_intervals
from earmark.features.mel import FrontEnd
from earmark.training.dataset import TrainingDataset
from earmark.training.net.features import RecordingFeatures
from earmark.utils.types import BoolArray, FloatArray, IntArray

type FrameAnswers = NDArray[np.int8]  # for each frame: REJECTED, CONFIRMED, or 0 if unreviewed
REJECTED, CONFIRMED = -1, 1


class TrainingStage(Enum):
    """The targets that the network is trained on."""

    WEAK_LABELS = auto()  # each window's pooled logits, against its recording's tags
    PSEUDO_LABELS = auto()  # each frame's logits, against pseudo-labels and review answers


def _create_empty_indices() -> IntArray:
    return np.empty(0, int)


@dataclass(frozen=True, eq=False)
class Supervision:
    """The annotations of one recording. The defaults mean that it has no annotations.

    Attributes:
        tags: The labels that are present, except composite labels.
        is_complete: All other labels are certainly absent, and strong labels are exhaustive.
        is_untagged: The recording has review answers only.
        strong_label_masks: By tag index, the frames of the annotated events.
        unlabelled_mask: The frames of annotated sounds without a label, if there are any.
        answers: By label, the review answers.
        uncertain_labels: Labels that may be present, for example because of the hierarchy.
        unassessed_labels: Those of `uncertain_labels` that the annotator did not look for.
        suspected_labels: Labels whose tag is probably missing, according to the predictions.
        part_masks: By composite label that is present, which of `tags` are its parts.
        unlabelled_superclasses: Indices of the superclasses that are present through a subclass
            that is not an output label.
        teacher_windows: None unless the recording is model-labelled.
    """

    tags: IntArray = field(default_factory=_create_empty_indices)
    is_complete: bool = False
    is_untagged: bool = False
    strong_label_masks: Mapping[int, BoolArray] = field(default_factory=dict)
    unlabelled_mask: BoolArray | None = None
    answers: Mapping[int, FrameAnswers] = field(default_factory=dict)
    uncertain_labels: IntArray = field(default_factory=_create_empty_indices)
    unassessed_labels: IntArray = field(default_factory=_create_empty_indices)
    suspected_labels: IntArray = field(default_factory=_create_empty_indices)
    part_masks: Mapping[int, BoolArray] = field(default_factory=dict)
    unlabelled_superclasses: IntArray = field(default_factory=_create_empty_indices)
    teacher_windows: TeacherWindows | None = None

    @property
    def ignored_labels(self) -> IntArray:
        """The labels that are neither positives nor negatives."""
        return np.concatenate([self.suspected_labels, self.uncertain_labels])

    @property
    def answers_by_tag_index(self) -> dict[int, FrameAnswers]:
        """The review answers about the labels in `tags`."""
        return {
            tag_index: self.answers[label]
            for tag_index, label in enumerate(self.tags.tolist())
            if label in self.answers
        }


@dataclass(frozen=True, eq=False)
class Predictions:
    """A network's output for one recording, reduced to the scores that training uses.

    Attributes:
        tag_scores: Shape (tags, frames): each tag's probability, shared among competing tags.
        max_negative_score: Shape (frames,): the highest probability of any absent label.
        peak_logits: Shape (labels,): each label's highest smoothed logit, after the penalty for
            competing labels.
        peak_frames: Shape (labels,): the frame of each peak.
    """

    tag_scores: FloatArray
    max_negative_score: FloatArray
    peak_logits: FloatArray
    peak_frames: IntArray


@dataclass(frozen=True, eq=False)
class PseudoLabels:
    """Estimated strong labels for a recording's tags. Both arrays have the shape (tags, frames)."""

    targets: FloatArray  # 1 during events, otherwise 0
    weights: FloatArray  # loss weights, from 0 to 1


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """One recording, with the estimates of the current training round, if there are any."""

    features: RecordingFeatures
    supervision: Supervision = field(default_factory=Supervision)
    predictions: Predictions | None = None
    pseudo_labels: PseudoLabels | None = None  # always None for a recording without tags

    def require_predictions(self) -> Predictions:
        if self.predictions is None:
            raise ValueError(f"the example {self.features.path} has no predictions")
        return self.predictions

    def get_event_masks(self) -> dict[int, BoolArray]:
        """Return, by label, the frames whose pseudo-label is positive."""
        if self.pseudo_labels is None:
            return {}
        masks = self.pseudo_labels.targets > 0
        return dict(zip(self.supervision.tags.tolist(), masks, strict=True))


@dataclass(frozen=True, eq=False)
class ExampleSet:
    """The examples of one training run.

    Attributes:
        examples: The annotated recordings.
        tag_matrix: Shape (examples, labels): the weak labels, composite labels included.
        is_validation: Shape (examples,): membership in the validation set.
        background: Unannotated recordings, which are mixed into the training windows.
    """

    examples: Sequence[TrainingExample]
    tag_matrix: BoolArray
    is_validation: BoolArray
    background: Sequence[TrainingExample] = ()

    @property
    def label_count(self) -> int:
        return int(self.tag_matrix.shape[1])

    @property
    def front_end(self) -> FrontEnd:
        return self.examples[0].features.front_end

    @property
    def train_split(self) -> Self:
        return self._select_examples(~self.is_validation)

    @property
    def validation_split(self) -> Self:
        return self._select_examples(self.is_validation)

    def discard_estimates(self) -> Self:
        """Return a copy without predictions and pseudo-labels, so that their memory is freed."""
        return replace(
            self,
            examples=[TrainingExample(e.features, e.supervision) for e in self.examples],
            background=[TrainingExample(e.features, e.supervision) for e in self.background],
        )

    def replace_train_examples(self, train_examples: Sequence[TrainingExample]) -> Self:
        """Return a copy with the examples of `train_split` replaced by `train_examples`."""
        examples = list(self.examples)
        for index, example in zip(np.flatnonzero(~self.is_validation), train_examples, strict=True):
            examples[index] = example
        return replace(self, examples=examples)

    def _select_examples(self, mask: BoolArray) -> Self:
        return replace(
            self,
            examples=list(compress(self.examples, mask)),
            tag_matrix=self.tag_matrix[mask],
            is_validation=self.is_validation[mask],
        )


def build_supervision(
    dataset: TrainingDataset, bag: Bag, features: RecordingFeatures
) -> Supervision:
    """Convert the annotations of `bag` to label indices and frame masks.

    A composite label would compete with its parts for frames. It is therefore excluded from
    `tags`, and its targets are derived from the parts' targets.
    """
    taxonomy = dataset.taxonomy
    composite_tags = bag.tags & taxonomy.parts_by_whole.keys()
    tags = dataset.get_label_indices(bag.tags - composite_tags)

    part_masks = {}
    for label in dataset.get_label_indices(composite_tags).tolist():
        implied_concepts = taxonomy.hierarchy.get_implied_concepts(dataset.labels[label])
        parts = dataset.get_label_indices(bag.tags.intersection(implied_concepts))
        part_masks[label] = np.isin(tags, parts)

    strong_labels = dataset.get_strong_labels(bag.recording, features.duration_s)
    strong_label_masks = {
        tags.tolist().index(label): _rasterize_intervals(intervals_s, features)
        for label, intervals_s in strong_labels.items()
        if label not in part_masks
    }

    unlabelled_mask = None
    if bag.unlabelled_events:
        unlabelled_mask = _rasterize_intervals(get_event_intervals(bag.unlabelled_events), features)

    uncertain_labels = dataset.get_uncertain_labels(bag) | composite_tags
    is_unlabelled_superclass = np.isin(
        list(taxonomy.labels_by_parent), list(taxonomy.get_non_target_parents(bag))
    )
    return Supervision(
        tags=tags,
        is_complete=bool(bag.teacher_windows) or not (dataset.incomplete or bag.is_untagged),
        is_untagged=bag.is_untagged,
        strong_label_masks=strong_label_masks,
        unlabelled_mask=unlabelled_mask,
        answers=_rasterize_answers(dataset, bag, features),
        uncertain_labels=dataset.get_label_indices(uncertain_labels),
        unassessed_labels=dataset.get_label_indices(bag.unassessed_tags - bag.tags),
        part_masks=part_masks,
        unlabelled_superclasses=np.flatnonzero(is_unlabelled_superclass),
        teacher_windows=bag.teacher_windows,
    )


def _rasterize_intervals(intervals_s: FloatArray, features: RecordingFeatures) -> BoolArray:
    mask = np.zeros(features.frame_count, bool)
    for onset_s, offset_s in intervals_s.tolist():
        mask[features.get_frame_slice(onset_s, offset_s)] = True
    return mask


def _rasterize_answers(
    dataset: TrainingDataset, bag: Bag, features: RecordingFeatures
) -> dict[int, FrameAnswers]:
    """Return the answers about each non-composite label. A confirmation overrides a rejection."""
    non_composite_labels = set(dataset.labels) - dataset.taxonomy.parts_by_whole.keys()
    answers: dict[int, FrameAnswers] = {}
    for answer, events in (REJECTED, bag.negative_events), (CONFIRMED, bag.confirmed_events):
        for event in events:
            if event.label in non_composite_labels:
                label = dataset.get_label_indices([event.label]).item()
                frame_answers = answers.setdefault(label, np.zeros(features.frame_count, np.int8))
                frame_answers[features.get_frame_slice(event.onset_s, event.offset_s)] = answer
    return answers
