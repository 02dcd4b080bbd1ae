"""Training diagnostics in a model: validation results and likely label errors."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from earmark.io.table_writer import write_table
from earmark.utils.text import format_truncated_list

logger = logging.getLogger("earmark")

MAX_LOGGED_LABEL_COUNT = 20
DOUBT_COLUMNS = ("filename", "tag", "verdict", "doubt", "at_s")
Z_95 = 1.645  # the 95th percentile of the standard normal distribution


@dataclass(frozen=True)
class EventRate:
    """A number of detected events in some audio.

    Attributes:
        count: The number of events.
        duration_s: The duration of the audio.
    """

    count: int
    duration_s: float

    @property
    def per_hour(self) -> float:
        """The number of events in an hour."""
        return self.count * 3600 / self.duration_s

    @property
    def max_per_hour(self) -> float:
        """The one-sided 95% upper confidence limit of `per_hour`, for a Poisson process."""
        shape = self.count + 1  # the Wilson-Hilferty approximation of the gamma quantile
        max_count: float = shape * (1 - 1 / (9 * shape) + Z_95 / (3 * shape**0.5)) ** 3
        return max_count * 3600 / self.duration_s


@dataclass(frozen=True)
class TeacherAgreement:
    """A label's result against model-labelled field audio. The teacher makes errors too.

    Attributes:
        examples: The number of segments that the teacher tagged with the label.
        held_out: The number of `examples` in the validation set.
        average_precision: Of the held-out segments' scores, with the teacher's tags as targets.
        false_events: In the held-out segments for which the teacher ruled the label out.
    """

    examples: int
    held_out: int
    average_precision: float | None
    false_events: EventRate | None


@dataclass(frozen=True)
class LabelReport:
    """A label's result on the validation set.

    Attributes:
        label: The known label.
        examples: The number of recordings tagged with `label`.
        held_out: The number of `examples` in the validation set.
        average_precision: Over the validation set; None without positives and negatives.
        warning: Why the label's detections may be unreliable, or an empty string.
        false_events: In the held-out recordings without the tag, if there are any.
        held_out_by_group: Whether those results are from whole held-out groups, such as sites.
        field_events: The events, true or false, in field audio that nobody labelled for `label`.
        teacher: The result on model-labelled field audio, if a teacher knew `label`.
    """

    label: str
    examples: int
    held_out: int
    average_precision: float | None
    warning: str
    false_events: EventRate | None = None
    held_out_by_group: bool = False
    field_events: EventRate | None = None
    teacher: TeacherAgreement | None = None


@dataclass(frozen=True)
class ValidationReport:
    """The part of the training report that applies to all labels.

    Attributes:
        split: How the tagged recordings were held out; empty if there were none.
        warning: Why the figures may not hold for the user's field audio, or an empty string.
        prevalence_ratio: The estimated rate of the labels' sounds in the background audio, relative
            to the validation set. The odds of all confidences were multiplied by it. It is 1
            unless the background is unlike the tagged audio.
    """

    split: str
    warning: str
    prevalence_ratio: float = 1.0


@dataclass(frozen=True)
class Doubt:
    """A weak label that is likely to be missing or wrong.

    Attributes:
        filename: The training recording.
        tag: The label.
        verdict: "missing" or "wrong".
        doubt: The label-noise score, from 0 to 1.
        at_s: The time of the label's highest score in the recording.
    """

    filename: str
    tag: str
    verdict: str
    doubt: float
    at_s: float


def log_label_warnings(label_warnings: Mapping[str, str]) -> None:
    """Log each distinct warning once, with its labels."""
    labels_by_warning: dict[str, list[str]] = {}
    for label, warning in label_warnings.items():
        labels_by_warning.setdefault(warning, []).append(label)
    for warning, labels in labels_by_warning.items():
        logger.warning("%s: %s", format_truncated_list(labels, MAX_LOGGED_LABEL_COUNT), warning)


def write_doubts(path: Path, doubts: Sequence[Doubt]) -> None:
    rows = [(d.filename, d.tag, d.verdict, f"{d.doubt:.3f}", f"{d.at_s:.2f}") for d in doubts]
    write_table(path, [DOUBT_COLUMNS, *rows])
