"""Builds the example set: the user's recordings, then the teacher's segments, and a background."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress

import numpy as np

from earmark.core.recording import Recording
from earmark.datasets.duplicates import factorize_keys, group_equal_arrays
from earmark.datasets.splits import select_validation_groups
from earmark.features.mel import FrontEnd
from earmark.inference.postprocessing import RecordingScores
from earmark.training.config import ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import CachedFeatures, FeatureCache
from earmark.training.holdout import Holdout, select_holdout
from earmark.training.net.dataset import ExampleSet, TrainingExample, build_supervision
from earmark.training.net.features import LogMelExtractor, load_recording_features
from earmark.training.result import TeacherResult
from earmark.training.sampling import MAX_BACKGROUND_RECORDING_COUNT, extract_background_features
from earmark.utils.types import BoolArray

SEGMENT_GROUP_S = 120  # a recording's segments within such a period are held out together
MIN_CALIBRATION_TAG_COUNT = 10  # of the held-out segments, to calibrate without the user's tags


def build_example_set(
    dataset: TrainingDataset,
    cached: Mapping[Recording, CachedFeatures],
    front_end: FrontEnd,
    cache: FeatureCache,
    executor: ExecutorConfig,
    rng: np.random.Generator,
) -> tuple[ExampleSet, Holdout]:
    """Attach the supervision, select the validation set, and sample the background.

    `cached` has the readable recordings of `dataset.all_bags`. The holdout covers the user's.
    """
    tag_matrix = dataset.build_tag_matrix(cached)
    examples = {}
    for recording, cached_features in cached.items():
        features = load_recording_features(cached_features, front_end)
        supervision = build_supervision(dataset, dataset.all_bags[recording], features)
        examples[recording] = TrainingExample(features, supervision)

    tagged = {recording: examples[recording] for recording in cached if recording in dataset.bags}
    duplicate_groups = group_equal_arrays(e.features.summarize_content() for e in tagged.values())
    holdout = select_holdout(dataset, tagged, duplicate_groups, rng)
    is_validation = holdout.is_validation

    if dataset.teacher_annotations:
        is_held_out, background = _split_teacher_examples(dataset, examples, rng)
        is_validation = np.concatenate([is_validation, is_held_out])
    else:
        create_extractor = partial(LogMelExtractor, front_end)
        sample = extract_background_features(dataset, create_extractor, cache, executor, rng)
        background = [TrainingExample(load_recording_features(item, front_end)) for item in sample]
    all_examples = list(examples.values())
    if background:
        background = _remove_duplicates(background, list(compress(all_examples, is_validation)))
    return ExampleSet(all_examples, tag_matrix, is_validation, background), holdout


def select_calibration_targets(
    dataset: TrainingDataset, recordings: Sequence[Recording], example_set: ExampleSet
) -> list[BoolArray]:
    """Return masks of the validation set's tag matrix, whose calibrations are to be averaged.

    The teacher's labels are calibrated on its segments, which are like the audio to be searched,
    and on the user's tags too if the segments have few. Counting the teacher's uncertain labels as
    absent understates the confidences, and ignoring them overstates them, so each has a mask.
    Without tags, only the labels that have a held-out answer are calibrated.
    `recordings` has one item for each example.
    """
    if dataset.is_review_only:
        has_positive = example_set.validation_split.tag_matrix.any(axis=0)
        return [dataset.find_known_entries(recordings)[example_set.is_validation] & has_positive]
    has_target = np.tile(find_teacher_labels(dataset), (len(recordings), 1))
    is_tagged = np.array([recording in dataset.bags for recording in recordings])
    segment_tag_count = example_set.tag_matrix[example_set.is_validation & ~is_tagged].sum()
    if segment_tag_count >= MIN_CALIBRATION_TAG_COUNT:
        has_target[is_tagged] = ~find_teacher_labels(dataset)
    else:
        has_target[is_tagged] = ~np.isin(dataset.labels, list(dataset.teacher_only_labels))
    masks = [has_target]
    if dataset.teacher_annotations:
        masks.append(has_target & (is_tagged[:, None] | ~_find_uncertain_labels(example_set)))
    return [mask[example_set.is_validation] for mask in masks]


def summarize_teacher_examples(
    dataset: TrainingDataset,
    recordings: Sequence[Recording],
    example_set: ExampleSet,
    scores: Sequence[RecordingScores],
) -> TeacherResult | None:
    """Return the report's data about the teacher's segments. `scores` cover the held-out ones."""
    if not dataset.teacher_annotations:
        return None
    is_segment = np.array([recording not in dataset.bags for recording in recordings])
    is_held_out = is_segment & example_set.is_validation
    durations_s = np.array([example.features.duration_s for example in example_set.examples])
    tag_matrix = example_set.tag_matrix
    return TeacherResult(
        example_counts=tag_matrix[is_segment].sum(axis=0),
        is_teacher_label=find_teacher_labels(dataset),
        scores=scores,
        durations_s=durations_s[is_held_out],
        is_present=tag_matrix[is_held_out],
        is_absent=~(tag_matrix | _find_uncertain_labels(example_set))[is_held_out],
    )


def _split_teacher_examples(
    dataset: TrainingDataset,
    examples: Mapping[Recording, TrainingExample],
    rng: np.random.Generator,
) -> tuple[BoolArray, list[TrainingExample]]:
    """Return the mask of held-out segments, and a sample of the others that contain no label."""
    bags = {s: bag for s, bag in dataset.teacher_bags.items() if s.recording in examples}
    groups = factorize_keys((s.source, s.start_s // SEGMENT_GROUP_S) for s in bags)
    tag_matrix = dataset.build_tag_matrix([segment.recording for segment in bags])
    is_held_out = select_validation_groups(tag_matrix, groups, rng)
    negatives = [
        examples[bag.recording].features
        for bag in compress(bags.values(), ~is_held_out)
        if not (bag.tags or bag.uncertain_tags or bag.non_target_tags)
    ]
    indices = rng.permutation(len(negatives))[: 2 * MAX_BACKGROUND_RECORDING_COUNT]
    return is_held_out, [TrainingExample(negatives[index]) for index in indices]


def find_teacher_labels(dataset: TrainingDataset) -> BoolArray:
    """Return whether a teacher has a class for each label."""
    annotations = dataset.teacher_annotations
    return np.isin(dataset.labels, list(annotations.known_labels) if annotations else [])


def _find_uncertain_labels(example_set: ExampleSet) -> BoolArray:
    """Return (examples, labels): whether the label is neither tagged nor ruled out."""
    is_uncertain = np.zeros_like(example_set.tag_matrix)
    for row, example in zip(is_uncertain, example_set.examples, strict=True):
        row[example.supervision.uncertain_labels] = True
    return is_uncertain & ~example_set.tag_matrix


def _remove_duplicates(
    background: Sequence[TrainingExample], held_out: Sequence[TrainingExample]
) -> list[TrainingExample]:
    """Return the `background` examples that do not begin like one of `held_out`."""
    groups = group_equal_arrays(e.features.read_first_levels() for e in (*held_out, *background))
    is_held_out = np.isin(groups[len(held_out) :], groups[: len(held_out)])
    return list(compress(background, ~is_held_out))
