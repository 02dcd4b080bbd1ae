"""Cuts a random sample of untagged audio into segments, and ranks them for the teacher."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import rankdata

from earmark.audio.decoding import read_duration_s
from earmark.core.recording import AudioStream, Excerpt, Recording, Waveform
from earmark.features.mel import FrontEnd
from earmark.features.salience import NoiseProfile, smooth_log_power
from earmark.training.feature_cache import FeatureArrays
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray, IntArray

SEGMENT_S = 10  # approximately, since a recording is cut into equal parts
RUN_SEGMENT_COUNT = 6  # consecutive segments are sampled together, since calls come in bouts
TYPICAL_MIN_DURATION_S = 5  # of a file; bounds the number of headers that are read
RANDOM_SELECTION_FRACTION = 0.25
NEIGHBORHOOD_SEGMENT_COUNT = 2  # the standard deviation of the kernel that spreads a detection
MIN_PRIORITY = 0.02  # of a segment without a detection nearby, before its salience is applied


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of `source`, which `recording` reads."""

    source: Recording
    recording: Recording
    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class SalienceExtractor:
    """The `FeatureExtractor` for how far a segment's sounds exceed its noise, up to `high_hz`."""

    high_hz: float

    @property
    def cache_key(self) -> Mapping[str, object]:
        return {"extractor": "salience", "high_hz": self.high_hz}

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        front_end = FrontEnd(0, min(self.high_hz, stream.rate_hz / 2), 50, 0.02, 48)
        power = np.concatenate(list(front_end.iter_spectrogram(stream, mapper)))
        log_power = smooth_log_power(power)
        z_scores = NoiseProfile.from_log_power(log_power).compute_z_scores(log_power)
        # Several cells must be high, so that a single click does not count.
        return {"salience": np.quantile(z_scores, 0.998, keepdims=True)}


def sample_segments(
    recordings: Sequence[Recording],
    max_duration_s: float,
    rng: np.random.Generator,
    mapper: Mapper,
    run_segment_count: int = RUN_SEGMENT_COUNT,
) -> list[Segment]:
    """Return random runs of segments that total about `max_duration_s` at most, in input order.

    A recording of unknown duration is one segment, so that reading it reports the problem.
    """
    max_recording_count = math.ceil(min(max_duration_s / TYPICAL_MIN_DURATION_S, len(recordings)))
    indices = np.sort(rng.permutation(len(recordings))[:max_recording_count])
    sources = [recordings[index] for index in indices]
    durations_s = np.array(list(mapper(read_duration_s, sources)))
    segment_counts = np.round(durations_s / SEGMENT_S).clip(min=1).astype(int)
    runs = [
        (index, range(first, min(first + run_segment_count, count)))
        for index, count in enumerate(segment_counts.tolist())
        for first in range(0, count, run_segment_count)
    ]
    run_durations_s = np.array([len(run) * durations_s[i] / segment_counts[i] for i, run in runs])
    selected = select_within_budget(rng.permutation(len(runs)), run_durations_s, max_duration_s)
    return [
        segment
        for index, run in (runs[run_index] for run_index in np.sort(selected))
        for segment in _iter_segments(
            sources[index], durations_s[index], segment_counts[index], run
        )
    ]


def select_within_budget(order: IntArray, durations_s: FloatArray, budget_s: float) -> IntArray:
    """Return the shortest prefix of the indices `order` whose `durations_s` reach `budget_s`."""
    ordered_s = durations_s[order]
    return order[ordered_s.cumsum() - ordered_s < budget_s]


def order_by_salience(salience: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return all indices in a random order in which salient segments tend to come first.

    `RANDOM_SELECTION_FRACTION` of the weight is uniform, since the network also needs noise.
    """
    cubed_ranks = (rankdata(salience) / len(salience)) ** 3
    weights = (1 - RANDOM_SELECTION_FRACTION) * cubed_ranks / cubed_ranks.mean()
    return np.argsort(rng.exponential(size=len(salience)) / (weights + RANDOM_SELECTION_FRACTION))


def order_by_nearby_detections(salience: FloatArray, probabilities: FloatArray) -> IntArray:
    """Return all indices, starting with salient segments near a detection of a rare label.

    `probabilities` has the shape (segments, labels), and is 0 where the teacher has not run.
    """
    confident = probabilities**2
    rarity = (confident / (confident.sum(axis=0) + confident.max(initial=0) + 1e-9)).sum(axis=1)
    nearby = gaussian_filter1d(rarity, NEIGHBORHOOD_SEGMENT_COUNT)
    priorities = (nearby / (nearby.max() + 1e-9) + MIN_PRIORITY) * rankdata(salience)
    return np.argsort(-priorities, kind="stable")


def _iter_segments(
    source: Recording, duration_s: float, segment_count: int, indices: range
) -> Iterator[Segment]:
    if segment_count == 1:
        yield Segment(source, source, 0, duration_s)
        return
    for index in indices:
        start_s, end_s = (float(i * duration_s / segment_count) for i in (index, index + 1))
        recording = replace(source, name=f"{source.name} at {start_s:.0f} s")
        if isinstance(waveform := source.source, Waveform):
            start, stop = (i * len(waveform.samples) // segment_count for i in (index, index + 1))
            recording = replace(
                recording, source=replace(waveform, samples=waveform.samples[start:stop])
            )
        else:
            recording = replace(recording, excerpt=Excerpt(start_s, end_s))
        yield Segment(source, recording, start_s, end_s)
