"""Converts the teacher's window scores into weak labels for segments of untagged audio."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from earmark.core.annotations import Bag, TeacherWindows
from earmark.core.class_list import ClassList
from earmark.core.events import Event
from earmark.core.recording import Recording
from earmark.training.teacher.outputs import SegmentOutputs
from earmark.training.teacher.propagation import propagate_logits, reduce_embeddings
from earmark.utils.arrays import sigmoid
from earmark.utils.types import BoolArray, FloatArray

# A classifier's probabilities are low for distant sounds. A label's threshold is the upper limit,
# unless fewer than MIN_SEGMENT_COUNT segments reach that.
MIN_THRESHOLD, MAX_THRESHOLD = 0.015, 0.04
MIN_SEGMENT_COUNT = 6
SOFTMAX_THRESHOLD = 0.5  # a softmax divides a probability of 1 among its classes, even for noise
ABSENCE_RATIO = 0.3  # a label is absent below this fraction of its threshold
DISTILLED_COMPONENT_COUNT = 128

# Without a list of labels, a class is learned if this many segments reach this probability.
MIN_DISCOVERY_COUNT, MIN_DISCOVERY_PROBABILITY = 3, 0.3
MAX_DISCOVERED_LABEL_COUNT = 100


def discover_labels(outputs: Sequence[SegmentOutputs], classes: ClassList) -> dict[str, int]:
    """Return the index of each class that occurs often enough. `outputs` have all classes."""
    counts = np.zeros(len(classes), int)
    for item in outputs:
        counts += sigmoid(item.logits.max(axis=0).astype(np.float32)) >= MIN_DISCOVERY_PROBABILITY
    indices = np.argsort(-counts, kind="stable")[:MAX_DISCOVERED_LABEL_COUNT].tolist()
    return {classes.get_name(i): i for i in indices if counts[i] >= MIN_DISCOVERY_COUNT}


def label_segments(
    outputs: Sequence[SegmentOutputs], columns: Mapping[str, int], *, is_softmax: bool
) -> list[Bag]:
    """Return a bag for each of `outputs`. `columns` has each label's column in the logits."""
    window_counts = [len(item.logits) for item in outputs]
    boundaries = np.cumsum(window_counts)[:-1]
    components = reduce_embeddings(np.concatenate([o.embeddings for o in outputs], dtype="f4"))
    logits = propagate_logits(
        np.concatenate([item.logits[:, list(columns.values())] for item in outputs], dtype="f4"),
        components,
        groups=np.repeat(np.arange(len(outputs)), window_counts),
    )
    probabilities = np.split(sigmoid(logits), boundaries)
    thresholds = compute_thresholds(np.array([rows.max(axis=0) for rows in probabilities]))
    if is_softmax:
        thresholds = np.full_like(thresholds, SOFTMAX_THRESHOLD)
    targets = components[:, :DISTILLED_COMPONENT_COUNT]
    targets = targets / (targets.std() + 1e-12)
    return [
        build_bag(
            item.segment.recording,
            TeacherWindows(item.intervals_s, embeddings),
            rows / thresholds,
            list(columns),
        )
        for item, rows, embeddings in zip(
            outputs, probabilities, np.split(targets, boundaries), strict=True
        )
    ]


def compute_thresholds(peak_probabilities: FloatArray) -> FloatArray:
    """Return each label's minimum probability for a tag, given the (segments, labels) maxima."""
    best_probabilities = np.sort(peak_probabilities, axis=0)[-MIN_SEGMENT_COUNT:]
    thresholds: FloatArray = best_probabilities[0].clip(MIN_THRESHOLD, MAX_THRESHOLD)
    return thresholds


def build_bag(
    recording: Recording, windows: TeacherWindows, ratios: FloatArray, labels: Sequence[str]
) -> Bag:
    """Return the segment's bag, given each window's probabilities relative to the thresholds.

    A label that is tagged or uncertain is absent outside the windows that may contain it.
    """
    peaks, is_possible = ratios.max(axis=0), ratios >= ABSENCE_RATIO
    tags = frozenset(compress(labels, peaks >= 1))
    masks = dict(compress(zip(labels, is_possible.T, strict=True), peaks >= ABSENCE_RATIO))
    return Bag(
        recording,
        tags,
        teacher_windows=windows,
        uncertain_tags=frozenset(masks) - tags,
        negative_events=tuple(
            Event(onset_s, offset_s, label, 1.0)
            for label, mask in masks.items()
            for onset_s, offset_s in _iter_uncovered_intervals(windows.intervals_s, mask)
        ),
    )


def _iter_uncovered_intervals(
    intervals_s: FloatArray, mask: BoolArray
) -> Iterator[tuple[float, float]]:
    """Yield the parts of the sorted `intervals_s` that none of those in `mask` covers."""
    onsets_s = [0.0, *intervals_s[mask, 1].tolist()]
    offsets_s = [*intervals_s[mask, 0].tolist(), intervals_s[-1, 1].item()]
    return ((a, b) for a, b in zip(onsets_s, offsets_s, strict=True) if a < b)
