"""The JSON of the page's private API: validated request bodies, and the types of responses."""

from typing import Annotated, Literal, TypedDict

from pydantic import BaseModel, Field

from earmark.core.answers import AnswerVerdict
from earmark.review.items import ItemKey
from earmark.review.recall_audit import MinuteKey

Seconds = Annotated[float, Field(ge=0, le=1e9)]
Probability = Annotated[float, Field(ge=0, le=1)]
ClusterId = Annotated[int, Field(ge=1, le=10**9)]

_BoundedItemKey = tuple[str, Seconds, Seconds, str]
_QueueName = Literal[
    "teach", "sample", "surest", "members", "answered", "presence", "similar", "timeline", "minutes"
]


class QueueRequest(BaseModel):
    """The arguments of `ReviewService.get_queue`, with the fields of `QueueFilter` inlined."""

    queue: str = "teach"
    label: str = ""
    filename: str = ""
    min_confidence: Probability | None = None
    max_confidence: Probability = 1.0
    cluster: ClusterId | None = None
    example_keys: tuple[_BoundedItemKey, ...] = ()
    max_count: int = Field(24, ge=1, le=500)
    excluded_keys: list[ItemKey] = []


class EventCorrection(BaseModel):
    onset_s: Seconds
    offset_s: Seconds
    label: str


class StepRequest(BaseModel):
    """A change. The page chooses its undo step's ID, and records it before sending the request."""

    step_id: str = Field("", max_length=64)


class ItemsRequest(BaseModel):
    keys: list[ItemKey]


class AnswerRequest(StepRequest):
    key: _BoundedItemKey
    verdict: Literal["yes", "no", "skip"]
    confirmed_event: EventCorrection | None = None
    queue: _QueueName = "timeline"


class AddEventRequest(StepRequest):
    key: _BoundedItemKey
    queue: _QueueName = "timeline"


class ThresholdsRequest(StepRequest):
    thresholds: dict[str, Probability]


class UndoRequest(StepRequest):
    threshold_changes: dict[str, tuple[Probability, Probability]] = {}  # previous, current


class NameClusterRequest(StepRequest):
    example_key: ItemKey
    event_count: int
    name: str | None = None  # None rejects the cluster


class NextMinuteRequest(BaseModel):
    skipped_keys: list[MinuteKey]


class CompleteMinuteRequest(StepRequest):
    handle: str
    start_s: float


class RelocationRequest(BaseModel):
    directory: str = Field(min_length=1)


class ErrorJson(TypedDict):
    error: str
    audio_missing: bool  # the page then asks for the audio's new directory


class EventJson(TypedDict):
    onset_s: float
    offset_s: float
    label: str


class ItemJson(EventJson):
    """A `ReviewItem`. The last three fields are None unless it has an answer."""

    key: ItemKey
    confidence: float | None  # None for an event that the reviewer added
    nearest: str | None
    overridden: bool
    verdict: AnswerVerdict | None  # None if the item only has its cluster's name
    remark: str | None
    confirmed_event: EventJson | None


class FrequencyTickJson(TypedDict):
    frequency_hz: float
    height_fraction: float  # of the spectrogram's height, from the bottom


class CardJson(ItemJson):
    """An item with the clip that the grid shows around it."""

    filename: str
    clock_time: str  # ISO 8601; empty if unknown
    note: str
    warning: str  # the label's, from the training report; or empty
    clip_start_s: float
    clip_end_s: float
    frequency_ticks: list[FrequencyTickJson]
    slowdown: int


class TimelineItemJson(ItemJson):
    below_threshold: bool
    slowdown: int


class TimelineJson(TypedDict):
    events: list[TimelineItemJson]
    omitted_count: int


class RecordingLinkJson(TypedDict):
    handle: str
    filename: str
    duration_s: float


class RecordingListJson(TypedDict):
    recordings: list[RecordingLinkJson]
    total_count: int  # of all pages


class RecordingJson(RecordingLinkJson):
    start_time: str | None  # ISO 8601
    problem: str
    frequency_ticks: list[FrequencyTickJson]
    min_view_s: float  # the minimum duration of the visible range
    max_view_s: float  # the longest range that has a spectrogram
    slowdown: int
    event_histogram: list[int]  # onsets in equal bins over the whole duration


class MinuteJson(TypedDict):
    handle: str
    start_s: float
    end_s: float


class RelocationJson(TypedDict):
    relocated_count: int
    missing_count: int


class EstimateJson(TypedDict):
    low: float
    value: float
    high: float


class LabelMetricsJson(TypedDict):
    label: str
    threshold: float
    event_count: int
    answer_count: int
    reviewed_count: int
    correct_count: int
    precision: EstimateJson | None
    recall: EstimateJson | None
    detected_count: int  # the numerator of `recall`
    true_count: int  # its denominator
    warning: str  # from the training report, or empty


class ProblemJson(TypedDict):
    filename: str
    problem: str


class RunJson(TypedDict):
    command: str  # that wrote the directory: "detect", "search" or "index"
    search_labels: list[str]  # the labels that have an example, or a confirmed or named event
    index_command: str  # the shell command that creates the missing index, or empty
    train_command: str  # the shell command that trains on the answers


class OverviewJson(TypedDict):
    directory_name: str
    finished: bool
    recording_count: int
    audio_s: float
    labels: list[LabelMetricsJson]
    event_counts: dict[str, int]  # the rows of events.tsv, also of labels that the model lacks
    verdict_counts: dict[str, tuple[int, int]]  # by label: confirmed and rejected events
    audited_s: float  # the total duration of the completed minutes
    problems: list[ProblemJson]  # at most the first 200
    problem_count: int
    audio_warning: str  # how the audio is unlike the training audio, or empty
    needs_manual_export: bool  # the tables are stale, and are not rewritten automatically


class ThresholdProposalJson(TypedDict):
    label: str
    missing_answer_count: int
    threshold: float | None
    event_count: int | None
    precision: EstimateJson | None


class ClusterJson(TypedDict):
    cluster_id: int
    member_count: int  # including the rejected members
    event_count: int
    recording_count: int
    name: str | None
    rejected: bool
    examples: list[CardJson]


class ClusterPageJson(TypedDict):
    total_count: int
    clusters: list[ClusterJson]


class DailyActivityJson(TypedDict):
    event_counts: list[int]  # by hour
    recorded_s: list[float]  # by hour


class ActivityJson(TypedDict):
    days: dict[str, DailyActivityJson]  # by ISO 8601 date, sorted
    timezone: str
