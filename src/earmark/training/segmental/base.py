"""The stages that mi-SVM and BP-MIL share: features, validation and calibration."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Self

import joblib
import numpy as np
from sklearn.utils import gen_batches

from earmark.core.bands import FrequencyBand
from earmark.core.recording import Recording
from earmark.datasets.duplicates import group_equal_arrays
from earmark.features.mfcc import Cepstra
from earmark.features.segments import Segments
from earmark.inference.postprocessing import (
    PEAK_CONTEXT_FRAMES,
    RecordingScores,
    extract_candidates,
)
from earmark.inference.scorers.segment import SegmentClassifier, SegmentScorer, Standardizer
from earmark.training.calibration import fit_calibration, fit_postprocessing, flatten_tag_matrix
from earmark.training.config import BpMilConfig, ExecutorConfig, MiSvmConfig, SegmentalConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.excerpts import extract_training_excerpts
from earmark.training.feature_cache import FeatureCache
from earmark.training.holdout import select_holdout
from earmark.training.result import TrainingResult
from earmark.training.sampling import DatasetProfile, extract_background_features, profile_dataset
from earmark.training.segmental.features import (
    FLOAT32_BYTES,
    SEGMENT_BATCH_SIZE,
    MfccExtractor,
    SegmentTable,
    fit_universal_mixture,
    get_frame_count,
    open_segment_table,
    read_mfccs,
)
from earmark.utils.progress import show_progress
from earmark.utils.threads import create_thread_mapper, resolve_job_count
from earmark.utils.types import BoolArray, FloatArray, IntArray

MIN_MEL_BAND_COUNT = 40
# The fraction of the front end's bandwidth that audio must contain. A missing band changes every
# coefficient, but audio at 44.1 kHz suffices for a model trained at 48 kHz.
REQUIRED_BANDWIDTH_FRACTION = 0.9
# `table.rows.size * len(tasks)`. A smaller workload finishes before worker processes have started.
MIN_MULTIPROCESS_WORKLOAD = 5e7
MARGIN_VARIANCE_SMOOTHING = 0.1  # the fraction of the mean variance that is added to each label's

SEGMENT_SMOOTHING_FRAMES = 1
# With a shorter gap, the rule for event edges would split off a weaker neighbouring segment.
SEGMENT_MAX_GAP_FRAMES = PEAK_CONTEXT_FRAMES

type FitTask[Classifier] = Callable[[], Classifier]  # fits some of the labels; must be picklable


@dataclass(frozen=True, eq=False)
class SegmentSupervision:
    """The annotations of the readable recordings. Intervals are (onset_s, offset_s) rows."""

    tag_matrix: BoolArray  # (recordings, labels)
    strong_labels: list[dict[int, FloatArray]]  # for each recording, its events by label index
    segments_s: list[FloatArray]  # for each recording, the intervals of its segments
    duplicate_groups: IntArray  # (recordings,): equal for duplicate recordings


@dataclass(frozen=True)
class SegmentalTrainer[Config: MiSvmConfig | BpMilConfig, Classifier: SegmentClassifier](ABC):
    """Trains a `SegmentScorer`. A subclass defines how its segment classifier is fitted."""

    config: Config

    @abstractmethod
    def create_fit_tasks(
        self,
        table: SegmentTable,
        supervision: SegmentSupervision,
        is_training: BoolArray,
        seed: int,
    ) -> list[FitTask[Classifier]]:
        """Return tasks that fit all labels, in order, on the recordings in `is_training`."""

    @abstractmethod
    def concatenate_classifiers(self, classifiers: Sequence[Classifier]) -> Classifier:
        """Return one classifier with the labels of all `classifiers`."""

    def check_dataset(self, dataset: TrainingDataset, feature_count: int) -> None:  # noqa: B027
        """Raise if the method does not support `dataset`. By default, all are supported."""

    def tune_hyperparameters(
        self,
        table: SegmentTable,
        supervision: SegmentSupervision,
        is_training: BoolArray,
        executor: ExecutorConfig,
        seed: int,
    ) -> Self:
        """Return a trainer with config values selected on the recordings in `is_training`."""
        return self

    def train_scorer(
        self, dataset: TrainingDataset, cache: FeatureCache, executor: ExecutorConfig, seed: int
    ) -> TrainingResult:
        """Extract the features, fit the classifier, and calibrate it on a validation set."""
        config, rng = self.config, np.random.default_rng(seed)
        segments = _create_segments(config)
        feature_count = segments.get_feature_count(config.components, config.mfccs)
        self.check_dataset(dataset, feature_count)

        cepstra = _create_front_end(config, profile_dataset(dataset, cache, executor, rng))
        values_per_frame = config.mfccs + feature_count / segments.hop
        total_frame_count = dataset.duration_s * cepstra.frames_per_s
        cache.check_free_space(total_frame_count * values_per_frame * FLOAT32_BYTES)
        features_by_recording = cache.extract_features(
            list(dataset.bags), MfccExtractor(cepstra), executor, "Reading"
        )
        background = extract_background_features(
            dataset, partial(MfccExtractor, cepstra), cache, executor, rng
        )
        recordings, features = list(features_by_recording), list(features_by_recording.values())
        frame_counts = [get_frame_count(entry) for entry in features]
        duplicate_groups = group_equal_arrays(map(read_mfccs, features))
        supervision = _build_supervision(
            dataset,
            dict(zip(recordings, frame_counts, strict=True)),
            segments,
            cepstra,
            duplicate_groups,
        )
        holdout = select_holdout(dataset, recordings, duplicate_groups, rng)
        is_validation = holdout.is_validation

        with create_thread_mapper(executor.jobs) as mapper:
            mixture = fit_universal_mixture(features + background, config.components, rng, mapper)
            with open_segment_table(features, segments, mixture, cache, mapper) as table:
                trainer = self.tune_hyperparameters(
                    table, supervision, ~is_validation, executor, seed
                )
                classifier, margins = trainer._fit_classifier(
                    table, supervision, is_validation, executor, seed
                )

        peak_margins = np.array([bag_margins.max(axis=0) for bag_margins in margins])
        validation_tags = supervision.tag_matrix[is_validation]
        standardizer = _fit_margin_standardizer(peak_margins[is_validation], validation_tags)
        validation_scores = [
            _extract_segment_candidates(standardizer.transform(bag_margins), segments, frame_count)
            for bag_margins, frame_count in compress(
                zip(margins, frame_counts, strict=True), is_validation
            )
        ]
        return TrainingResult(
            scorer=SegmentScorer(
                front_end=cepstra,
                mixture=mixture,
                segments=segments,
                feature_standardizer=table.standardizer,
                classifier=classifier,
                margin_standardizer=standardizer,
                settings=trainer.config.classifier_settings,
            ),
            bands=(_get_required_band(cepstra),) * len(dataset.labels),
            postprocessing=fit_postprocessing(
                validation_scores,
                validation_tags,
                SEGMENT_SMOOTHING_FRAMES,
                SEGMENT_MAX_GAP_FRAMES,
                use_max_pooling=True,
            ),
            recordings=recordings,
            rates_hz=[entry.rate_hz for entry in features],
            durations_s=[frame_count / cepstra.frames_per_s for frame_count in frame_counts],
            tag_matrix=supervision.tag_matrix,
            holdout=holdout,
            excerpts=extract_training_excerpts(dataset, cepstra, cache, executor),
            validation_scores=validation_scores,
            peak_logits=standardizer.transform(peak_margins),
            peak_times_s=_find_peak_times(margins, supervision.segments_s),
        )

    def _fit_classifier(
        self,
        table: SegmentTable,
        supervision: SegmentSupervision,
        is_validation: BoolArray,
        executor: ExecutorConfig,
        seed: int,
    ) -> tuple[Classifier, list[FloatArray]]:
        """Return the final classifier, and each recording's margins (segments, labels).

        The final classifier is fitted on all recordings. The validation set's margins come from a
        second classifier, which is fitted on the other recordings.
        """
        validation_tasks = self.create_fit_tasks(table, supervision, ~is_validation, seed)
        final_tasks = self.create_fit_tasks(table, supervision, np.ones_like(is_validation), seed)
        classifiers = run_fit_tasks(validation_tasks + final_tasks, table, executor, "Training")
        validation_classifier = self.concatenate_classifiers(classifiers[: len(validation_tasks)])
        final_classifier = self.concatenate_classifiers(classifiers[len(validation_tasks) :])
        margins = [
            (validation_classifier if is_held_out else final_classifier).decision_function(bag)
            for bag, is_held_out in zip(table.bags, is_validation, strict=True)
        ]
        return final_classifier, margins


def run_fit_tasks[Classifier](
    tasks: Sequence[FitTask[Classifier]],
    table: SegmentTable,
    executor: ExecutorConfig,
    description: str,
) -> list[Classifier]:
    """Return the results of `tasks` in order, with a progress bar that shows `description`.

    The tasks run in processes, because threads would share LIBLINEAR's random generator.
    """
    is_large = table.rows.size * len(tasks) > MIN_MULTIPROCESS_WORKLOAD
    job_count = resolve_job_count(executor.jobs) if is_large else 1
    classifiers = []
    with (
        joblib.parallel_config("loky", n_jobs=job_count, inner_max_num_threads=1),
        show_progress(description, len(tasks)) as advance_progress,
    ):
        parallel = joblib.Parallel(return_as="generator")
        for classifier in parallel(joblib.delayed(task)() for task in tasks):
            classifiers.append(classifier)
            advance_progress(1)
    return classifiers


def _get_frames_per_s(config: SegmentalConfig) -> int:
    return round(1 / config.hop_s)


def _create_segments(config: SegmentalConfig) -> Segments:
    length_frames = max(round(config.segment_s * _get_frames_per_s(config)), 1)
    hop_frames = max(round(length_frames * (1 - config.overlap)), 1)
    return Segments(config.features, length_frames, hop_frames, config.relevance)


def _create_front_end(config: SegmentalConfig, profile: DatasetProfile) -> Cepstra:
    """Return MFCCs over the profiled band, limited to the median Nyquist frequency."""
    high_hz = round(min(profile.front_end.high_hz, profile.nyquist_hz))
    low_hz = round(min(profile.front_end.low_hz, high_hz / 4))
    band_count = max(MIN_MEL_BAND_COUNT, config.mfccs)
    frames_per_s = _get_frames_per_s(config)
    return Cepstra(low_hz, high_hz, frames_per_s, config.frame_s, band_count, config.mfccs)


def _get_required_band(cepstra: Cepstra) -> FrequencyBand:
    """Return every label's band. Its center determines the minimum sample rate for detection."""
    low_hz, high_hz = round(cepstra.low_hz), round(cepstra.high_hz)
    return FrequencyBand(low_hz, round(REQUIRED_BANDWIDTH_FRACTION * high_hz), high_hz)


def _build_supervision(
    dataset: TrainingDataset,
    frame_counts: Mapping[Recording, int],
    segments: Segments,
    cepstra: Cepstra,
    duplicate_groups: IntArray,
) -> SegmentSupervision:
    tag_matrix = dataset.build_tag_matrix(frame_counts.keys())
    strong_labels, segments_s = [], []
    for recording, frame_count in frame_counts.items():
        duration_s = frame_count / cepstra.frames_per_s
        strong_labels.append(dataset.get_strong_labels(recording, duration_s))
        segment_frames = np.add.outer(segments.get_starts(frame_count), [0, segments.length])
        segments_s.append(segment_frames.clip(max=frame_count) / cepstra.frames_per_s)
    return SegmentSupervision(tag_matrix, strong_labels, segments_s, duplicate_groups)


def _fit_margin_standardizer(peak_margins: FloatArray, tag_matrix: BoolArray) -> Standardizer:
    """Return the affine map from a validation recording's peak margin to the logit of its tag.

    Each label's margins have a different scale, so they are first standardized by the peaks of the
    recordings without that tag. Both arguments have the shape (recordings, labels).
    """
    negative_peaks = np.ma.masked_array(peak_margins, tag_matrix)
    means = np.ma.filled(negative_peaks.mean(axis=0), 0)
    variances = np.ma.filled(negative_peaks.var(axis=0), 0)
    stds = np.sqrt(variances + MARGIN_VARIANCE_SMOOTHING * (variances.mean() or 1))
    label_indices, targets = flatten_tag_matrix(tag_matrix)
    z_scores = ((peak_margins - means) / stds).ravel()
    calibration = fit_calibration(z_scores, label_indices, targets, tag_matrix.shape[1])
    scale = stds / calibration.slope
    return Standardizer(center=means - scale * np.mean(calibration.offsets), scale=scale)


def _extract_segment_candidates(
    segment_logits: FloatArray, segments: Segments, frame_count: int
) -> RecordingScores:
    """Return a recording's scores, giving each frame the logits of its nearest segment."""
    frame_counts = segments.count_nearest_frames(segments.get_starts(frame_count), frame_count)

    def iter_frame_logits() -> Iterator[FloatArray]:
        for batch in gen_batches(len(segment_logits), SEGMENT_BATCH_SIZE):
            yield segment_logits[batch].repeat(frame_counts[batch], axis=0)

    return extract_candidates(iter_frame_logits(), SEGMENT_SMOOTHING_FRAMES, SEGMENT_MAX_GAP_FRAMES)


def _find_peak_times(margins: Sequence[FloatArray], segments_s: Sequence[FloatArray]) -> FloatArray:
    """Return the center time of the highest-scoring segment, of shape (recordings, labels)."""
    return np.array(
        [
            intervals_s[bag_margins.argmax(axis=0)].mean(axis=1)
            for bag_margins, intervals_s in zip(margins, segments_s, strict=True)
        ]
    )
