"""Sound events, and the detection result for one recording."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from earmark.utils.errors import EarmarkError, check_choices, format_option
from earmark.utils.intervals import merge_intervals
from earmark.utils.text import match_label
from earmark.utils.types import FloatArray

MIN_CONSISTENT_GENERAL_SCORE = 0.2

# One value for all labels, or a value by label, where the key None is the default.
Threshold = float | Mapping[str | None, float]


@dataclass(frozen=True, order=True, slots=True)
class Event:
    """One occurrence of a sound. Equality and ordering use the first four fields only.

    Attributes:
        onset_s: Start time in seconds from the beginning of the recording.
        offset_s: End time in seconds.
        label: The class, or `unknown <parent>`.
        confidence: Calibrated probability that the event is correct, from 0 to 1.
        general: With a hierarchy, the score of the label's parent class.
        specific: For an unknown event, the score that the sound is of a known class.
        nearest: For an unknown event, the most likely known label.
        cluster: For an unknown event in a results directory, its cluster, counted from 1.
        out_of_context: Whether the label rarely co-occurs with the recording's other labels.
        embedding: For an unknown event, the feature vector for clustering.
        review_remark: How a reviewer confirmed the event; empty if it is unreviewed.
    """

    onset_s: float
    offset_s: float
    label: str
    confidence: float
    general: float | None = field(default=None, compare=False)
    specific: float | None = field(default=None, compare=False)
    nearest: str | None = field(default=None, compare=False)
    cluster: int | None = field(default=None, compare=False)
    out_of_context: bool = field(default=False, compare=False)
    embedding: FloatArray | None = field(default=None, compare=False, repr=False)
    review_remark: str = field(default="", compare=False, repr=False)

    @property
    def unknown(self) -> bool:
        """Whether the event belongs to a parent class but to none of its known classes."""
        return self.nearest is not None

    @property
    def inconsistent(self) -> bool:
        """Whether the event has a known label that the detector of its parent class rejects."""
        return (
            not self.unknown
            and self.general is not None
            and self.general < MIN_CONSISTENT_GENERAL_SCORE
        )


@dataclass(frozen=True)
class Detection:
    """The detection result for one recording.

    Attributes:
        events: Sorted by onset.
        probabilities: By label, the probability that the recording contains the label.
        duration_s: The duration of the decoded audio.
        problems: Warnings about the recording, such as audio that could not be decoded.
        start: The recording's start by the recorder's clock, if known.
    """

    events: list[Event]
    probabilities: dict[str, float]
    duration_s: float
    problems: tuple[str, ...] = ()
    start: datetime | None = None


def get_event_intervals(events: Iterable[Event]) -> FloatArray:
    """Return one (onset_s, offset_s) row for each event, in the given order."""
    return np.reshape([(event.onset_s, event.offset_s) for event in events], (-1, 2))


def merge_event_intervals(events: Iterable[Event]) -> FloatArray:
    """Return the union of the events' intervals as sorted, disjoint (onset_s, offset_s) rows."""
    return merge_intervals(get_event_intervals(events))


def resolve_thresholds(threshold: Threshold, labels: Sequence[str]) -> dict[str, float]:
    """Validate `threshold`, and return its value for each of the `labels` that it applies to."""
    requested: Mapping[str | None, float]
    requested = threshold if isinstance(threshold, Mapping) else {None: threshold}
    requested = {label and match_label(label, labels): value for label, value in requested.items()}
    check_choices([label for label in requested if label is not None], labels, "label")
    for value in requested.values():
        if not 0 <= value <= 1:
            raise EarmarkError(f"{format_option('threshold')} must be from 0 to 1, not {value}")
    values = {label: requested.get(label, requested.get(None)) for label in labels}
    return {label: float(value) for label, value in values.items() if value is not None}
