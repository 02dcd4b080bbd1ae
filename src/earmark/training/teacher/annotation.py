"""Decides which audio and which labels the teacher is asked about, and collects its labels."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.fingerprint import compute_sampled_fingerprint
from earmark.core.annotations import Bag
from earmark.core.class_list import ClassList
from earmark.core.recording import Excerpt, Recording
from earmark.datasets.tags import collect_annotated_labels, collect_tags
from earmark.features.encoders import Encoder
from earmark.inference.provenance import Teacher
from earmark.training.config import ExecutorConfig
from earmark.training.feature_cache import FeatureCache
from earmark.training.teacher.labelling import (
    MIN_DISCOVERY_COUNT,
    MIN_DISCOVERY_PROBABILITY,
    discover_labels,
    label_segments,
)
from earmark.training.teacher.outputs import run_teacher
from earmark.training.teacher.segments import Segment, sample_segments
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.text import match_label
from earmark.utils.threads import create_thread_mapper

logger = logging.getLogger("earmark")

SEARCHED_DURATION_RATIO = 8  # of the audio that is searched for salient sounds, to the budget

type SynonymsByLabel = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class TeacherAnnotations:
    """Model-labelled segments of untagged audio.

    Attributes:
        teacher: The classifier.
        class_indices: The class of each label that it was asked about. Any other label may occur
            in any segment.
        bags: The labels of each segment, in the order of the recordings.
    """

    teacher: Encoder
    class_indices: Mapping[str, int]
    bags: Mapping[Segment, Bag]

    @property
    def known_labels(self) -> frozenset[str]:
        return frozenset(self.class_indices)

    def describe_teacher(self, labels: Sequence[str]) -> Teacher:
        """Return the provenance of a model with `labels`."""
        model_labelled = tuple(label for label in labels if label in self.known_labels)
        teacher = self.teacher
        return Teacher(teacher.name, teacher.digest, teacher.licence or "", model_labelled)


@dataclass(frozen=True, eq=False)
class Annotator:
    """Labels untagged audio with `teacher`, which is run on at most `budget_hours` of it."""

    teacher: Encoder
    budget_hours: float
    cache: FeatureCache
    executor: ExecutorConfig
    seed: int

    def are_directories_classes(
        self, tags: Collection[str], requested_labels: SynonymsByLabel | None, has_background: bool
    ) -> bool:
        """Return whether the directories that would give `tags` are classes, rather than sites."""
        if requested_labels:
            return not self.align_labels(requested_labels, tags).keys().isdisjoint(tags)
        if has_background:  # that is the field audio
            return True
        known_tags = sorted(self.teacher.with_labels(tags).require_classes().match_labels(tags))
        if 0 < 2 * len(known_tags) < len(tags):
            raise EarmarkError(
                f'cannot tell whether the subdirectories are classes or sites: "{known_tags[0]}" '
                f"is a class of the teacher, but most are not. Specify {format_option('labels')}."
            )
        return bool(known_tags)

    def align_labels(
        self, labels: SynonymsByLabel, user_labels: Collection[str]
    ) -> SynonymsByLabel:
        """Return `labels`, each replaced by the one of `user_labels` with its name or its class."""
        classes = self.teacher.with_labels(labels).require_classes()
        names_by_class = _get_names_by_class(classes, user_labels)
        aligned = {}
        for label, synonyms in labels.items():
            if (name := match_label(label, user_labels)) not in user_labels:
                class_index = classes.match_labels({label: synonyms}).get(label, -1)
                name = names_by_class.get(class_index, label)
            aligned[name] = synonyms
        return aligned

    def annotate_recordings(
        self,
        recordings: Sequence[Recording],
        user_bags: Collection[Bag],
        requested_labels: SynonymsByLabel | None,
    ) -> TeacherAnnotations:
        """Label `recordings`, except the audio that `user_bags` annotate.

        The labels are `requested_labels`, from `align_labels`, or else the user's tags. If there
        are neither, they are the classes that the teacher detects most often, and the labels of any
        review answers.
        """
        user_tags = collect_tags(user_bags)
        labels = requested_labels or dict.fromkeys(sorted(user_tags), ())
        is_discovery = not requested_labels and all(bag.is_untagged for bag in user_bags)
        teacher = self.teacher.with_labels(labels)
        class_indices = match_teacher_classes(teacher, labels, user_tags)
        if not (class_indices or is_discovery):
            raise EarmarkError(
                f'the teacher "{teacher.name}" has none of the labels. Name them as it does, or '
                f"give synonyms with {format_option('labels')}, as in wren=Eurasian Wren."
            )

        rng, budget_s = np.random.default_rng(self.seed), 3600 * self.budget_hours
        segments = self._sample_segments(recordings, user_bags, rng)
        selected_classes = None if is_discovery else tuple(class_indices.values())
        outputs = run_teacher(
            teacher, selected_classes, segments, budget_s, self.cache, self.executor, rng
        )
        if is_discovery:
            discovered = discover_labels(outputs, teacher.classes)
            if not (discovered or user_tags):
                raise EarmarkError(
                    f"cannot choose the labels: no class reaches {MIN_DISCOVERY_PROBABILITY} in "
                    f"{MIN_DISCOVERY_COUNT} of the {len(outputs)} segments that the teacher "
                    f"labelled. List the classes to learn with {format_option('labels')}."
                )
            names = _get_names_by_class(teacher.classes, collect_annotated_labels(user_bags))
            class_indices = columns = {
                names.get(index, label): index
                for label, index in (discovered | class_indices).items()
            }
        else:
            columns = {label: column for column, label in enumerate(class_indices)}
        bags = label_segments(outputs, columns, is_softmax=teacher.processing.is_softmax)
        return TeacherAnnotations(
            teacher,
            class_indices,
            {item.segment: bag for item, bag in zip(outputs, bags, strict=True)},
        )

    def _sample_segments(
        self, recordings: Sequence[Recording], user_bags: Collection[Bag], rng: np.random.Generator
    ) -> list[Segment]:
        budget_s = 3600 * self.budget_hours
        with create_thread_mapper(self.executor.jobs) as mapper:
            segments = sample_segments(recordings, SEARCHED_DURATION_RATIO * budget_s, rng, mapper)
        segments = remove_annotated_segments(segments, user_bags)
        if not segments:
            raise EarmarkError(
                "the teacher has no audio to label, because every recording has tags or answers. "
                f"Add untagged field audio with {format_option('background')}."
            )
        logger.info(
            'The teacher "%s" (licence: %s) labels %d min of untagged audio; the limit is %s %g.',
            self.teacher.name,
            self.teacher.licence or "unknown",
            math.ceil(min(sum(segment.duration_s for segment in segments), budget_s) / 60),
            format_option("teacher_hours"),
            self.budget_hours,
        )
        return segments


def _get_names_by_class(classes: ClassList, labels: Collection[str]) -> dict[int, str]:
    class_indices = classes.match_unambiguous_labels(sorted(labels))
    return {index: label for label, index in class_indices.items()}


def match_teacher_classes(
    teacher: Encoder, labels: SynonymsByLabel, user_tags: Collection[str]
) -> dict[str, int]:
    """Return the class of each label that has one. Report the others, which must be `user_tags`."""
    classes = teacher.require_classes()
    class_indices = classes.match_labels(labels)
    unmatched = [label for label in labels if label not in class_indices]
    if untagged := [label for label in unmatched if label not in user_tags]:
        raise EarmarkError(
            f'labels that are neither tags nor classes of the teacher "{teacher.name}": '
            + classes.describe_unmatched(untagged)
        )
    if unmatched:
        logger.warning(
            "labels that the teacher lacks, and that are learned from your annotations alone: %s",
            classes.describe_unmatched(unmatched),
        )
    return class_indices


def remove_annotated_segments(segments: Sequence[Segment], bags: Collection[Bag]) -> list[Segment]:
    """Return the `segments` that overlap no recording of `bags`, nor a copy of one."""

    def compute_digest(recording: Recording) -> str | None:
        fingerprint = compute_sampled_fingerprint(recording)
        return fingerprint.digest if fingerprint else None

    excerpts_by_digest: dict[str | None, list[Excerpt]] = {}
    for bag in bags:
        if digest := compute_digest(bag.recording):
            excerpt = bag.recording.excerpt or Excerpt(0, math.inf)
            excerpts_by_digest.setdefault(digest, []).append(excerpt)
    digests = {source: compute_digest(source) for source in {s.source for s in segments}}
    return [
        segment
        for segment in segments
        if not any(
            excerpt.start_s <= segment.end_s and segment.start_s < excerpt.end_s
            for excerpt in excerpts_by_digest.get(digests[segment.source], ())
        )
    ]
