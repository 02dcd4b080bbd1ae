"""Renders an interval of a recording as a spectrogram or as audio, decoding only that interval."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from earmark.audio.decoding import open_stream
from earmark.audio.resampling import resample_to_mono
from earmark.core.bands import FrequencyBand
from earmark.core.events import Event
from earmark.core.recording import AudioStream
from earmark.features.mel import FrontEnd
from earmark.review.relocation import check_audio_unchanged
from earmark.storage.records import RecordingResult
from earmark.utils.errors import EarmarkError
from earmark.utils.types import FloatArray

PLAYBACK_RATE_HZ = 48_000
_MAX_PLAYBACK_S = 120  # per request, after slowing down
_MAX_AUDIBLE_HZ = 14_000

_IMAGE_HEIGHT_PX = 160
_CYCLES_PER_WINDOW = 192  # of the highest displayed frequency
_MAX_FRAMES_PER_S = 10_000
_MAX_SAMPLES_PER_IMAGE = 30_000_000
_MAX_FRAMES_PER_IMAGE = 80_000

# The clip around an event, in analysis windows.
_CLIP_CONTEXT_WINDOWS = 50  # on each side
_MAX_CLIP_WINDOWS = 2000
_MAX_CLIP_CONTEXT_S = 3  # unless a quarter of the event is longer
_MAX_CLIP_PLAYBACK_S = 60

_NOISE_SUBTRACTION_FACTOR = 0.7  # below 1, so that stationary noise stays visible
_MIN_DYNAMIC_RANGE_DB = 25
_MAX_DYNAMIC_RANGE_DB = 60
_SILENCE_DB = -140

_COLOR_STOPS = [
    (12, 10, 24),
    (52, 22, 92),
    (140, 42, 122),
    (226, 84, 92),
    (252, 166, 98),
    (253, 246, 196),
]
_PALETTE = (
    Image.fromarray(np.array([_COLOR_STOPS], np.uint8))
    .resize((256, 1), Image.Resampling.BILINEAR)
    .tobytes()
)


class FrequencyTick(NamedTuple):
    frequency_hz: float
    height_fraction: float  # of the image's height, from the bottom


@lru_cache(maxsize=1024)
def get_display_front_end(band: FrequencyBand, rate_hz: int) -> FrontEnd:
    """Return the spectrogram settings that show `band` with a margin below and above it."""
    high_hz = min(max(1.3 * band.high_hz, 100), rate_hz / 2)
    window_s = min(_CYCLES_PER_WINDOW / high_hz, 1)
    return FrontEnd(
        low_hz=min(0.4 * band.low_hz, high_hz / 8),
        high_hz=high_hz,
        frames_per_s=min(math.ceil(1 / window_s), _MAX_FRAMES_PER_S),
        window_s=window_s,
        band_count=_IMAGE_HEIGHT_PX,
    )


def compute_frequency_ticks(front_end: FrontEnd) -> list[FrequencyTick]:
    """Return up to four axis ticks, at frequencies with one significant digit."""
    edges_hz = front_end.edges_hz
    edge_heights = np.linspace(0, 1, len(edges_hz))
    targets_hz = np.interp([0.15, 0.4, 0.65, 0.85], edge_heights, edges_hz)
    return [
        FrequencyTick(frequency_hz, float(np.interp(frequency_hz, edges_hz, edge_heights)))
        for frequency_hz in sorted({float(f"{target_hz:.1g}") for target_hz in targets_hz})
        if frequency_hz < edges_hz[-1]
    ]


def get_max_spectrogram_s(front_end: FrontEnd, rate_hz: int) -> float:
    """Return the longest interval that `render_spectrogram` accepts."""
    return min(_MAX_SAMPLES_PER_IMAGE / rate_hz, _MAX_FRAMES_PER_IMAGE / front_end.frames_per_s)


def get_slowdown(band: FrequencyBand) -> int:
    """Return the factor by which playback must be slowed down to make `band` audible."""
    if band.center_hz <= _MAX_AUDIBLE_HZ:
        return 1
    return 10 if band.center_hz <= 10 * _MAX_AUDIBLE_HZ else 20


def compute_clip_interval(
    recording: RecordingResult, event: Event, band: FrequencyBand
) -> tuple[float, float]:
    """Return the (start_s, end_s) that show `event` with context. A long event is truncated."""
    front_end = get_display_front_end(band, recording.rate_hz)
    context_s = max(
        min(_CLIP_CONTEXT_WINDOWS * front_end.window_s, _MAX_CLIP_CONTEXT_S),
        (event.offset_s - event.onset_s) / 4,
    )
    max_duration_s = min(
        _MAX_CLIP_WINDOWS * front_end.window_s,
        get_max_spectrogram_s(front_end, recording.rate_hz),
        _MAX_CLIP_PLAYBACK_S / get_slowdown(band),
    )
    start_s = max(event.onset_s - min(context_s, max_duration_s / 8), 0)
    return start_s, min(event.offset_s + context_s, start_s + max_duration_s, recording.duration_s)


def render_spectrogram(
    recording: RecordingResult,
    channel: int | None,
    interval_s: tuple[float, float],
    band: FrequencyBand,
    width_px: int,
) -> bytes:
    """Return a PNG of at most `width_px` columns. Frames are max-pooled, to preserve clicks."""
    start_s, end_s = interval_s
    front_end = get_display_front_end(band, recording.rate_hz)
    max_duration_s = get_max_spectrogram_s(front_end, recording.rate_hz)
    with _open_interval(recording, channel, interval_s, max_duration_s) as stream:
        columns_per_s = math.ceil(width_px / (end_s - start_s))
        frames_per_s = min(max(front_end.frames_per_s, columns_per_s), _MAX_FRAMES_PER_S)
        blocks = replace(front_end, frames_per_s=frames_per_s).iter_spectrogram(stream, map)
        power = np.concatenate(list(blocks))
    column_starts = np.unique(np.linspace(0, len(power), width_px, endpoint=False).astype(int))
    intensities = _normalize_power(np.maximum.reduceat(power, column_starts))
    image = Image.fromarray((intensities * 255).T[::-1].astype(np.uint8))
    image.putpalette(_PALETTE)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def render_audio(
    recording: RecordingResult, channel: int | None, interval_s: tuple[float, float], slowdown: int
) -> bytes:
    """Return mono little-endian float32 samples, to be played at `PLAYBACK_RATE_HZ`."""
    with _open_interval(recording, channel, interval_s, _MAX_PLAYBACK_S / slowdown) as stream:
        blocks = resample_to_mono(stream, PLAYBACK_RATE_HZ * slowdown)
        samples: FloatArray = np.concatenate(list(blocks))
    return samples.astype("<f4").tobytes()


@contextmanager
def _open_interval(
    recording: RecordingResult,
    channel: int | None,
    interval_s: tuple[float, float],
    max_duration_s: float,
) -> Iterator[AudioStream]:
    start_s, end_s = interval_s
    if not 0 <= start_s < end_s <= start_s + max_duration_s * 1.001:  # tolerates rounding errors
        raise EarmarkError(
            f"a clip must start before it ends and last at most {max_duration_s:g} s, "
            f"not span {start_s:g} to {end_s:g} s"
        )
    check_audio_unchanged(recording)
    with open_stream(recording.to_recording(channel, interval_s)) as stream:
        yield stream


def _normalize_power(power: FloatArray) -> FloatArray:
    """Map `power`, (columns, bands), to intensities from 0 to 1 on a decibel scale.

    Most of each band's noise floor is subtracted, so that low-frequency noise masks no events.
    """
    levels_db = 10 * np.log10(power + 1e-30)
    noise_floors_db = np.quantile(levels_db, 0.3, axis=0).clip(min=np.quantile(levels_db, 0.1))
    levels_db -= noise_floors_db * _NOISE_SUBTRACTION_FACTOR
    peak_db = levels_db.max()
    min_db = 0
    if peak_db > _SILENCE_DB:
        min_db = np.clip(
            np.quantile(levels_db, 0.25),
            peak_db - _MAX_DYNAMIC_RANGE_DB,
            peak_db - _MIN_DYNAMIC_RANGE_DB,
        )
    max_db = max(peak_db, min_db + _MIN_DYNAMIC_RANGE_DB)
    intensities: FloatArray = ((levels_db - min_db) / (max_db - min_db)).clip(0, 1)
    return intensities
