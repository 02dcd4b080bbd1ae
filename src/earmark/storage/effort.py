"""Survey effort: the part of a recording in which a label could have been detected."""

import math
from itertools import compress

from earmark.core.bands import find_labels_above_nyquist
from earmark.storage.records import RecordingResult
from earmark.storage.run import RunSettings


def list_effort_intervals(recording: RecordingResult) -> list[tuple[float, float]]:
    """Return the sorted (start, end) intervals between the recording's gaps, in seconds."""
    if not recording.gaps_s:
        return [(0.0, recording.duration_s)]
    starts_s = [0.0, *(end_s for _, end_s in recording.gaps_s)]
    ends_s = [min(start_s, recording.duration_s) for start_s, _ in recording.gaps_s]
    intervals_s = zip(starts_s, [*ends_s, recording.duration_s], strict=True)
    return [(start_s, end_s) for start_s, end_s in intervals_s if start_s < end_s]


def get_effort_s(recording: RecordingResult) -> float:
    """Return the recording's duration without its gaps."""
    return sum((end_s - start_s for start_s, end_s in list_effort_intervals(recording)), 0.0)


def find_undetectable_labels(run: RunSettings, recording: RecordingResult) -> frozenset[str]:
    """Return the labels whose frequency band the recording lacks.

    Such a label's probability is NaN, except in results of version 1.
    """
    labels = list(compress(run.labels, map(math.isnan, recording.probabilities.tolist())))
    if recording.rate_hz:
        labels += find_labels_above_nyquist(run.labels, run.bands_hz, recording.rate_hz)
    return frozenset(labels)
