"""Reads random samples of a dataset: recordings to select the front end, and background audio."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import median_low
from typing import BinaryIO

import numpy as np

from earmark.core.recording import AudioStream, Recording
from earmark.features.front_end_selection import (
    SpectralProfile,
    compute_spectral_profile,
    estimate_event_duration_s,
    find_label_frequencies,
    select_front_end,
)
from earmark.features.mel import FrontEnd
from earmark.training.config import ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import (
    CachedFeatures,
    FeatureArrays,
    FeatureCache,
    FeatureExtractor,
)
from earmark.utils.errors import EarmarkError
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, IntArray

# Profiling reads at least this many recordings, if the dataset has them.
MIN_PROFILED_RECORDING_COUNT = 64
MIN_PROFILED_RECORDINGS_PER_LABEL = 8
MIN_PROFILE_MARGIN_S = 0.5  # around a confirmed event, for the noise profile

# A teacher recognizes whole phrases, and shorter frames would shorten the network's context.
MIN_TEACHER_EVENT_DURATION_S = 0.2

# These limits are needed because users may pass their whole archive as background.
MAX_BACKGROUND_RECORDING_COUNT = 100
MAX_BACKGROUND_DURATION_S = 4 * 3600


@dataclass(frozen=True)
class DatasetProfile:
    """Properties of the tagged sounds, estimated from a random sample of the recordings."""

    front_end: FrontEnd  # the selected frequency band and frame rate
    event_duration_s: float  # the median duration of the recordings' most salient events
    nyquist_hz: float  # the median over the tagged recordings
    label_frequencies: BoolArray  # (labels, frequencies): a mask on FREQUENCY_GRID_HZ


class _SpectralProfileExtractor:
    """A `FeatureExtractor` for a `SpectralProfile`, which `_restore_profile` reads back."""

    @property
    def cache_key(self) -> Mapping[str, object]:
        return {"extractor": "spectral-profile"}

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        profile = compute_spectral_profile(stream, mapper)
        return {
            "peak_z_scores": profile.peak_z_scores,
            "median_levels": profile.median_levels,
            "event_duration_s": np.array(profile.event_duration_s),
        }


def _restore_profile(features: CachedFeatures) -> SpectralProfile:
    return SpectralProfile(
        nyquist_hz=features.rate_hz / 2,
        peak_z_scores=features.arrays["peak_z_scores"],
        median_levels=features.arrays["median_levels"],
        event_duration_s=float(features.arrays["event_duration_s"]),
    )


def profile_dataset(
    dataset: TrainingDataset,
    cache: FeatureCache,
    executor: ExecutorConfig,
    rng: np.random.Generator,
) -> DatasetProfile:
    """Select the front end from a random sample that includes recordings of every label."""
    recordings = list(dataset.all_bags)
    tag_matrix = dataset.build_tag_matrix(recordings)
    tags_by_recording: dict[Recording, BoolArray] = {
        recordings[index]: tag_matrix[index] for index in _sample_profile_indices(tag_matrix, rng)
    }
    sampled_recordings = list(tags_by_recording)
    profiles = _read_profiles(sampled_recordings, cache, executor)
    if dataset.is_review_only:
        profiles = _restrict_peaks_to_answers(profiles, dataset, cache, executor)
    tagged_profiles = [
        profile for recording, profile in profiles.items() if tags_by_recording[recording].any()
    ]
    if not tagged_profiles:
        raise EarmarkError(
            f'no tagged recording can be read as audio, for example "{sampled_recordings[0].name}"'
        )
    event_duration_s = estimate_event_duration_s(tagged_profiles)
    annotations = dataset.teacher_annotations
    if annotations and annotations.known_labels.issuperset(dataset.labels):
        event_duration_s = max(event_duration_s, MIN_TEACHER_EVENT_DURATION_S)
    sampled_tag_matrix = np.array([tags_by_recording[recording] for recording in profiles])
    return DatasetProfile(
        front_end=select_front_end(list(profiles.values()), sampled_tag_matrix, event_duration_s),
        event_duration_s=event_duration_s,
        nyquist_hz=median_low(profile.nyquist_hz for profile in tagged_profiles),
        label_frequencies=find_label_frequencies(list(profiles.values()), sampled_tag_matrix),
    )


def _read_profiles(
    recordings: list[Recording], cache: FeatureCache, executor: ExecutorConfig
) -> dict[Recording, SpectralProfile]:
    features = cache.extract_features(
        recordings, _SpectralProfileExtractor(), executor, "Profiling", log_problems=False
    )
    return {recording: _restore_profile(entry) for recording, entry in features.items()}


def _restrict_peaks_to_answers(
    profiles: Mapping[Recording, SpectralProfile],
    dataset: TrainingDataset,
    cache: FeatureCache,
    executor: ExecutorConfig,
) -> dict[Recording, SpectralProfile]:
    """Return `profiles` with the peaks of one confirmed event, since its context may be louder.

    The durations stay those of the whole excerpts: so little audio would underestimate them.
    """
    sources = {}
    for recording in profiles:
        events, excerpt = dataset.bags[recording].confirmed_events, recording.excerpt
        if events and excerpt:
            event = events[len(events) // 2]
            margin_s = max(event.offset_s - event.onset_s, MIN_PROFILE_MARGIN_S)
            excerpt = excerpt._replace(
                start_s=excerpt.start_s + max(event.onset_s - margin_s, 0),
                end_s=excerpt.start_s + event.offset_s + margin_s,
            )
            sources[replace(recording, excerpt=excerpt)] = recording
    restricted = dict(profiles)
    for part, profile in _read_profiles(list(sources), cache, executor).items():
        source = sources[part]
        restricted[source] = replace(profiles[source], peak_z_scores=profile.peak_z_scores)
    return restricted


def _sample_profile_indices(tag_matrix: BoolArray, rng: np.random.Generator) -> IntArray:
    """Shuffle the row indices, and return the first ones overall and the first of each label."""
    order = rng.permutation(len(tag_matrix))
    shuffled_tags = tag_matrix[order]
    is_within_quota = shuffled_tags.cumsum(axis=0) <= MIN_PROFILED_RECORDINGS_PER_LABEL
    is_selected = (shuffled_tags & is_within_quota).any(axis=1)
    is_selected[:MIN_PROFILED_RECORDING_COUNT] = True
    return order[is_selected]


def extract_background_features(
    dataset: TrainingDataset,
    create_extractor: Callable[[float], FeatureExtractor],
    cache: FeatureCache,
    executor: ExecutorConfig,
    rng: np.random.Generator,
) -> list[CachedFeatures]:
    """Return the features of a bounded random sample of `dataset.background`.

    `create_extractor` takes the maximum number of seconds to read from each recording.
    """
    indices = rng.permutation(len(dataset.background))[:MAX_BACKGROUND_RECORDING_COUNT].tolist()
    sampled_recordings = [dataset.background[index] for index in indices]
    extractor = create_extractor(MAX_BACKGROUND_DURATION_S / max(len(sampled_recordings), 1))
    features = cache.extract_features(
        sampled_recordings, extractor, executor, "Reading the background"
    )
    if sampled_recordings and not features:
        raise EarmarkError("none of the background recordings can be read")
    return list(features.values())
