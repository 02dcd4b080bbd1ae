"""Mutes a channel that has nothing but loud noise, before the channels are combined."""

from collections.abc import Iterator

import numpy as np

from earmark.core.recording import AudioStream
from earmark.utils.arrays import sliding_reduce
from earmark.utils.types import BoolArray, FloatArray

DECISION_SAMPLES = 1 << 20
PROBE_COUNT = 512  # samples, whose interquartile range estimates the noise level
MIN_NOISE_RATIO = 2.0  # in amplitude, between a noisy channel and the one that it masks

FRAME_SAMPLES, SMOOTHING_FRAMES = 512, 8
BAND_EDGES = (2, 8, 16, 32, 48, 64, 96, 128, 192)  # FFT bins
# A channel's contrast is the largest ratio of a band's peak power to its median power.
MAX_NOISE_CONTRAST, MIN_SIGNAL_CONTRAST = 3.0, 4.0


def mute_noisy_channels(stream: AudioStream) -> Iterator[FloatArray]:
    """Yield the stream's samples, with zeros for stationary noise that masks another channel.

    A channel stays muted until it has a signal or is no longer loud. Other audio is unchanged, as
    is a live stream, whose blocks are too short for the decision.
    """
    is_muted = np.zeros(1, bool)
    blocks = iter(stream.blocks)
    for first_block in blocks:
        if stream.live or first_block.shape[1] == 1:
            yield first_block
            continue
        group, sample_count = [first_block], len(first_block)
        while sample_count < DECISION_SAMPLES and (block := next(blocks, None)) is not None:
            group.append(block)
            sample_count += len(block)
        if sample_count >= FRAME_SAMPLES * SMOOTHING_FRAMES:
            is_muted = _find_noisy_channels(group, sample_count, is_muted)
        for block in group:
            yield np.where(is_muted, np.float32(0), block) if is_muted.any() else block


def _find_noisy_channels(
    blocks: list[FloatArray], sample_count: int, was_muted: BoolArray
) -> BoolArray:
    probes = np.concatenate([block[:: sample_count // PROBE_COUNT] for block in blocks])
    probes = np.sort(probes.T)
    noise_levels = probes[:, 3 * probes.shape[1] // 4] - probes[:, probes.shape[1] // 4]
    is_louder = noise_levels[:, None] > MIN_NOISE_RATIO * noise_levels  # row than column
    if not is_louder.any():
        return np.zeros(len(noise_levels), bool)
    contrasts = np.array([_compute_contrast(channel) for channel in np.concatenate(blocks).T])
    masks_signal = (is_louder & (contrasts > MIN_SIGNAL_CONTRAST)).any(axis=1)
    stays_muted = was_muted & is_louder.any(axis=1)
    is_noisy: BoolArray = (contrasts < MAX_NOISE_CONTRAST) & (masks_signal | stays_muted)
    return is_noisy


def _compute_contrast(channel: FloatArray) -> float:
    frames = channel[: len(channel) - len(channel) % FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    spectra = np.fft.rfft(frames * np.hanning(FRAME_SAMPLES).astype(np.float32), norm="forward")
    band_power = np.add.reduceat(np.square(np.abs(spectra)), BAND_EDGES, axis=1)
    smoothed = sliding_reduce(np.add, band_power, SMOOTHING_FRAMES - 1, 0)[SMOOTHING_FRAMES - 1 :]
    medians = np.median(smoothed, axis=0)
    # A band without noise has only rounding errors, and a silent channel has no contrast.
    return float((smoothed.max(axis=0) / (medians + 1e-6 * medians.sum() + 1e-24)).max())
