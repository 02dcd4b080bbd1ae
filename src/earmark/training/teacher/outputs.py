"""Runs the teacher on the segments of untagged audio that its budget allows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from earmark.audio.windows import AudioWindow
from earmark.core.recording import AudioStream, Recording
from earmark.features.encoders import Encoder, WindowOutput
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.training.config import ExecutorConfig
from earmark.training.feature_cache import FeatureArrays, FeatureCache
from earmark.training.teacher.segments import (
    SalienceExtractor,
    Segment,
    order_by_nearby_detections,
    order_by_salience,
    select_within_budget,
)
from earmark.utils.arrays import sigmoid
from earmark.utils.errors import EarmarkError
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

logger = logging.getLogger("earmark")

HOPS_PER_WINDOW = 3
EXPLORATION_FRACTION = 0.5  # of the budget; the rest is spent near the detections from this part
MIN_EXPLORED_PROBABILITY = 0.05  # of a class's best window, for the class to guide the rest


@dataclass(frozen=True, eq=False)
class SegmentOutputs:
    """The teacher's outputs for the overlapping windows of one segment."""

    segment: Segment
    intervals_s: FloatArray  # (windows, 2): relative to the segment
    embeddings: FloatArray  # (windows, features)
    logits: FloatArray  # (windows, classes)


@dataclass(frozen=True)
class _TeacherExtractor:
    """The `FeatureExtractor` for the fields of `SegmentOutputs`."""

    teacher: Encoder
    class_indices: tuple[int, ...] | None  # None for all

    @property
    def cache_key(self) -> Mapping[str, object]:
        return {
            "extractor": "teacher",
            "encoder": self.teacher.cache_key,
            "class_indices": self.class_indices,
        }

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        windows = list(self.teacher.iter_windows(stream, self.teacher.window_s / HOPS_PER_WINDOW))
        outputs = list(mapper(self._run_window, windows))
        return {
            "intervals_s": np.array([(window.start_s, window.end_s) for window in windows]),
            "embeddings": np.array([output.embedding for output in outputs], np.float16),
            "logits": np.array([output.logits for output in outputs], np.float16),
        }

    def _run_window(self, window: AudioWindow) -> WindowOutput:
        output = self.teacher.run_window(window, self.class_indices)
        if window.samples.any():
            return output
        # For digital silence, both a classifier's logits and the nearest windows are arbitrary.
        return output._replace(logits=np.full_like(output.logits, SILENCE_LOGIT))


def run_teacher(
    teacher: Encoder,
    class_indices: tuple[int, ...] | None,
    segments: Sequence[Segment],
    budget_s: float,
    cache: FeatureCache,
    executor: ExecutorConfig,
    rng: np.random.Generator,
) -> list[SegmentOutputs]:
    """Return the outputs for readable `segments` that total about `budget_s` at most, in order."""
    extractor = _TeacherExtractor(teacher, class_indices)

    def compute_outputs(selected: Sequence[Segment]) -> dict[Segment, SegmentOutputs]:
        recordings = [segment.recording for segment in selected]
        cached = cache.extract_features(recordings, extractor, executor, "Labelling")
        return {
            segment: SegmentOutputs(segment, **cached[segment.recording].arrays)
            for segment in selected
            if segment.recording in cached
        }

    durations_s = np.array([segment.duration_s for segment in segments])
    if durations_s.sum() <= budget_s:
        outputs = compute_outputs(segments)
    else:
        salience = _measure_salience([s.recording for s in segments], teacher, cache, executor)
        order = order_by_salience(salience, rng)
        explored = select_within_budget(order, durations_s, EXPLORATION_FRACTION * budget_s)
        outputs = compute_outputs([segments[index] for index in np.sort(explored)])
        order = order_by_nearby_detections(salience, _stack_peak_probabilities(segments, outputs))
        remaining_s = budget_s - durations_s[explored].sum()
        selected = select_within_budget(order[~np.isin(order, explored)], durations_s, remaining_s)
        outputs |= compute_outputs([segments[index] for index in np.sort(selected)])
    if not outputs:
        raise EarmarkError("none of the untagged recordings can be read")
    return [outputs[segment] for segment in segments if segment in outputs]


def _measure_salience(
    recordings: Sequence[Recording], teacher: Encoder, cache: FeatureCache, executor: ExecutorConfig
) -> FloatArray:
    extractor = SalienceExtractor(teacher.rate_hz / 2)
    cached = cache.extract_features(recordings, extractor, executor, "Searching")
    return np.array([cached[r].arrays["salience"].item() if r in cached else 0 for r in recordings])


def _stack_peak_probabilities(
    segments: Sequence[Segment], outputs: Mapping[Segment, SegmentOutputs]
) -> FloatArray:
    """Return (segments, detected classes), with zeros for the segments that have no `outputs`."""
    if not outputs:
        return np.zeros((len(segments), 0))
    peaks = sigmoid(np.array([item.logits.max(axis=0) for item in outputs.values()], np.float32))
    peaks = peaks[:, peaks.max(axis=0) >= MIN_EXPLORED_PROBABILITY]
    probabilities = np.zeros((len(segments), peaks.shape[1]), np.float32)
    probabilities[[segment in outputs for segment in segments]] = peaks
    return probabilities
