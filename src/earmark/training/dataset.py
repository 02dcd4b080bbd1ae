"""The annotated recordings that a model is trained on."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from earmark.core.annotations import Bag
from earmark.core.events import merge_event_intervals
from earmark.core.recording import Recording
from earmark.datasets.groupings import Grouping
from earmark.datasets.strong_labels import clip_events
from earmark.datasets.tags import collect_tags
from earmark.datasets.taxonomy import (
    LabelTaxonomy,
)
from earmark.utils.errors import EarmarkError
from earmark.utils.types import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from earmark.training.teacher.annotation import TeacherAnnotations
    from earmark.training.teacher.segments import Segment


@dataclass(frozen=True)
class TrainingDataset:
    """Recordings with their annotations. Some of the recordings may be unreadable.

    Attributes:
        bags: The user's annotations of each recording.
        duration_s: The total duration of the recordings in `bags`.
        background: Untagged recordings from the deployment sites.
        incomplete: Whether a missing tag means "unknown" rather than "absent".
        taxonomy: The relations between the labels and their parent classes.
        review_only_labels: Labels that occur only in review answers, so that a missing tag is no
            evidence of absence.
        groupings: The criteria by which recordings may be held out together, by priority.
        teacher_annotations: A teacher's labels for parts of `background`.
        teacher_only_labels: Labels that the teacher detected, and that no recording is tagged with.
        is_review_only: There are no tags, so `bags` has answered excerpts and presumed negatives.
    """

    bags: Mapping[Recording, Bag]
    duration_s: float
    background: Sequence[Recording]
    incomplete: bool
    taxonomy: LabelTaxonomy
    review_only_labels: frozenset[str] = frozenset()
    groupings: tuple[Grouping, ...] = ()
    teacher_annotations: TeacherAnnotations | None = None
    teacher_only_labels: frozenset[str] = frozenset()
    is_review_only: bool = False

    @cached_property
    def labels(self) -> list[str]:
        """The output classes, sorted."""
        return sorted(collect_tags(self.bags.values()) | self.teacher_only_labels)

    @cached_property
    def teacher_bags(self) -> dict[Segment, Bag]:
        """The model-labelled segments of the recordings in `background`, with only `labels`."""
        if self.teacher_annotations is None:
            return {}
        sources, labels = set(self.background), frozenset(self.labels)
        unassessed_tags = labels - self.teacher_annotations.known_labels
        return {
            segment: replace(bag, tags=bag.tags & labels, unassessed_tags=unassessed_tags)
            for segment, bag in self.teacher_annotations.bags.items()
            if segment.source in sources
        }

    @cached_property
    def all_bags(self) -> dict[Recording, Bag]:
        """`bags`, followed by `teacher_bags`."""
        return {**self.bags, **{bag.recording: bag for bag in self.teacher_bags.values()}}

    @property
    def total_duration_s(self) -> float:
        """The duration of the recordings in `all_bags`."""
        return self.duration_s + sum(segment.duration_s for segment in self.teacher_bags)

    def get_label_indices(self, labels: Iterable[str]) -> IntArray:
        """Return the indices of `labels` in `self.labels`, in ascending order."""
        return np.array([bisect_left(self.labels, label) for label in sorted(labels)], int)

    def build_tag_matrix(self, recordings: Collection[Recording]) -> BoolArray:
        """Return the weak labels, of shape (recordings, labels). Raise if all rows are equal.

        With a teacher, any part of `all_bags` is valid, since the other parts supply the rest.
        """
        tag_matrix = np.zeros((len(recordings), len(self.labels)), bool)
        for row, recording in zip(tag_matrix, recordings, strict=True):
            row[self.get_label_indices(self.all_bags[recording].tags)] = True
        if self.teacher_annotations:
            return tag_matrix
        if not tag_matrix.any():
            raise EarmarkError("cannot train: no readable recording has a tag")
        if (tag_matrix == tag_matrix[0]).all():
            raise EarmarkError(
                "cannot train: every readable recording has the same tags. "
                "Add recordings without those sounds."
            )
        return tag_matrix

    def get_uncertain_labels(self, bag: Bag) -> set[str]:
        """Return the labels that `bag` may contain although it is not tagged with them."""
        if bag.is_untagged:
            return set(self.labels) - bag.tags
        unknown_tags = (bag.uncertain_tags | bag.unassessed_tags) - bag.tags
        return self.taxonomy.get_uncertain_labels(bag) | unknown_tags.intersection(self.labels)

    def is_fully_tagged(self, bag: Bag) -> bool:
        """Return whether `bag` was tagged, and has no parent-class tag or unlabelled event."""
        return self.can_hold_out(bag) and not self.is_review_only

    def can_hold_out(self, bag: Bag) -> bool:
        """Return whether `bag` may be in the validation set, where a missing tag is a negative."""
        return not (
            bag.is_untagged or bag.unlabelled_events or self.taxonomy.get_uncertain_labels(bag)
        )

    def find_known_entries(self, recordings: Sequence[Recording]) -> BoolArray:
        """Return (recordings, labels): false where the label is one of the `uncertain_tags`."""
        is_known, labels = np.ones((len(recordings), len(self.labels)), bool), set(self.labels)
        for row, recording in zip(is_known, recordings, strict=True):
            row[self.get_label_indices(self.all_bags[recording].uncertain_tags & labels)] = False
        return is_known

    def get_strong_labels(self, recording: Recording, duration_s: float) -> dict[int, FloatArray]:
        """Return disjoint (onset_s, offset_s) rows by label index, for labels that have events."""
        events = clip_events(self.all_bags[recording].events or (), recording.name, duration_s)
        event_labels = {event.label for event in events}
        if not event_labels:
            return {}
        return {
            index: merge_event_intervals(event for event in events if event.label == label)
            for index, label in enumerate(self.labels)
            if label in event_labels
        }
