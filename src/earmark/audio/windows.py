"""Splits a stream into the overlapping, fixed-length windows that a pretrained model analyzes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from earmark.audio.channels import mute_noisy_channels
from earmark.core.recording import AudioStream
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.types import FloatArray


@dataclass(frozen=True, eq=False)
class AudioWindow:
    """Part of a recording, at the recording's own rate.

    Attributes:
        samples: (samples, channels), or (samples,).
        rate_hz: The sample rate of `samples`.
        start_sample: The index of the first sample in the recording.
    """

    samples: FloatArray
    rate_hz: int
    start_sample: int = 0

    @property
    def start_s(self) -> float:
        return self.start_sample / self.rate_hz

    @property
    def center_s(self) -> float:
        return (self.start_sample + len(self.samples) / 2) / self.rate_hz

    @property
    def end_s(self) -> float:
        return (self.start_sample + len(self.samples)) / self.rate_hz

    def resample_loudest_channel(self, rate_hz: int) -> FloatArray:
        """Return the loudest channel at `rate_hz`. Unlike a downmix, it cannot cancel."""
        samples = np.asarray(self.samples, np.float32)
        if samples.ndim > 1:
            samples = samples[:, np.argmax([channel @ channel for channel in samples.T])]
        resampled: FloatArray = soxr.resample(samples, self.rate_hz, rate_hz)
        return resampled


def iter_audio_windows(stream: AudioStream, window_s: float, hop_s: float) -> Iterator[AudioWindow]:
    """Yield a window at every multiple of `hop_s`, except that the last one ends with `stream`.

    A stream shorter than `window_s` yields one short window, and an empty stream yields none.
    """
    if not 0 < hop_s <= window_s:
        raise ValueError(f"hop_s must be positive and at most window_s={window_s}, not {hop_s}")
    window_samples = 2 * max(round(window_s * stream.rate_hz / 2), 1)
    hop_samples = min(max(round(hop_s * stream.rate_hz), 1), window_samples)
    overlap_samples = window_samples - hop_samples
    chunks = mute_noisy_channels(stream)
    for block in iter_overlapping_blocks(chunks, hop_samples, hop_samples, overlap_samples):
        stop = block.stop + block.right_context
        if block.start == 0 or stop > block.start + overlap_samples:  # else it has no new samples
            samples = block.padded[-window_samples:]
            yield AudioWindow(samples, stream.rate_hz, stop - len(samples))
