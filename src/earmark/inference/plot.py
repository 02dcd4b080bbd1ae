"""Runs a detector on one recording and plots the result. Memory use is independent of duration."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.core.events import Event
from earmark.core.recording import AudioStream, Recording
from earmark.core.scores import Scores
from earmark.features.mel import FrontEnd
from earmark.inference.protocol import Detector
from earmark.plotting.spectrogram import SpectrogramPlot, get_image_format, save_spectrogram_plot
from earmark.utils.errors import EarmarkError
from earmark.utils.threads import create_thread_mapper
from earmark.utils.types import FloatArray

logger = logging.getLogger("earmark")

MAX_TIME_BINS = 2000
LOOKAHEAD_S = 60  # read after the plotted range, because scores and events depend on later audio


class _TimeBinPooler:
    """Max-pools `frames` into time bins, so that a brief event is visible in a long plot."""

    def __init__(self, frames: range, column_count: int) -> None:
        self._frames = frames
        self.maxima = np.zeros((min(MAX_TIME_BINS, len(frames)), column_count), np.float32)

    def add_rows(self, first_frame: int, rows: FloatArray) -> None:
        frame_offsets = first_frame + np.arange(len(rows)) - self._frames.start
        is_in_range = (frame_offsets >= 0) & (frame_offsets < len(self._frames))
        row_bins = frame_offsets[is_in_range] * len(self.maxima) // len(self._frames)
        bins, first_rows = np.unique(row_bins, return_index=True)
        block_maxima = np.maximum.reduceat(rows[is_in_range], first_rows)
        self.maxima[bins] = np.maximum(self.maxima[bins], block_maxima)


def plot_recording(
    detector: Detector,
    front_end: FrontEnd,
    recording: Recording,
    path: Path,
    time_range_s: tuple[float, float] = (0.0, math.inf),
    reference_events: Sequence[Event] = (),
) -> None:
    """Save an image of the spectrogram, scores and events in `time_range_s` at `path`."""
    get_image_format(path)  # fails early for an invalid path or a user's file

    @contextmanager
    def open_limited_stream() -> Iterator[AudioStream]:
        with open_stream(recording) as stream:
            stream.limit_duration(max(time_range_s) + LOOKAHEAD_S)
            yield stream

    with open_limited_stream() as stream:  # the duration in a file's header is unreliable
        for _ in stream.blocks:
            pass
    start_s, requested_end_s = time_range_s
    end_s = min(requested_end_s, stream.position_s)
    if not 0 <= start_s < end_s:
        raise EarmarkError(
            f"no audio to plot from {start_s:g} to {requested_end_s:g} s: "
            f"{recording.name} lasts {stream.position_s:.2f} s"
        )
    frames_per_s = front_end.frames_per_s
    frames = range(math.floor(start_s * frames_per_s), math.ceil(end_s * frames_per_s))
    power_pooler = _TimeBinPooler(frames, front_end.band_count)
    score_pooler = _TimeBinPooler(frames, len(detector.labels))

    def pool_scores(blocks: Iterable[Scores]) -> Iterator[Scores]:
        for block in blocks:
            score_pooler.add_rows(block.first_frame, block.values)
            yield block

    with create_thread_mapper() as mapper:
        with open_limited_stream() as stream:
            detection = detector.detect_from_scores(
                pool_scores(detector.iter_scores(stream, mapper))
            )
        for problem in stream.problems:
            logger.warning("%s: %s", recording.name, problem)
        with open_limited_stream() as stream:
            first_frame = 0
            for power in front_end.iter_spectrogram(stream, mapper):
                power_pooler.add_rows(first_frame, power)
                first_frame += len(power)
    plot = SpectrogramPlot(
        title=recording.name,
        time_range_s=(frames.start / frames_per_s, frames.stop / frames_per_s),
        power=power_pooler.maxima,
        band_centers_hz=front_end.centers_hz,
        scores=score_pooler.maxima,
        labels=detector.labels,
        events=[e for e in detection.events if e.offset_s > start_s and e.onset_s < end_s],
        reference_events=reference_events,
    )
    save_spectrogram_plot(plot, path)
