"""Synthesizes a network's classes by model inversion, as negatives in place of their audio.

Without them, a new label would respond to any sound that its own recordings lack. A sound is an
array of shape (`SOUND_FRAMES`, bands): its log power above the noise floor, in nats.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.training.net.augmentation import (
    apply_random_eq_and_pitch_shift,
    apply_random_transposition,
)
from earmark.training.net.config import ComputeConfig
from earmark.training.net.dataset import TrainingExample, TrainingStage
from earmark.training.net.sampler import BATCH_SIZE, WINDOW_FRAMES, BackgroundSampler, WindowSampler

SOUNDS_PER_WINDOW = 3
SOUND_FRAMES = WINDOW_FRAMES // SOUNDS_PER_WINDOW
# Inversion adds interpolated grids to a sound, which keeps it smooth: (frames, bands, scale).
GRIDS = (
    (1, 4, 1.0),
    (1, 24, 0.7),
    (1, 96, 0.4),
    (8, 1, 0.7),
    (32, 1, 0.7),
    (6, 12, 0.5),
    (16, 48, 0.5),
)
PLATEAU_LEVEL = 2.0
MAX_NOISE_LEVEL = 2.5  # a recorded sound is attenuated below this level
NOISE_ATTENUATION = 8.0
PLATEAU_FRAME_RANGE = (4, 56)
EDGE_SLOPE_RANGE = (0.2, 4.0)  # in nats per frame
MAX_TEXTURE_STD = 0.7  # of the random fluctuation of a noisy sound, in nats
GAIN_RANGE = (-1.5, 2.0)

INVERSION_BATCH_SIZE = 2 * BATCH_SIZE * SOUNDS_PER_WINDOW
INVERSION_STEP_COUNT = 12
INVERSION_LEARNING_RATE = 0.25
TARGET_LOGIT_MARGIN = 2.0
REPLAY_PROBABILITY = 0.4  # for each `SOUND_FRAMES` of a training window


class SoundSynthesizer:
    """Modifies initial sounds by gradient descent, until a network detects them as given labels.

    Half of the initial sounds are flat spectra. The others are transposed excerpts of `examples`,
    so that a real sound's texture does not tell positives from negatives.
    """

    def __init__(
        self,
        examples: Sequence[TrainingExample],
        label_count: int,
        compute: ComputeConfig,
        rng: np.random.Generator,
    ) -> None:
        stage = TrainingStage.WEAK_LABELS
        self._event_sampler = WindowSampler(examples, label_count, stage, rng, positive_fraction=1)
        self._noise_sampler = BackgroundSampler(examples, rng)
        self._compute = compute

    def synthesize_sounds(self, network: nn.Module, label_indices: Tensor) -> Tensor:
        """Return a random sound for each of `label_indices`, which are outputs of `network`."""
        network.to(self._compute.device).eval().requires_grad_(False)
        batches = label_indices.to(self._compute.device).split(INVERSION_BATCH_SIZE)
        return torch.cat([self._invert_network(network, batch) for batch in batches])

    def _sample_initial_sounds(self) -> Tensor:
        """Return `INVERSION_BATCH_SIZE` sounds in random order."""
        windows = self._event_sampler.sample_batch(SOUNDS_PER_WINDOW, self._compute.device).frames
        segments = windows.reshape(-1, SOUND_FRAMES, *windows.shape[2:])
        level, floor = apply_random_transposition(segments).unbind(2)
        excess = level - floor
        recorded = excess - NOISE_ATTENUATION * (3 * (MAX_NOISE_LEVEL - excess)).sigmoid()
        flat = PLATEAU_LEVEL + _sample_envelopes(len(recorded)).to(recorded).expand_as(recorded)
        return torch.cat([recorded, flat])[torch.randperm(INVERSION_BATCH_SIZE)]

    def _invert_network(self, network: nn.Module, label_indices: Tensor) -> Tensor:
        count, device = len(label_indices), self._compute.device
        noise = self._noise_sampler.sample_frames(count, device)[:, :SOUND_FRAMES]
        initial_sounds = self._sample_initial_sounds()[:count]
        frame_weights = (initial_sounds.logsumexp(2, keepdim=True) / 2).softmax(1)
        grids = [torch.randn(count, 1, *size, device=device).requires_grad_() for *size, _ in GRIDS]

        def render_sounds() -> Tensor:
            sounds, size = initial_sounds, initial_sounds.shape[1:]
            for grid, (*_, scale) in zip(grids, GRIDS, strict=True):
                field = functional.interpolate(grid, size, mode="bilinear", align_corners=True)
                sounds = sounds + scale * field[:, 0]
            return sounds

        optimizer = torch.optim.Adam(grids, INVERSION_LEARNING_RATE, betas=(0.5, 0.9))
        for _ in range(INVERSION_STEP_COUNT):
            level, floor = apply_random_eq_and_pitch_shift(noise[torch.randperm(count)]).unbind(2)
            level = torch.logaddexp(level, floor + _perturb_sounds(render_sounds()))
            with self._compute.create_autocast():
                logits = (network(level, floor) * frame_weights).sum(1)
            targets = functional.one_hot(label_indices, logits.shape[1]).float()
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(
                logits - TARGET_LOGIT_MARGIN * targets, targets, reduction="sum"
            ).backward()
            optimizer.step()
        return render_sounds().detach()


def replay_sounds(level: Tensor, floor: Tensor, sounds: Tensor) -> Tensor:
    """Return the `level` of training windows, with some of `sounds` at random positions."""
    count = len(level) * SOUNDS_PER_WINDOW
    is_omitted = torch.rand(count, 1, 1, device=level.device) > REPLAY_PROBABILITY
    sample = _perturb_sounds(sounds[torch.randint(len(sounds), (count,))])
    sample = sample.masked_fill(is_omitted, -math.inf).reshape(level.shape)
    return torch.logaddexp(level, floor + sample.roll(int(torch.randint(SOUND_FRAMES, ())), 1))


def _sample_envelopes(count: int) -> Tensor:
    """Return log gains of shape (count, frames, 1): a plateau, between an attack and a decay."""

    def sample_log_uniform(limits: tuple[float, float]) -> Tensor:
        return torch.empty(count, 1, 1).uniform_(*map(math.log, limits)).exp()

    offsets = torch.arange(SOUND_FRAMES)[:, None] - SOUND_FRAMES / 2
    distances = (offsets.abs() - sample_log_uniform(PLATEAU_FRAME_RANGE) / 2).clamp(min=0)
    decay_slopes = sample_log_uniform(EDGE_SLOPE_RANGE)
    attack_slopes = decay_slopes + sample_log_uniform(EDGE_SLOPE_RANGE)
    return -distances * attack_slopes.where(offsets < 0, decay_slopes)


def _perturb_sounds(sounds: Tensor) -> Tensor:
    """Apply a random gain, and random fluctuations like those of a noisy sound."""
    gains = sounds.new_empty(len(sounds), 1, 1).uniform_(*GAIN_RANGE)
    return sounds + gains + MAX_TEXTURE_STD * torch.rand_like(gains) * torch.randn_like(sounds)
