"""Embeds example sounds from audio, so that they resemble their occurrences in an index.

The backbone hears a sound against the noise floor around it. A tightly cut clip has no floor, and a
close recording has a far lower one than the field, so noise is added to the clip's spectrogram.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from earmark.audio.channels import mute_noisy_channels
from earmark.audio.decoding import open_stream
from earmark.audio.windows import AudioWindow
from earmark.core.recording import AudioStream, Excerpt, Recording
from earmark.features import noise_floor
from earmark.features.encoders import Encoder
from earmark.features.front_end_selection import (
    FREQUENCY_GRID_HZ,
    MAX_NOISE_Z_SCORE,
    compute_spectral_profile,
)
from earmark.features.mel import FrontEnd, sum_channels
from earmark.search.chunks import WINDOW_FRAMES
from earmark.search.frames import (
    BANDS_PER_SPECTRUM_BIN,
    SPECTRUM_SIZE,
    Frames,
    load_frame_scorer,
    scale_directions,
    scale_features,
)
from earmark.search.segmentation import find_segments
from earmark.utils.arrays import find_true_runs, normalize_rows, sliding_reduce
from earmark.utils.errors import AudioError, format_option
from earmark.utils.types import FloatArray

MAX_CLIP_FRAMES = 60_000
CONTEXT_FRAMES = 544  # on each side of an excerpt: the noise floor's and the network's context
PADDING_FRAMES = 152  # of noise, on each side of a short clip
MAX_SHORT_CLIP_FRAMES = 90
NOISE_FRAMES = 512
NOISE_QUANTILE = 0.3
NOISE_SMOOTHING_BANDS = 10  # on each side; a narrower peak in a short clip is no noise
MIN_SNR, MAX_SNR = 30.0, 1e4  # power ratios of a clip's peak to the padding, and to added noise
MAX_SOUNDS_PER_CLIP = 5
MIN_SOUND_SIMILARITY, MIN_SOUND_SALIENCE_RATIO = 0.6, 0.4  # to the clip's main sound
MAX_SOUND_GAP_FRAMES = 6
MIN_IN_BAND_POWER_RATIO = 1e-3
MAX_CHECKED_BANDWIDTH_RATIO = 0.7  # of the indexed band to a clip's


class Sound(NamedTuple):
    """An interval of a file in real time, and its full vector."""

    interval_s: tuple[float, float]
    vector: FloatArray
    time_expansion: float


class _Clip(NamedTuple):
    window: AudioWindow
    time_expansion: float
    frames: Frames
    signal_ratios: FloatArray  # each frame's highest log ratio of a band's power to its median


@dataclass(frozen=True)
class ClipEmbedder:
    """Embeds audio for an index with these settings and this `background_spectrum`, in nats."""

    front_end: FrontEnd
    encoder: Encoder | None
    background_spectrum: FloatArray

    def embed_excerpt(
        self, recording: Recording, band_hz: tuple[float, float] | None = None
    ) -> Sound:
        """Embed `recording.excerpt`, optionally only within `band_hz`."""
        assert recording.excerpt is not None
        onset_s, offset_s, is_damaged = recording.excerpt
        frames_per_s = self.front_end.frames_per_s
        onset, offset = int(onset_s * frames_per_s), math.ceil(offset_s * frames_per_s)
        context_s = max(CONTEXT_FRAMES / frames_per_s, self.encoder.window_s if self.encoder else 0)
        first_frame = max(onset - round(context_s * frames_per_s), 0) // 2 * 2
        excerpt = Excerpt(first_frame / frames_per_s, offset_s + context_s, is_damaged)
        interval = slice(onset - first_frame, max(offset, onset + 1) - first_frame)
        clip = self._read_clip(replace(recording, excerpt=excerpt), interval, band_hz)
        offset_s = min(offset_s, excerpt.start_s + clip.window.end_s)
        vector = self._compute_vector(clip, interval.start, interval.stop)
        return Sound((onset_s, offset_s), vector, clip.time_expansion)

    def embed_clip(self, recording: Recording) -> list[Sound]:
        """Find and embed the occurrences of the main sound in a whole file."""
        clip = self._read_clip(recording, slice(None), None)
        if _has_main_sound_outside_band(clip.window, self.front_end):
            raise self._make_band_error(recording.name)
        frames_per_s = self.front_end.frames_per_s
        return [
            Sound(
                (start / frames_per_s, min(stop / frames_per_s, clip.window.end_s)),
                self._compute_vector(clip, start, stop),
                clip.time_expansion,
            )
            for start, stop in _find_main_sounds(clip, frames_per_s)
        ]

    def _read_clip(
        self, recording: Recording, interval: slice, band_hz: tuple[float, float] | None
    ) -> _Clip:
        """Read and embed `recording`, whose example is in the frames of `interval`."""
        front_end = self.front_end
        max_duration_s = MAX_CLIP_FRAMES / front_end.frames_per_s
        with open_stream(recording) as stream:
            stream.limit_duration(max_duration_s)
            samples = np.concatenate(list(mute_noisy_channels(stream)))
        if stream.position_s > max_duration_s:
            raise AudioError(
                recording.name,
                f"an example may last at most {max_duration_s:g} s. Cut it, or mark its sounds "
                f"with {format_option('times')}.",
            )
        blocks = front_end.iter_channel_spectrograms(
            AudioStream(recording.name, stream.rate_hz, iter([samples])), map
        )
        power = sum_channels(np.concatenate(list(blocks)))
        if not len(power[interval]):
            raise AudioError(recording.name, "the example is after the end of the file")
        window = AudioWindow(samples, stream.rate_hz)
        self._check_audible(recording.name, window, power, interval)
        if band_hz:
            power = _remove_other_bands(power, band_hz, front_end)
        padded_power = self._add_noise(power, power[interval].max(axis=0))
        levels = noise_floor.compute_log_levels(padded_power)
        padding = (len(padded_power) - len(power)) // 2
        frames = slice(padding, padding + len(power))
        outputs = load_frame_scorer(front_end).run_network(*levels)[frames]
        signal_ratios = (levels.level - np.median(levels.level, axis=0))[frames].max(axis=1)
        return _Clip(window, stream.time_expansion, Frames.from_outputs(outputs), signal_ratios)

    def _check_audible(
        self, name: str, window: AudioWindow, power: FloatArray, interval: slice
    ) -> None:
        """Raise if the example is silent, or if its sound is outside the indexed band."""
        front_end = self.front_end
        start, stop, _ = interval.indices(len(power))
        samples_per_frame = window.rate_hz / front_end.frames_per_s
        samples = window.samples[int(start * samples_per_frame) : int(stop * samples_per_frame) + 1]
        if not samples.any():
            raise AudioError(name, "the example is silent")
        if _is_above_band(samples, window.rate_hz, front_end):
            raise self._make_band_error(name)

    def _make_band_error(self, name: str) -> AudioError:
        return AudioError(
            name,
            f"the main sound is outside the indexed band, {self.front_end.low_hz:g} to "
            f"{self.front_end.high_hz:g} Hz. Check {format_option('time_expansion')}, mark another "
            f"sound with {format_option('times')}, or index with another "
            f"{format_option('band_hz')}.",
        )

    def _add_noise(self, power: FloatArray, peaks: FloatArray) -> FloatArray:
        """Return `power` with the index's background, and padded with its own if it is short."""
        white_noise = _compute_white_noise(self.front_end)
        if len(power) <= MAX_SHORT_CLIP_FRAMES:
            noise = np.quantile(power, NOISE_QUANTILE, axis=0)
            noise /= np.quantile(white_noise, NOISE_QUANTILE, axis=0)
            for operation in np.minimum, np.maximum:  # a morphological opening
                noise = sliding_reduce(operation, noise, *[NOISE_SMOOTHING_BANDS] * 2)
            noise *= min((peaks / (noise + noise_floor.SILENCE_POWER)).max() / MIN_SNR, 1)
            before, after = white_noise[: 2 * PADDING_FRAMES].reshape(2, PADDING_FRAMES, -1) * noise
            power = np.concatenate([before, power, after])
        background = np.exp(self.background_spectrum.repeat(BANDS_PER_SPECTRUM_BIN))
        background *= (peaks / background).max() / MAX_SNR
        missing_power = (background - np.median(power, axis=0)).clip(0)
        noisy_power: FloatArray = power + np.resize(white_noise[::-1], power.shape) * missing_power
        return noisy_power.astype(np.float32)

    def _compute_vector(self, clip: _Clip, start: int, stop: int) -> FloatArray:
        """Return the full vector of the frames from `start` to `stop`."""
        frames_per_s, encoder = self.front_end.frames_per_s, self.encoder
        window_frames = round(encoder.window_s * frames_per_s) if encoder else WINDOW_FRAMES
        window_start = _center_window(start, stop, window_frames, len(clip.frames.weights))
        context = clip.frames.pool_features(
            min(window_start, start), max(window_start + window_frames, stop)
        )
        parts = [
            scale_features(clip.frames.pool_features(start, stop)),
            scale_directions(context[:-SPECTRUM_SIZE]),
        ]
        if encoder:
            samples, rate_hz = clip.window.samples, clip.window.rate_hz
            window = AudioWindow(
                samples[window_start * rate_hz // frames_per_s :][
                    : int(encoder.window_s * rate_hz)
                ],
                rate_hz,
            )
            parts.append(scale_directions(encoder.run_window(window, []).embedding))
        return np.concatenate(parts, dtype=np.float32)


def _is_above_band(samples: FloatArray, rate_hz: int, front_end: FrontEnd) -> bool:
    """Return whether nearly all power is above the band. Rumble below it is no evidence."""
    low_hz, high_hz = front_end.low_hz, front_end.high_hz
    spectrum = np.square(np.abs(np.fft.rfft(samples, axis=0, norm="ortho"))).sum(axis=1)
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / rate_hz)
    in_band_power = spectrum[(low_hz <= frequencies_hz) & (frequencies_hz <= high_hz)].sum()
    return bool(in_band_power <= MIN_IN_BAND_POWER_RATIO * spectrum[frequencies_hz > high_hz].sum())


def _has_main_sound_outside_band(window: AudioWindow, front_end: FrontEnd) -> bool:
    """Return whether a transient outside the band is twice as prominent as any inside it."""
    low_hz, high_hz = front_end.low_hz, front_end.high_hz
    if high_hz - low_hz > MAX_CHECKED_BANDWIDTH_RATIO * window.rate_hz / 2:
        return False
    stream = AudioStream("", window.rate_hz, iter([window.samples]))
    z_scores = np.nan_to_num(compute_spectral_profile(stream, map).peak_z_scores)
    in_band_z_scores = z_scores[(low_hz <= FREQUENCY_GRID_HZ) & (high_hz >= FREQUENCY_GRID_HZ)]
    return bool(z_scores.max() > 2 * in_band_z_scores.max(initial=MAX_NOISE_Z_SCORE))


def _center_window(start: int, stop: int, window_frames: int, frame_count: int) -> int:
    """Return the first frame of a window around an interval, within `frame_count` if it fits."""
    return max(min((start + stop - window_frames) // 2, frame_count - window_frames), 0)


@cache
def _compute_white_noise(front_end: FrontEnd) -> FloatArray:
    """Return the power of white noise with a mean of 1, (`NOISE_FRAMES`, bands)."""
    rate_hz = 2 * round(front_end.high_hz)
    sample_count = (NOISE_FRAMES + 1) * rate_hz // front_end.frames_per_s
    samples = np.random.default_rng(0).standard_normal((sample_count, 1), np.float32)
    blocks = front_end.iter_channel_spectrograms(AudioStream("", rate_hz, iter([samples])), map)
    power: FloatArray = np.concatenate(list(blocks))[:NOISE_FRAMES, 0] + 1e-20
    return power / power.mean(axis=0)


def _remove_other_bands(
    power: FloatArray, band_hz: tuple[float, float], front_end: FrontEnd
) -> FloatArray:
    """Replace the bands that lie outside `band_hz` by noise at their background level."""
    edges_hz, white_noise = front_end.edges_hz, _compute_white_noise(front_end)
    is_inside = (edges_hz[2:] >= band_hz[0]) & (edges_hz[:-2] <= band_hz[1])
    noise = np.quantile(power, NOISE_QUANTILE, axis=0)
    noise /= np.quantile(white_noise, NOISE_QUANTILE, axis=0)
    return np.where(is_inside, power, np.resize(white_noise, power.shape) * noise)


def _find_main_sounds(clip: _Clip, frames_per_s: int) -> list[tuple[int, int]]:
    """Return the (start, stop) frames of the most salient sound, and of its repetitions."""
    frames = clip.frames
    segments = find_segments(frames, frames_per_s)
    frame_salience = frames.weights * clip.signal_ratios.clip(0.1) ** 2
    cumulative_salience = np.concatenate([[0], np.cumsum(frame_salience)])
    totals = cumulative_salience[segments.offsets] - cumulative_salience[segments.onsets]
    salience = totals / np.sqrt(segments.offsets - segments.onsets)
    directions = normalize_rows(segments.vectors[:, :-SPECTRUM_SIZE])
    is_selected = salience >= MIN_SOUND_SALIENCE_RATIO * salience.max()
    is_selected &= directions @ directions[salience.argmax()] >= MIN_SOUND_SIMILARITY
    is_sound = np.zeros(len(frames.weights), bool)
    for onset, offset in zip(
        segments.onsets[is_selected], segments.offsets[is_selected], strict=True
    ):
        is_sound[onset:offset] = True
    runs = find_true_runs(is_sound, MAX_SOUND_GAP_FRAMES)
    order = np.argsort(-np.diff(cumulative_salience[runs])[:, 0], kind="stable")
    return sorted(map(tuple, runs[order[:MAX_SOUNDS_PER_CLIP]].tolist()))
