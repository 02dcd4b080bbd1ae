"""Streaming conversion to one channel at a fixed sample rate."""

from collections.abc import Iterator

import numpy as np
import soxr

from earmark.audio.channels import mute_noisy_channels
from earmark.core.recording import AudioStream
from earmark.utils.types import FloatArray

# A downmix with less than this fraction of the power expected from uncorrelated channels has
# phase cancellation, as when one channel's polarity is inverted.
MIN_DOWNMIX_POWER_RATIO = 0.1


def resample_to_mono(stream: AudioStream, rate_hz: int) -> Iterator[FloatArray]:
    """Yield one-dimensional blocks of samples at `rate_hz`.

    The channels are averaged, because each may carry a different speaker. In a block where they
    cancel, the loudest channel is used instead. A channel of loud noise is left out.
    """
    resampler = soxr.ResampleStream(stream.rate_hz, rate_hz, 1)
    for block in mute_noisy_channels(stream):
        mono = block.mean(axis=1, dtype=np.float32)
        powers = np.square(block).mean(axis=0)
        if np.square(mono).mean() < MIN_DOWNMIX_POWER_RATIO * powers.mean() / len(powers):
            mono = block[:, powers.argmax()].copy()
        yield resampler.resample_chunk(mono)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
