"""The settings of a results directory's run, and their JSON schema."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NotRequired, TypedDict

import msgspec
import numpy as np

from earmark.core.bands import FrequencyBand, merge_bands
from earmark.core.hierarchy import Link
from earmark.utils.types import FloatArray

_EMBEDDING_DTYPE = "<f4"


@dataclass(frozen=True)
class SummaryOptions:
    """The arguments of `summarize`, with the content of any files in place of their paths."""

    sites: str | Mapping[str, str] | None = None
    timezone: str | None = None
    recorder_zone: str | None = None
    labels: Sequence[str] | None = None


@dataclass(frozen=True)
class SearchExample:
    """A sound that the user gave as an example.

    Attributes:
        label: Empty if the sound is a negative example for every label.
        path: The absolute path of the audio file.
        interval_s: The onset and offset of the sound, in real time.
        time_expansion: The factor by which the file plays slower than real time.
        embedding: The sound's embedding, so that a search can be repeated without the file.
        channel: The only channel that was read, counted from 1; None for all channels.
    """

    label: str
    path: str
    interval_s: tuple[float, float]
    time_expansion: float
    embedding: FloatArray = field(compare=False, repr=False)
    channel: int | None = None


@dataclass(frozen=True)
class SearchSettings:
    """What repeats a search.

    Attributes:
        index_path: The absolute path of the index.
        examples: Empty if the directory is itself an index.
        max_events: The maximum number of candidates of each label; None for the default.
    """

    index_path: str
    examples: tuple[SearchExample, ...] = ()
    max_events: int | None = None


@dataclass(frozen=True)
class RunSettings:
    """The model that produced a directory's results, and the export options.

    Attributes:
        model_fingerprint: Identifies the model. A directory holds one model's results only.
        channel: The analysed channel, counted from 1; None for all channels.
        labels: The known labels, followed by one `unknown <parent>` for each of `parents`.
        bands_hz: Each label's frequency band.
        model_thresholds: Each label's threshold in the model, or the value passed to detection.
        parents: The known subclasses of each parent that has an unknown label.
        links: The model's hierarchy.
        threshold_overrides: By label, thresholds set by an export or a review.
        formats: The names of the export formats.
        write_scores: Whether each recording has a table of frame scores.
        write_inconsistent: Whether the table of inconsistent events is exported.
        finished: Whether the last detection run completed.
        time_expansion: The factor that replaces the files' own; None to use their metadata.
        timestamp_format: The `strptime` pattern of the clock times in file names, if any.
        summary: The options of the directory's summary; None if none was requested.
        label_warnings: The training report's warnings, for the labels that have one.
        audio_warning: How the audio is unlike the model's training audio, or an empty string.
        search: None unless the directory is an index or has the results of a search.
    """

    model_fingerprint: str
    channel: int | None
    labels: tuple[str, ...]
    bands_hz: tuple[FrequencyBand, ...]
    model_thresholds: tuple[float, ...]
    parents: Mapping[str, Sequence[str]] = field(default_factory=dict)
    links: tuple[Link, ...] = ()
    threshold_overrides: Mapping[str, float] = field(default_factory=dict)
    formats: tuple[str, ...] = ()
    write_scores: bool = False
    write_inconsistent: bool = False
    finished: bool = False
    time_expansion: float | None = None
    timestamp_format: str | None = None
    summary: SummaryOptions | None = None
    label_warnings: Mapping[str, str] = field(default_factory=dict)
    audio_warning: str = ""
    search: SearchSettings | None = None

    @cached_property
    def label_indices(self) -> Mapping[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    @cached_property
    def thresholds(self) -> tuple[float, ...]:
        """Each label's effective threshold: its override, or else its model threshold."""
        pairs = zip(self.labels, self.model_thresholds, strict=True)
        return tuple(self.threshold_overrides.get(label, threshold) for label, threshold in pairs)

    @property
    def known_labels(self) -> tuple[str, ...]:
        return self.labels[: len(self.labels) - len(self.parents)]

    @property
    def has_subclasses(self) -> bool:
        """Whether any of `parents` has subclasses, as opposed to parts only."""
        return any(self.parents.values())

    @property
    def is_index(self) -> bool:
        return self.search is not None and not self.search.examples

    @property
    def has_clusters(self) -> bool:
        """Whether the candidates with embeddings are clustered."""
        return self.has_subclasses or self.is_index

    @property
    def command(self) -> str:
        """The command that writes the directory."""
        return "detect" if self.search is None else "index" if self.is_index else "search"

    @property
    def channel_description(self) -> str:
        return f"channel {self.channel}" if self.channel else "all channels"

    def get_band(self, label: str) -> FrequencyBand:
        """Return the band of `label`. A label that a reviewer added spans all the model's bands."""
        if label in self.label_indices:
            return self.bands_hz[self.label_indices[label]]
        return merge_bands(self.bands_hz)


class _SummaryJson(TypedDict):
    sites: str | Mapping[str, str] | None
    timezone: str | None
    recorder_zone: str | None
    labels: Sequence[str] | None


class _ExampleJson(TypedDict):
    label: str
    path: str
    interval_s: tuple[float, float]
    time_expansion: float
    embedding: str  # Base64
    channel: int | None


class _SearchJson(TypedDict):
    index: str
    examples: Sequence[_ExampleJson]
    max_events: int | None


class _RunJson(TypedDict):
    model: str
    channel: int | None
    labels: Sequence[str]
    bands_hz: Sequence[tuple[int, int, int]]  # low, center, high
    model_thresholds: Sequence[float]
    parents: Mapping[str, Sequence[str]]
    links: Sequence[tuple[str, str, str]]  # child, parent, relation
    chosen_thresholds: Mapping[str, float]
    formats: Sequence[str]
    scores: bool
    inconsistent: bool
    finished: bool
    time_expansion: NotRequired[float]
    timestamp_format: NotRequired[str]
    summary: NotRequired[_SummaryJson]
    label_warnings: NotRequired[Mapping[str, str]]
    audio_warning: NotRequired[str]
    search: NotRequired[_SearchJson]


def encode_run(run: RunSettings) -> str:
    stored: _RunJson = {
        "model": run.model_fingerprint,
        "channel": run.channel,
        "labels": run.labels,
        "bands_hz": run.bands_hz,
        "model_thresholds": run.model_thresholds,
        "parents": dict(run.parents),
        "links": run.links,
        "chosen_thresholds": dict(run.threshold_overrides),
        "formats": run.formats,
        "scores": run.write_scores,
        "inconsistent": run.write_inconsistent,
        "finished": run.finished,
    }
    if run.time_expansion is not None:
        stored["time_expansion"] = run.time_expansion
    if run.timestamp_format is not None:
        stored["timestamp_format"] = run.timestamp_format
    if summary := run.summary:
        stored["summary"] = {
            "sites": summary.sites,
            "timezone": summary.timezone,
            "recorder_zone": summary.recorder_zone,
            "labels": summary.labels,
        }
    if run.label_warnings:
        stored["label_warnings"] = dict(run.label_warnings)
    if run.audio_warning:
        stored["audio_warning"] = run.audio_warning
    if search := run.search:
        stored["search"] = {
            "index": search.index_path,
            "examples": list(map(_encode_example, search.examples)),
            "max_events": search.max_events,
        }
    return json.dumps(stored)


def decode_run(text: str) -> RunSettings:
    """Parse the output of `encode_run`. Raises `ValueError` if `text` violates the schema."""
    stored = msgspec.convert(json.loads(text), _RunJson)
    return RunSettings(
        model_fingerprint=stored["model"],
        channel=stored["channel"],
        labels=tuple(stored["labels"]),
        bands_hz=tuple(FrequencyBand(*band) for band in stored["bands_hz"]),
        model_thresholds=tuple(stored["model_thresholds"]),
        parents=stored["parents"],
        links=tuple(Link(*link) for link in stored["links"]),
        threshold_overrides=stored["chosen_thresholds"],
        formats=tuple(stored["formats"]),
        write_scores=stored["scores"],
        write_inconsistent=stored["inconsistent"],
        finished=stored["finished"],
        time_expansion=stored.get("time_expansion"),
        timestamp_format=stored.get("timestamp_format"),
        summary=_decode_summary(stored["summary"]) if "summary" in stored else None,
        label_warnings=stored.get("label_warnings", {}),
        audio_warning=stored.get("audio_warning", ""),
        search=_decode_search(stored["search"]) if "search" in stored else None,
    )


def _encode_example(example: SearchExample) -> _ExampleJson:
    return {
        "label": example.label,
        "path": example.path,
        "interval_s": example.interval_s,
        "time_expansion": example.time_expansion,
        "embedding": b64encode(example.embedding.astype(_EMBEDDING_DTYPE).tobytes()).decode(),
        "channel": example.channel,
    }


def _decode_search(stored: _SearchJson) -> SearchSettings:
    examples = (
        SearchExample(
            example["label"],
            example["path"],
            example["interval_s"],
            example["time_expansion"],
            np.frombuffer(b64decode(example["embedding"]), _EMBEDDING_DTYPE),
            example["channel"],
        )
        for example in stored["examples"]
    )
    return SearchSettings(stored["index"], tuple(examples), stored["max_events"])


def _decode_summary(stored: _SummaryJson) -> SummaryOptions:
    return SummaryOptions(
        stored["sites"], stored["timezone"], stored["recorder_zone"], stored["labels"]
    )
