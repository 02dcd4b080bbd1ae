"""Loads a `TrainingDataset` from the user's annotations, and from a teacher's."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from earmark.audio.discovery import AudioInput, collect_recordings
from earmark.core.annotations import Bag
from earmark.datasets.groupings import find_groupings
from earmark.datasets.loading import TagsInput, load_bags
from earmark.datasets.review_labels import ReviewLabels, load_review_labels
from earmark.datasets.sites import SitesInput
from earmark.datasets.strong_labels import TimesInput
from earmark.datasets.subsampling import subsample_by_duration
from earmark.datasets.tags import collect_annotated_labels, collect_tags
from earmark.datasets.taxonomy import (
    HierarchyInput,
    build_single_parent_spec,
    build_taxonomy,
    load_hierarchy_spec,
    resolve_labels,
)
from earmark.io.label_lists import LabelsInput, read_label_list
from earmark.io.table_readings import log_label_counts
from earmark.io.tag_formats.base import ColumnsInput
from earmark.training.config import DEFAULT_TEACHER_HOURS, ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import FeatureCache
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.threads import create_thread_mapper
from earmark.utils.types import PathLike

if TYPE_CHECKING:
    from earmark.training.teacher.annotation import Annotator, SynonymsByLabel

logger = logging.getLogger("earmark")

MAX_LABEL_COUNT = 10_000


@dataclass(frozen=True, kw_only=True)
class DatasetConfig:
    """The arguments of `earmark.train` that define the dataset. See `train` for each field."""

    audio: PathLike | Sequence[AudioInput]
    tags: TagsInput | None
    times: TimesInput | None
    reviewed: PathLike | Iterable[PathLike]
    group: SitesInput | None
    hierarchy: HierarchyInput | None
    parent: str | None
    rate_hz: int | None
    background: AudioInput | Sequence[AudioInput] | None
    incomplete: bool
    labels: LabelsInput | None
    max_hours: float | None
    channel: int | None
    time_expansion: float | None
    file_column: str | None
    tag_column: ColumnsInput
    ignore_column: ColumnsInput
    tag_separator: str | None
    label_column: str | None
    teacher: PathLike | None
    teacher_hours: float | None
    class_list: PathLike | None
    encoder_rate_hz: int | None

    def __post_init__(self) -> None:
        for option, hours in ("max_hours", self.max_hours), ("teacher_hours", self.teacher_hours):
            if hours is not None and not hours > 0:
                raise EarmarkError(f"{format_option(option)} must be more than 0, not {hours}")
        if self.teacher is None and self.teacher_hours is not None:
            raise EarmarkError(
                f"{format_option('teacher_hours')} requires {format_option('teacher')}"
            )
        if self.hierarchy is not None and self.parent is not None:
            raise EarmarkError(
                f"specify {format_option('hierarchy')} or {format_option('parent')}, not both"
            )


def load_training_dataset(
    config: DatasetConfig, cache: FeatureCache, executor: ExecutorConfig, seed: int
) -> TrainingDataset:
    """Read the annotations and the audio files' durations, and run any teacher.

    Without a teacher, a file is decoded only if its header declares no duration. `seed` determines
    which recordings are kept if `config.max_hours` is set, and which the teacher labels.
    """
    review_labels = load_review_labels(config.reviewed)
    hierarchy_spec = None if config.hierarchy is None else load_hierarchy_spec(config.hierarchy)
    requested_labels = None if config.labels is None else read_label_list(config.labels)
    background = []
    if config.background is not None:
        background = collect_recordings(
            config.background, config.rate_hz, config.channel, time_expansion=config.time_expansion
        )
    annotator = _create_annotator(config, cache, executor, seed)
    loaded_bags = _load_user_bags(config, requested_labels, annotator, review_labels)
    tagged_bags = [bag for bag in loaded_bags if not bag.is_untagged]
    untagged = [bag.recording for bag in loaded_bags if bag.is_untagged]
    is_review_only = bool(review_labels.runs) and not (tagged_bags or annotator)
    if is_review_only:
        from earmark.training import review_dataset  # imports SciPy, which is slow

        untagged = review_dataset.apply_run_settings(untagged, review_labels)
        with create_thread_mapper(executor.jobs) as mapper:
            reviewed_bags = review_dataset.build_review_bags(review_labels, untagged, seed, mapper)
        tagged_bags = reviewed_bags
        background = background or untagged
    else:
        reviewed_bags = review_labels.apply_to_bags(tagged_bags)

    annotations, teacher_bags = None, []
    selected_labels: Collection[str] | None = requested_labels
    if annotator:
        background = list({r.source: r for r in (*untagged, *background)}.values())
        labels = requested_labels and annotator.align_labels(
            requested_labels, collect_annotated_labels(reviewed_bags)
        )
        annotations = annotator.annotate_recordings(background, reviewed_bags, labels)
        teacher_bags = list(annotations.bags.values())
        found_tags = collect_tags([*reviewed_bags, *teacher_bags])
        selected_labels = _select_found_labels(labels or (), found_tags)

    if config.parent is not None:
        hierarchy_spec = build_single_parent_spec(config.parent, [*tagged_bags, *teacher_bags])
    hierarchy, labelled_bags = resolve_labels(
        [*reviewed_bags, *teacher_bags],
        hierarchy_spec,
        selected_labels,
        review_labels.cluster_links,
    )
    _check_label_count(len(collect_tags(labelled_bags)))
    bags, teacher_bags = labelled_bags[: len(reviewed_bags)], labelled_bags[len(reviewed_bags) :]
    bags, duration_s = _subsample_bags(bags, config.max_hours or math.inf, executor, seed)
    teacher_only_labels = frozenset(
        collect_tags(teacher_bags) - collect_tags(bag for bag in bags if not bag.is_untagged)
    )
    if annotations:
        annotations = replace(
            annotations, bags=dict(zip(annotations.bags, teacher_bags, strict=True))
        )
        bags = [replace(bag, unassessed_tags=teacher_only_labels) for bag in bags]
        counts = Counter(tag for bag in teacher_bags for tag in bag.tags)
        log_label_counts(counts, "Model-labelled segments")
    review_only_labels = collect_tags(reviewed_bags) - collect_tags(tagged_bags)
    if is_review_only:
        groupings = review_dataset.find_review_groupings(bags, config.group)
    else:
        groupings = find_groupings(
            bags, config.group, config.tags, config.file_column, config.ignore_column
        )
    return TrainingDataset(
        bags={bag.recording: bag for bag in bags},
        duration_s=duration_s,
        background=background,
        incomplete=config.incomplete or is_review_only,
        taxonomy=build_taxonomy(hierarchy, [*bags, *teacher_bags]),
        review_only_labels=frozenset(review_only_labels - teacher_only_labels),
        groupings=groupings,
        teacher_annotations=annotations,
        teacher_only_labels=teacher_only_labels,
        is_review_only=is_review_only,
    )


def _create_annotator(
    config: DatasetConfig,
    cache: FeatureCache,
    executor: ExecutorConfig,
    seed: int,
) -> Annotator | None:
    if config.teacher is None:
        return None
    from earmark.features.encoders import load_encoder
    from earmark.training.teacher.annotation import Annotator

    teacher = load_encoder(config.teacher, config.encoder_rate_hz, config.class_list)
    return Annotator(teacher, config.teacher_hours or DEFAULT_TEACHER_HOURS, cache, executor, seed)


def _load_user_bags(
    config: DatasetConfig,
    requested_labels: SynonymsByLabel | None,
    annotator: Annotator | None,
    review_labels: ReviewLabels,
) -> list[Bag]:
    """Return the bags of `config.audio`, including the untagged ones if tags are optional."""
    are_directories_classes = None
    if annotator:
        are_directories_classes = partial(
            annotator.are_directories_classes,
            requested_labels=requested_labels,
            has_background=config.background is not None,
        )
    elif review_labels.runs and config.tags is None and config.times is None:
        are_directories_classes = partial(
            review_labels.are_directories_classes, requested_labels=requested_labels
        )
    return load_bags(
        config.audio,
        config.tags,
        times=config.times,
        rate_hz=config.rate_hz,
        channel=config.channel,
        time_expansion=config.time_expansion,
        file_column=config.file_column,
        tag_column=config.tag_column,
        ignore_column=config.ignore_column,
        tag_separator=config.tag_separator,
        label_column=config.label_column,
        incomplete=config.incomplete,
        are_directories_classes=are_directories_classes,
    )


def _select_found_labels(labels: Collection[str], found_tags: Collection[str]) -> list[str]:
    """Return the requested `labels` that are in `found_tags`, and warn about the others."""
    missing_labels = [label for label in labels if label not in found_tags]
    if not found_tags or (labels and len(missing_labels) == len(labels)):
        raise EarmarkError(
            "cannot train: the teacher detected no label in the untagged audio. "
            f"Add audio or tags, or raise {format_option('teacher_hours')}."
        )
    if missing_labels:
        logger.warning(
            "the model omits the labels that have no tag and that the teacher did not detect: %s",
            ", ".join(missing_labels),
        )
    return [label for label in labels if label in found_tags]


def _check_label_count(label_count: int) -> None:
    if label_count > MAX_LABEL_COUNT:
        raise EarmarkError(
            f"there are {label_count:,} distinct tags, and the limit is {MAX_LABEL_COUNT:,}. "
            f"Select some with {format_option('labels')}."
        )


def _subsample_bags(
    bags: list[Bag], max_hours: float, executor: ExecutorConfig, seed: int
) -> tuple[list[Bag], float]:
    """Return the bags within `max_hours` and their duration in seconds, and log their tags."""
    if not bags:
        return [], 0
    with create_thread_mapper(executor.jobs) as mapper:
        bags, duration_s = subsample_by_duration(bags, max_hours, seed, mapper)
    log_label_counts(Counter(tag for bag in bags for tag in bag.tags), "Recordings")
    logger.info("Recordings with no label: %d of %d", sum(not b.tags for b in bags), len(bags))
    return bags, duration_s
