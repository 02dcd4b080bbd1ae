"""The public `Model` class and `load`."""

import logging
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from threadpoolctl import threadpool_limits

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import AudioInput, create_recording, find_recordings, list_paths
from earmark.core.bands import find_labels_above_nyquist
from earmark.core.events import Detection, Event, Threshold
from earmark.core.recording import AudioStream, Recording
from earmark.core.scores import OpenSetScores, Scores, concatenate_scores
from earmark.inference.audio_profile import CHECKED_EXCERPT_COUNT, sample_excerpts
from earmark.inference.batch import detect_recordings
from earmark.inference.open_set.detector import OPEN_SET_BLOCK_FRAMES
from earmark.inference.postprocessing import EventAnnotator, detect_events, iter_detections
from earmark.inference.report import Doubt, log_label_warnings
from earmark.inference.runs import report_unset_clock
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.inference.serialization.model_file import (
    StoredModel,
    compute_model_digest,
    read_model,
    write_model,
)
from earmark.storage.aggregates import Tally
from earmark.utils.text import format_truncated_list
from earmark.utils.threads import Mapper, create_thread_mapper
from earmark.utils.types import FloatArray, PathLike

if TYPE_CHECKING:
    from earmark.audio.live import LiveSource

logger = logging.getLogger("earmark")

MIN_CONTEXT_CONFIDENCE = 0.7  # for an event to count as context, or to be marked out of context
LIVE_CONTEXT_S = 300  # how long an event in a live stream counts as context
MAX_LABELS_IN_PROBLEM = 20


@dataclass(frozen=True)
class Model(StoredModel):
    """A trained sound event detector, as returned by `earmark.train` and `earmark.load`.

    Attributes:
        labels: The known labels, followed by an `unknown <parent>` for each of `parents`.
        bands_hz: Each label's frequency band.
        scorer: Converts audio to frame-level logits.
        postprocessing: Converts logits to events and probabilities.
        report: The validation result of each known label.
        context: The label pairs that rarely co-occur.
        links: The class hierarchy.
        open_set: Scores the unknown labels; None if there are none.
        teacher: The pretrained classifier that the model-labelled labels come from, or None.
        validation: How `report` was measured, and what it does not cover; None if unknown.
        audio_profile: Statistics of the training audio, with which `detect_all` recognizes audio
            that is unlike it; None if unknown.
        doubts: The training tags that are likely to be missing or wrong. Not saved, because the
            rows contain the user's file names; empty in a loaded model.
    """

    doubts: tuple[Doubt, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return f"Model(labels={self.labels})"

    @property
    def parents(self) -> dict[str, list[str]]:
        """The known subclasses of each parent that has a label `unknown <parent>`."""
        return self.open_set.labels_by_parent if self.open_set else {}

    @property
    def fingerprint(self) -> str:
        """A digest that differs between models that can produce different candidates."""
        return compute_model_digest(self.with_threshold(0))

    @property
    def label_warnings(self) -> dict[str, str]:
        """The warning in `report` of each label that has one."""
        return {row.label: row.warning for row in self.report if row.warning}

    def with_threshold(self, threshold: Threshold | None) -> Self:
        """Change the minimum confidence of reported events.

        Args:
            threshold: A value from 0 to 1 for all labels, or a mapping by label in which the key
                None is the default. None keeps the current thresholds.

        Returns:
            A copy of the model.
        """
        config = self.postprocessing.with_threshold(threshold, self.labels)
        return replace(self, postprocessing=config)

    def detect(
        self,
        audio: AudioInput,
        rate_hz: int | None = None,
        *,
        channel: int | None = None,
        time_expansion: float | None = None,
        timestamp_format: str | None = None,
    ) -> Detection:
        """Detect the events in one recording.

        Args:
            audio: A file's path, or an array of one or two axes, of which the longer is time.
            rate_hz: The sample rate of an array.
            channel: The only channel to read, counted from 1. By default all are read.
            time_expansion: The factor by which the audio plays slower than real time. By default,
                the factor in the file's metadata, or 1.
            timestamp_format: A `strptime` pattern for the start time in the file's name, such as
                "%d.%m.%Y_%H%M". By default, common recorders' names are recognized.

        Returns:
            The events, and the probability that the recording contains each label. The
            probability is NaN if the sample rate is too low for the label.
        """
        recording = create_recording(
            audio,
            rate_hz,
            channel,
            time_expansion=time_expansion,
            timestamp_format=timestamp_format,
        )
        with create_thread_mapper() as mapper, open_stream(recording) as stream:
            detection = self.detect_from_scores(self.iter_scores(stream, mapper))
            return replace(detection, problems=tuple(stream.problems), start=stream.start)

    def score(
        self,
        audio: AudioInput,
        rate_hz: int | None = None,
        *,
        channel: int | None = None,
        time_expansion: float | None = None,
    ) -> Scores:
        """Compute the frame-level scores of one recording.

        Args:
            audio: As in `detect`.
            rate_hz: As in `detect`.
            channel: As in `detect`.
            time_expansion: As in `detect`.

        Returns:
            The scores of all frames, in memory.
        """
        recording = create_recording(audio, rate_hz, channel, time_expansion=time_expansion)
        with create_thread_mapper() as mapper, open_stream(recording) as stream:
            return concatenate_scores(self.iter_scores(stream, mapper))

    def detect_all(
        self,
        audio: PathLike | Iterable[PathLike],
        out: PathLike,
        *,
        scores: bool = False,
        formats: str | Iterable[str] = (),
        threshold: Threshold | None = None,
        inconsistent: bool = False,
        reviewed: PathLike | Iterable[PathLike] = (),
        channel: int | None = None,
        time_expansion: float | None = None,
        timestamp_format: str | None = None,
        jobs: int | None = None,
        cluster: str | None = None,
    ) -> Tally:
        """Detect the events in many files, and write or resume a results directory.

        Args:
            audio: Files, and directories to search recursively.
            out: The results directory. Recordings with an up-to-date result in `out` are skipped.
            scores: Whether to also write each recording's frame-level scores.
            formats: Additional export formats, such as "raven".
            threshold: As in `with_threshold`.
            inconsistent: Whether to also list known events that their superclass's detector
                rejects.
            reviewed: Other results directories, whose review answers are imported.
            channel: As in `detect`.
            time_expansion: As in `detect`.
            timestamp_format: As in `detect`.
            jobs: The number of CPU cores to use. By default, all available cores.
            cluster: The address or scheduler file of a Dask cluster to run on.

        Returns:
            The totals of the results directory.
        """
        tally = detect_recordings(
            self,
            find_recordings(
                audio, channel, time_expansion=time_expansion, timestamp_format=timestamp_format
            ),
            Path(out),
            scores=scores,
            formats=formats,
            threshold=threshold,
            inconsistent=inconsistent,
            reviewed=list_paths(reviewed),
            jobs=jobs,
            cluster=cluster,
            allow_processes=isinstance(self.scorer, OnnxScorer),
            # The results of a version 1 model keep their columns, so that its runs can be resumed.
            label_warnings=self.label_warnings if self.validation else None,
            check_audio=self._check_audio,
        )
        log_label_warnings(self.label_warnings)
        return tally

    def listen(
        self,
        source: "LiveSource",
        rate_hz: int | None = None,
        *,
        raw: str | None = None,
        channels: int | None = None,
        channel: int | None = None,
        stop: threading.Event | None = None,
        on_problem: Callable[[str], None] | None = None,
    ) -> Iterator[Event]:
        """Detect events in a live stream, until `source` ends or `stop` is set.

        Args:
            source: A capture device, a URL, a file or pipe, "-" for standard input, or an iterable
                of arrays of shape (samples, channels).
            rate_hz: The sample rate of arrays, raw samples or a capture device.
            raw: The format of headerless samples, such as "s16le".
            channels: The channel count of raw samples or a capture device.
            channel: As in `detect`.
            stop: Setting this event ends the stream.
            on_problem: Called with each stream warning. By default, warnings are logged.

        Yields:
            Each event, a few seconds after its offset.
        """
        from earmark.audio.live import open_live_stream

        log_label_warnings(self.label_warnings)
        report_problem = on_problem or logger.warning
        stop = stop or threading.Event()
        with (
            open_live_stream(
                source, stop, raw=raw, rate_hz=rate_hz, channels=channels, channel=channel
            ) as stream,
            threadpool_limits(1, "blas"),  # on small blocks, more threads would only busy-wait
        ):
            blocks = self.iter_scores(stream, map)
            block_frames = stream.get_block_size(0, self.scorer.front_end.frames_per_s)
            last_offsets_s: dict[str, float] = {}
            for detection in iter_detections(
                blocks, self.postprocessing, block_frames, self._event_annotator
            ):
                cutoff_s = detection.duration_s - LIVE_CONTEXT_S
                recent_labels = [name for name in last_offsets_s if last_offsets_s[name] > cutoff_s]
                yield from self._mark_out_of_context(detection.events, recent_labels)
                for event in detection.events:
                    if event.confidence >= MIN_CONTEXT_CONFIDENCE:
                        last_offsets_s[event.label] = event.offset_s
                while stream.problems:
                    report_problem(f"{stream.name}: {stream.problems.pop(0)}")

    def plot(
        self,
        audio: AudioInput,
        picture: PathLike,
        rate_hz: int | None = None,
        *,
        start_s: float = 0.0,
        end_s: float = math.inf,
        channel: int | None = None,
        time_expansion: float | None = None,
    ) -> None:
        """Save an image of one recording's spectrogram, score curves and events.

        Args:
            audio: As in `detect`.
            picture: The image's path, ending in .png, .svg, .pdf, .jpg or .jpeg.
            rate_hz: As in `detect`.
            start_s: The start of the plotted time range.
            end_s: The end of the time range. By default the end of the recording.
            channel: As in `detect`.
            time_expansion: As in `detect`.
        """
        from earmark.inference.plot import plot_recording

        recording = create_recording(audio, rate_hz, channel, time_expansion=time_expansion)
        plot_recording(self, self.scorer.front_end, recording, Path(picture), (start_s, end_s))

    def save(self, path: PathLike) -> None:
        """Write the model file atomically.

        Args:
            path: The output path. An existing model file is replaced.
        """
        write_model(Path(path), self)

    def iter_scores(self, stream: AudioStream, mapper: Mapper) -> Iterator[Scores]:
        """Yield consecutive blocks of scores, computing the blocks in parallel with `mapper`."""
        if undetectable := find_labels_above_nyquist(self.labels, self.bands_hz, stream.rate_hz):
            labels = format_truncated_list(undetectable, MAX_LABELS_IN_PROBLEM)
            stream.problems.append(
                f"{stream.rate_hz} Hz is too low a sample rate to detect {labels}"
            )
        report_unset_clock(stream)
        undetectable_indices = [self.labels.index(label) for label in undetectable]
        frames_per_s, first_frame = self.scorer.front_end.frames_per_s, 0
        for logits, open_set_scores in self._iter_label_logits(stream, mapper):
            end_s = min((first_frame + len(logits)) / frames_per_s, stream.position_s)
            if undetectable:
                logits[:, undetectable_indices] = SILENCE_LOGIT
            yield Scores(
                logits,
                self.labels,
                frames_per_s,
                first_frame,
                end_s,
                open_set_scores,
                tuple(undetectable),
            )
            first_frame += len(logits)

    def detect_from_scores(self, blocks: Iterable[Scores]) -> Detection:
        """Return the events and probabilities for all `blocks` from one call of `iter_scores`."""
        detection = detect_events(blocks, self.postprocessing, self._event_annotator)
        return replace(detection, events=self._mark_out_of_context(detection.events))

    @property
    def _event_annotator(self) -> EventAnnotator | None:
        return self.open_set.annotate_events if self.open_set else None

    def _check_audio(self, recordings: Sequence[Recording]) -> str:
        """Return a warning if a sample of `recordings` is unlike the training audio, or else ""."""
        if self.audio_profile is None:
            return ""
        excerpts = sample_excerpts(recordings, self.scorer.front_end, CHECKED_EXCERPT_COUNT, map)
        difference = self.audio_profile.describe_difference(excerpts)
        return difference and (
            f"this audio is unlike the model's training audio: {difference}. The training report "
            "and the confidences may not hold for it. Review some events, or train again with it "
            "as --background, and with a --teacher if one knows your labels."
        )

    def _iter_label_logits(
        self, stream: AudioStream, mapper: Mapper
    ) -> Iterator[tuple[FloatArray, OpenSetScores | None]]:
        if self.open_set is None:
            return ((logits, None) for logits in self.scorer.iter_logits(stream, mapper))
        blocks = self.scorer.iter_logits(stream, mapper, self.open_set.logit_count)
        frames_per_s = self.scorer.front_end.frames_per_s
        block_frames = stream.get_block_size(OPEN_SET_BLOCK_FRAMES, frames_per_s)
        return self.open_set.iter_scores(blocks, block_frames, mapper)

    def _mark_out_of_context(
        self, events: Sequence[Event], recent_labels: Iterable[str] = ()
    ) -> list[Event]:
        """Mark confident `events` whose label rarely co-occurs with the other present labels.

        The present labels are `recent_labels` and the labels of the confident `events`.
        """
        present_labels = {e.label for e in events if e.confidence >= MIN_CONTEXT_CONFIDENCE}
        present_labels.update(recent_labels)
        if self.open_set:
            present_labels.difference_update(self.open_set.unknown_labels)
        unlikely_labels = self.context.out_of_place(present_labels)
        return [
            replace(event, out_of_context=True)
            if event.label in unlikely_labels and event.confidence >= MIN_CONTEXT_CONFIDENCE
            else event
            for event in events
        ]


def load(path: PathLike, encoder: PathLike | None = None) -> Model:
    """Load a model file.

    Args:
        path: A file written by `Model.save`.
        encoder: The path or Hugging Face name of the encoder that the model was trained with. By
            default, the encoder's last location on this machine, or the name in the model file.

    Returns:
        The model.
    """
    return read_model(Path(path), Model, encoder)
