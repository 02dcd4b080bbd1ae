"""Random front ends, from infrasound to ultrasound, in the form that synthesis needs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from earmark.core.recording import AudioStream
from earmark.features.front_end_selection import (
    DEFAULT_FRAMES_PER_S,
    MAX_DURATION_S_BY_FRAME_RATE,
    build_front_end,
)
from earmark.features.mel import KNEE_BIN, FrontEnd

NOISE_FRAMES = 1024
HANN_WIDTH_BINS = 0.6  # the standard deviation of a Gaussian that approximates the main lobe
TRIANGLE_WIDTH = 0.41  # the same for a triangular filter, relative to its half width


@dataclass(frozen=True)
class FrontEndModel:
    """How a front end blurs sounds. Frequencies are in FFT bins, so its scale does not matter.

    Attributes:
        centers: Shape (bands,).
        resolutions: Shape (bands,): the standard deviation of each band's response to a tone.
        window_frames: The length of the analysis window.
        white_noise: Shape (`NOISE_FRAMES`, bands): real noise's power, with a mean of 1.
    """

    centers: Tensor
    resolutions: Tensor
    window_frames: float
    white_noise: Tensor

    def convert_to_log_frequency(self, pitches: Tensor) -> Tensor:
        """Interpolate on the mel scale: a pitch of 0 is the first band, and 1 is the last."""
        mels = (self.centers / KNEE_BIN).log1p()
        return (KNEE_BIN * mels[0].lerp(mels[-1], pitches).expm1()).log()

    def sample_noise(self, window_count: int, frame_count: int) -> Tensor:
        """Return random excerpts of `white_noise`: (windows, frames, bands)."""
        device = self.centers.device
        starts = torch.randint(NOISE_FRAMES - frame_count, (window_count, 1), device=device)
        return self.white_noise[starts + torch.arange(frame_count, device=device)]


def sample_front_end(rng: np.random.Generator) -> FrontEnd:
    """Return one of the front ends that training can select. Audible ranges are the most likely."""
    if rng.random() < 0.7:
        frames_per_s, high_hz = rng.choice([DEFAULT_FRAMES_PER_S, 100]), rng.uniform(7e3, 24e3)
    else:
        frames_per_s = rng.choice([DEFAULT_FRAMES_PER_S] * 3 + [*MAX_DURATION_S_BY_FRAME_RATE])
        min_ratio = 4 if frames_per_s == DEFAULT_FRAMES_PER_S else 75
        high_hz = frames_per_s * np.exp(rng.uniform(np.log(min_ratio), np.log(400)))
    return build_front_end(high_hz * rng.random() ** 5 / 4, high_hz, int(frames_per_s))


def measure_front_end(
    front_end: FrontEnd, rng: np.random.Generator, device: torch.device
) -> FrontEndModel:
    """Return the model of `front_end`, whose noise comes from its real spectrogram."""
    rate_hz = 2 * round(front_end.high_hz)
    sample_count = (NOISE_FRAMES + 1) * rate_hz // front_end.frames_per_s
    samples = rng.standard_normal((sample_count, 1), np.float32)
    stream = AudioStream("white noise", rate_hz, iter([samples]))
    power = np.concatenate(list(front_end.iter_channel_spectrograms(stream, map)))[:NOISE_FRAMES, 0]
    edges = front_end.edges_hz * front_end.window_s
    half_widths = np.maximum((edges[2:] - edges[:-2]) / 2, 1)
    centers, resolutions, white_noise = (
        torch.tensor(values, dtype=torch.float32, device=device)
        for values in (
            edges[1:-1],
            np.hypot(HANN_WIDTH_BINS, TRIANGLE_WIDTH * half_widths),
            power / power.mean(axis=0),
        )
    )
    window_frames = front_end.window_s * front_end.frames_per_s
    return FrontEndModel(centers, resolutions, window_frames, white_noise)
