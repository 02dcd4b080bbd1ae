import copy

import pytest
import torch

from earmark.training.net.augmentation import (
    MIXED_PEAK_SNR_RANGE,
    apply_random_band_limit,
    apply_random_transposition,
    augment_batch,
    mix_windows,
    mix_with_background,
)
from earmark.training.net.sampler import Batch


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.fixture
def batch():
    """Windows 0 to 3 contain label 0. Windows 4 to 7 contain label 1; other weights are 0.25."""
    targets, weights = torch.zeros(16, 3), torch.ones(16, 3)
    targets[:4, 0] = targets[4:8, 1] = 1
    weights[4:8, 0] = weights[4:8, 2] = 0.25
    return Batch(
        frames=torch.randn(16, 10, 2, 32),
        activity=torch.rand(16, 10),
        frame_targets=targets[..., None].repeat(1, 1, 10),
        frame_weights=weights[..., None].repeat(1, 1, 10),
        window_targets=targets,
        window_weights=weights,
    )


def test_mix_with_background_lowers_event_snr_into_range():
    frames, event_mask = torch.zeros(50, 100, 2, 32), torch.zeros(50, 100)
    frames[:, 40:60, 0, 10:14] = 12  # 52 dB above its floor
    event_mask[:, 40:60] = 1
    mixed = mix_with_background(frames, event_mask, torch.full_like(frames, -20))
    snr = (mixed[:, 50, 0] - mixed[:, 50, 1]).amax(-1)
    min_snr, max_snr = MIXED_PEAK_SNR_RANGE
    assert min_snr - 0.3 < snr.min() < snr.max() < max_snr + 0.3


def test_mix_windows_merges_positives_and_keeps_lower_negative_weight(batch):
    mixed = mix_windows(batch)
    assert mixed.window_targets[:4].tolist() == mixed.frame_targets[:4, :, 0].tolist()
    assert mixed.window_weights[:4].tolist() == mixed.frame_weights[:4, :, 0].tolist()
    assert mixed.window_targets[:4].tolist() == [[1, 1, 0]] * 4
    assert mixed.window_weights[:4].tolist() == [[1, 1, 0.25]] * 4
    assert (mixed.frames[:4] > batch.frames[:4]).all()
    assert torch.equal(mixed.frames[4:], batch.frames[4:])


def test_augment_batch_does_not_modify_its_input(batch):
    original = copy.deepcopy(batch)
    noise, background = torch.randn(12, 10, 2, 32).split([4, 8])
    augmented = augment_batch(batch, noise, background, use_band_limiting=True)
    assert augmented.frames.isfinite().all()
    torch.testing.assert_close(vars(batch), vars(original), rtol=0, atol=0)


def test_transposition_moves_sound_by_10_to_30_percent_and_keeps_floor():
    frames = torch.linspace(0, 1, 101).repeat(50, 1, 2, 1)
    frames[:, :, 0, 50] += 9
    level, floor = apply_random_transposition(frames)[:, 0].unbind(1)
    shifts = (level - floor).argmax(-1) - 50
    assert 10 <= shifts.abs().min() < shifts.abs().max() <= 30
    assert shifts.min() < 0 < shifts.max()
    assert torch.equal(floor, frames[:, 0, 1])


def test_band_limit_attenuates_only_outer_bands():
    level = apply_random_band_limit(torch.zeros(200, 1, 2, 101))[:, 0, 0]
    assert not level[:, 25:76].any()
    is_high_pass, is_low_pass = level[:, 0] < 0, level[:, -1] < 0
    assert (is_high_pass ^ is_low_pass).all()
    assert 0 < is_high_pass.sum() < is_low_pass.sum()
