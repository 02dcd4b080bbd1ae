"""The output of a training method."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from earmark.core.bands import FrequencyBand
from earmark.core.recording import Recording
from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.postprocessing import PostprocessingConfig, RecordingScores
from earmark.inference.scorers.base import Scorer
from earmark.training.excerpts import TrainingExcerpts
from earmark.training.holdout import Holdout
from earmark.utils.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, kw_only=True, eq=False)
class TeacherResult:
    """The model-labelled segments of field audio. Labels are those of the dataset.

    Attributes:
        example_counts: Shape (labels,): the segments, held out or not, that the teacher tagged.
        is_teacher_label: Shape (labels,): whether the teacher has a class for the label.
        scores: For each held-out segment, from a scorer that was not trained on it.
        durations_s: Shape (held-out segments,).
        is_present: Shape (held-out segments, labels): the teacher tagged the segment.
        is_absent: Likewise: the teacher ruled the label out. Where both are false, it was unsure.
    """

    example_counts: IntArray
    is_teacher_label: BoolArray
    scores: Sequence[RecordingScores]
    durations_s: FloatArray
    is_present: BoolArray
    is_absent: BoolArray


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingResult:
    """The parts of a model, and the predictions from which its diagnostics are computed.

    Attributes:
        scorer: Computes frame logits.
        label_columns: The outputs of `scorer` for the dataset's labels; by default the first ones.
        bands: One for each label of the dataset, followed by one for each label of `open_set`.
        postprocessing: Covers the same labels as `bands`.
        open_set: Detects unknown classes, if the dataset has a hierarchy.
        recordings: The dataset's readable recordings that the user annotated. May be empty.
        rates_hz: The sample rate of each of `recordings`.
        durations_s: The duration of each of `recordings`.
        tag_matrix: Shape (recordings, labels): the user's tags.
        holdout: The validation set among `recordings`.
        validation_scores: For each validation recording, from a scorer that was neither trained
            nor tuned on it.
        peak_logits: Shape (recordings, labels): the maximum logit.
        peak_times_s: Shape (recordings, labels): the time of that maximum.
        excerpts: For the model's audio profile.
        teacher: The model-labelled audio, if a teacher was used.
    """

    scorer: Scorer
    label_columns: IntArray | None = None
    bands: tuple[FrequencyBand, ...]
    postprocessing: PostprocessingConfig
    open_set: OpenSetDetector | None = None
    recordings: Sequence[Recording]
    rates_hz: Sequence[int]
    durations_s: Sequence[float]
    tag_matrix: BoolArray
    holdout: Holdout
    validation_scores: Sequence[RecordingScores]
    peak_logits: FloatArray
    peak_times_s: FloatArray
    excerpts: TrainingExcerpts = field(default_factory=TrainingExcerpts)
    teacher: TeacherResult | None = None
