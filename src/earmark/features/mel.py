"""The mel spectrogram. Its filter bank is built for each sample rate, so nothing is resampled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.channels import mute_noisy_channels
from earmark.core.recording import AudioStream
from earmark.utils.blocks import Block, iter_overlapping_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

BLOCK_SAMPLES = 1 << 20
FFT_BATCH_SAMPLES = 1 << 18  # keeps the temporary arrays in the CPU cache
BANDS_PER_GROUP = 24
DC_BIN_COUNT = 2  # with a Hann window, a DC offset leaks into these bins only
KNEE_BIN = 28  # the mel scale's knee scales with the resolution: 700 Hz for a 40 ms window
# The FFT is fastest at these sizes, and one of them is within a few percent of any window.
FFT_SIZES = sorted(2**a * 3**b * 5**c for a in range(3, 18) for b in range(3) for c in range(3))


@dataclass(frozen=True)
class FrontEnd:
    """The parameters of a mel spectrogram.

    Attributes:
        low_hz: The lower edge of the first band.
        high_hz: The upper edge of the last band.
        frames_per_s: The frame rate. Frame i starts at i / frames_per_s seconds.
        window_s: The length of the Hann window, which is centered on its frame.
        band_count: The number of filters.
    """

    low_hz: float
    high_hz: float
    frames_per_s: int
    window_s: float
    band_count: int

    def __post_init__(self) -> None:
        if not (
            0 <= self.low_hz < self.high_hz
            and 0 < self.band_count <= 1024
            and 0 < self.frames_per_s <= 10_000
            and 0 < self.window_s <= 1
        ):
            raise ValueError(
                f"invalid {self}: requires 0 <= low_hz < high_hz, 0 < frames_per_s <= 10000, "
                "0 < window_s <= 1 and 0 < band_count <= 1024"
            )

    @property
    def knee_hz(self) -> float:
        """The frequency at which the mel scale changes from linear to logarithmic."""
        return KNEE_BIN / self.window_s

    @property
    def edges_hz(self) -> FloatArray:
        """`low_hz`, the bands' centers and `high_hz`: shape (band_count + 2,)."""
        knee_hz = self.knee_hz
        low_mel, high_mel = math.log1p(self.low_hz / knee_hz), math.log1p(self.high_hz / knee_hz)
        edges: FloatArray = knee_hz * np.expm1(np.linspace(low_mel, high_mel, self.band_count + 2))
        return edges

    @property
    def centers_hz(self) -> FloatArray:
        return self.edges_hz[1:-1]

    def get_window_samples(self, rate_hz: int) -> int:
        """Return the window's length in samples: the fast FFT size nearest to `window_s`."""
        return int(min(FFT_SIZES, key=lambda size: abs(size - self.window_s * rate_hz)))

    def build_filter_bank(self, frequencies_hz: FloatArray) -> FloatArray:
        """Return triangular filters for power per hertz, (bins, bands), at least one bin wide."""
        edges_hz = self.edges_hz
        widths_hz = np.maximum((edges_hz[2:] - edges_hz[:-2]) / 2, 1 / self.window_s)
        distances_hz = np.abs(frequencies_hz[:, None] - edges_hz[1:-1])
        filter_bank: FloatArray = np.maximum(0, 1 - distances_hz / widths_hz) / widths_hz
        filter_bank[:DC_BIN_COUNT] = 0
        return filter_bank

    def iter_spectrogram(self, stream: AudioStream, mapper: Mapper) -> Iterator[FloatArray]:
        """Yield blocks of power, (frames, bands), without channels that are only loud noise."""
        stream = replace(stream, blocks=mute_noisy_channels(stream))
        return map(sum_channels, self.iter_channel_spectrograms(stream, mapper))

    def iter_channel_spectrograms(
        self, stream: AudioStream, mapper: Mapper
    ) -> Iterator[FloatArray]:
        """Yield blocks of power, (frames, channels, bands)."""
        rate_hz, frames_per_s = stream.rate_hz, self.frames_per_s
        transform = _build_transform(self, rate_hz)
        window_samples = len(transform.window)
        context_samples = window_samples + math.ceil(rate_hz / frames_per_s)
        batch_frames = max(1, FFT_BATCH_SAMPLES // window_samples)

        def compute_block_power(block: Block) -> FloatArray:
            # A block has the frames that start in it. Integer arithmetic avoids drift over hours.
            first_frame = -(-block.start * frames_per_s // rate_hz)
            stop_frame = -(-block.stop * frames_per_s // rate_hz)
            frame_indices = np.arange(first_frame, stop_frame)
            center_samples = (2 * frame_indices + 1) * rate_hz // (2 * frames_per_s)
            window_starts = center_samples - window_samples // 2 - block.start + context_samples
            padding = (context_samples - block.left_context, context_samples - block.right_context)
            power = np.zeros(
                (len(frame_indices), block.padded.shape[1], self.band_count), np.float32
            )
            for index, channel in enumerate(block.padded.T):
                if not (channel[0] or channel[-1] or channel.any()):  # digital silence
                    continue
                samples = np.pad(channel, padding, "symmetric") if any(padding) else channel
                windows = sliding_window_view(np.ascontiguousarray(samples), window_samples)
                for batch_start in range(0, len(frame_indices), batch_frames):
                    batch = slice(batch_start, batch_start + batch_frames)
                    power[batch, index] = transform.compute_band_power(
                        windows[window_starts[batch]]
                    )
            return power

        block_size = stream.get_block_size(BLOCK_SAMPLES, rate_hz)
        blocks = iter_overlapping_blocks(
            stream.blocks, block_size, context_samples, context_samples
        )
        return mapper(compute_block_power, blocks)


def sum_channels(power: FloatArray) -> FloatArray:
    """Reduce (frames, channels, bands) to (frames, bands). Unlike samples, powers cannot cancel."""
    total_power: FloatArray = reduce(np.add, power.transpose(1, 0, 2))
    return total_power


@dataclass(frozen=True)
class _FilterGroup:
    """The weights of adjacent bands, (bins, bands), for only the `bins` where one is non-zero."""

    bins: slice
    weights: FloatArray


@dataclass(frozen=True)
class _Transform:
    """A front end's window and filter bank at one sample rate."""

    window: FloatArray
    filter_groups: list[_FilterGroup]

    def compute_band_power(self, frames: FloatArray) -> FloatArray:
        """Return (frames, bands) for `frames` of shape (frames, samples), which is overwritten."""
        frames *= self.window
        # With the default norm, NumPy computes in double precision, which is several times slower.
        spectra = np.fft.rfft(frames, norm="forward")
        power = np.abs(spectra[:, : max(group.bins.stop for group in self.filter_groups)])
        power *= power
        band_powers = [power[:, group.bins] @ group.weights for group in self.filter_groups]
        return np.concatenate(band_powers, axis=1)


@lru_cache(maxsize=32)
def _build_transform(front_end: FrontEnd, rate_hz: int) -> _Transform:
    window_samples = front_end.get_window_samples(rate_hz)
    frequencies_hz = np.arange(window_samples // 2 + 1) * (rate_hz / window_samples)
    filter_bank = front_end.build_filter_bank(frequencies_hz)
    group_count = math.ceil(front_end.band_count / BANDS_PER_GROUP)
    filter_groups = []
    for weights in np.array_split(filter_bank, group_count, axis=1):
        used_bins = np.flatnonzero(weights.any(axis=1))
        bins = slice(used_bins[0], used_bins[-1] + 1) if len(used_bins) else slice(0)
        filter_groups.append(_FilterGroup(bins, weights[bins].astype(np.float32)))
    return _Transform(np.hanning(window_samples + 1)[:-1].astype(np.float32), filter_groups)
