"""Data augmentation on log-mel windows.

`frames` has the shape (windows, frames, 2, bands): log power and log noise floor, in nats. Mixing
adds power, and adds the floors likewise. Random values come from PyTorch's global generator.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from earmark.features import noise_floor
from earmark.training.net.sampler import Batch

MAX_PITCH_SHIFT = 0.03  # as a fraction of the bands
EQ_STD = 0.7  # the scale of the random equalization curve, in nats
TRANSPOSITION_RANGE = (0.1, 0.3)  # pitch shifts that change a sound's class, as fractions of bands
MIXUP_FRACTION = 0.25  # of a batch's windows
NOISY_WINDOW_COUNT = 12  # per batch
BAND_LIMITING_STRIDE = 4  # one window in this many
MAX_STOPBAND_FRACTION = 0.25  # of the bands
HIGH_PASS_PROBABILITY = 0.125  # otherwise the filter is low-pass
MIXED_PEAK_SNR_RANGE = (2.5, 6.5)  # in nats (11 to 28 dB): an event's peak above a background


def augment_batch(
    batch: Batch, noise: Tensor, background: Tensor | None, *, use_band_limiting: bool
) -> Batch:
    """Return `batch` with all of the label network's augmentations.

    Args:
        batch: Every window gets a random equalization and pitch shift, and some are mixed.
        noise: Event-free windows, added to the windows just before the `background` range.
        background: Windows of the user's unannotated audio, mixed into the last windows of `batch`.
        use_band_limiting: Whether to filter some of the windows.
    """
    batch = mix_windows(replace(batch, frames=apply_random_eq_and_pitch_shift(batch.frames)))
    frames = batch.frames  # a new tensor, so the input is not modified
    background_start = len(frames) - (0 if background is None else len(background))
    noisy_windows = slice(background_start - len(noise), background_start)
    frames[noisy_windows] = add_noise(frames[noisy_windows], noise)
    if background is not None:
        event_mask = batch.frame_targets[background_start:].amax(1)
        frames[background_start:] = mix_with_background(
            frames[background_start:], event_mask, background
        )
    if use_band_limiting:
        frames[::BAND_LIMITING_STRIDE] = apply_random_band_limit(frames[::BAND_LIMITING_STRIDE])
    return batch


def apply_random_eq_and_pitch_shift(
    frames: Tensor, max_pitch_shift: float = MAX_PITCH_SHIFT, eq_std: float = EQ_STD
) -> Tensor:
    """Return `frames` at unit noise power, with a smooth random equalization and a pitch shift."""
    window_count, band_count = len(frames), frames.shape[-1]
    bands = torch.arange(band_count, device=frames.device)
    orders = torch.arange(1, 6, device=frames.device)[:, None]
    cosine_basis = torch.cos(orders * bands * math.pi / (band_count - 1)) / orders
    coefficients = torch.randn(window_count, 1, 1, len(cosine_basis), device=frames.device)
    eq_curves = coefficients @ cosine_basis * eq_std
    shifts = _sample_uniform(frames, -max_pitch_shift, max_pitch_shift)[:, 0] * band_count
    equalized = frames + eq_curves - _compute_noise_level(frames)
    return (equalized.flatten(1, 2) @ _build_interpolation_matrices(bands + shifts)).view_as(frames)


def apply_random_transposition(frames: Tensor) -> Tensor:
    """Shift the pitch so far that the sounds become other classes. The floor is unchanged."""
    last_band = frames.shape[-1] - 1
    magnitudes = _sample_uniform(frames, *TRANSPOSITION_RANGE)
    shifts = magnitudes * _sample_uniform(frames, -1, 1).sign() * last_band
    # Bands beyond either end are reflected.
    source_bands = (torch.arange(last_band + 1, device=frames.device) + shifts[:, 0]).abs()
    source_bands = last_band - (last_band - source_bands).abs()
    level, floor = frames.unbind(2)
    shifted = (level - floor) @ _build_interpolation_matrices(source_bands)
    return torch.stack([shifted + floor, floor], 2)


def mix_windows(batch: Batch) -> Batch:
    """Mix a second window and its labels into each window of the first `MIXUP_FRACTION`."""
    mixed_count = int(len(batch.frames) * MIXUP_FRACTION)
    first, second = slice(mixed_count), slice(mixed_count, 2 * mixed_count)

    def replace_first_rows(values: Tensor, mixed: Tensor) -> Tensor:
        return torch.cat([mixed, values[mixed_count:]])

    def mix_targets(targets: Tensor) -> Tensor:
        return replace_first_rows(targets, torch.maximum(targets[first], targets[second]))

    def mix_weights(weights: Tensor, mixed_targets: Tensor) -> Tensor:
        """Give a positive the weight 1, and a negative the minimum of both windows' weights."""
        negative_weights = torch.minimum(weights[first], weights[second])
        return replace_first_rows(weights, torch.maximum(mixed_targets[first], negative_weights))

    added_frames = batch.frames[second] + _sample_uniform(batch.frames[second], -1.7, 1.7)
    frame_targets = mix_targets(batch.frame_targets)
    window_targets = mix_targets(batch.window_targets)
    return Batch(
        frames=replace_first_rows(batch.frames, torch.logaddexp(batch.frames[first], added_frames)),
        activity=mix_targets(batch.activity),
        frame_targets=frame_targets,
        frame_weights=mix_weights(batch.frame_weights, frame_targets),
        window_targets=window_targets,
        window_weights=mix_weights(batch.window_weights, window_targets),
    )


def apply_random_band_limit(frames: Tensor) -> Tensor:
    """Attenuate the highest or lowest bands, like a codec, a lower sample rate or a high-pass.

    A network that was never trained on such a spectral edge detects it as an event.
    """
    positions = torch.linspace(0, 1, frames.shape[-1], device=frames.device)
    is_high_pass = _sample_uniform(frames, 0, 1) < HIGH_PASS_PROBABILITY
    edge_distances = torch.where(is_high_pass, positions, 1 - positions)
    stopband_widths = _sample_uniform(frames, 0, 1) ** 2 * MAX_STOPBAND_FRACTION
    slopes = _sample_uniform(frames, 100, 500)
    max_attenuations = _sample_uniform(frames, 3, 25)
    attenuations = ((stopband_widths - edge_distances) * slopes).clamp(min=0)
    frames = frames - attenuations.minimum(max_attenuations)
    # The stopband gets the same lower bounds as in `noise_floor.compute_log_levels`.
    min_floor = _compute_noise_level(frames)[:, :, 0] + math.log(noise_floor.MIN_FLOOR_RATIO)
    floor = frames[:, :, 1].maximum(min_floor)
    level = frames[:, :, 0].maximum(floor + math.log(noise_floor.MIN_LEVEL_RATIO))
    return torch.stack([level, floor], 2)


def add_noise(frames: Tensor, noise: Tensor) -> Tensor:
    """Add `noise`, strongly equalized and pitch-shifted, at about the noise level of `frames`."""
    noise = apply_random_eq_and_pitch_shift(noise, 6 * MAX_PITCH_SHIFT, 2 * EQ_STD)
    level_matched_noise = noise - _compute_noise_level(noise) + _compute_noise_level(frames)
    return torch.logaddexp(frames, level_matched_noise + _sample_uniform(frames, -2, 1))


def mix_with_background(frames: Tensor, event_mask: Tensor, background: Tensor) -> Tensor:
    """Add `background` at a gain that puts each window's events in `MIXED_PEAK_SNR_RANGE`.

    `event_mask` has the shape (windows, frames), and is positive during events.
    """
    background = apply_random_eq_and_pitch_shift(background, eq_std=EQ_STD / 2)
    smoothed_level = functional.avg_pool2d(frames[:, :, 0], 3, 1, 1, count_include_pad=False)
    snr = smoothed_level - background[:, :, 1].mean(1, keepdim=True)
    is_event = (event_mask[..., None] > 0) & (smoothed_level > frames[:, :, 1] + 1.5)
    peak_snr = snr.where(is_event, -math.inf).amax((1, 2)).view(-1, 1, 1, 1)
    target_gain = peak_snr - _sample_uniform(frames, *MIXED_PEAK_SNR_RANGE)
    min_gain = _compute_noise_level(frames) - _sample_uniform(frames, -1, 2)
    return torch.logaddexp(frames, background + torch.maximum(target_gain, min_gain))


def _sample_uniform(frames: Tensor, low: float, high: float) -> Tensor:
    """Return one random value per window, of shape (windows, 1, 1, 1)."""
    return torch.empty(len(frames), 1, 1, 1, device=frames.device).uniform_(low, high)


def _compute_noise_level(frames: Tensor) -> Tensor:
    """Return the log of each window's floor summed over the bands, of shape (windows, 1, 1, 1)."""
    return frames[:, :, 1:].mean(1, keepdim=True).logsumexp(3, keepdim=True)


def _build_interpolation_matrices(source_bands: Tensor) -> Tensor:
    """Return (windows, bands, bands) matrices that resample at fractional (windows, 1, bands)."""
    band_count = source_bands.shape[-1]
    bands = torch.arange(band_count, device=source_bands.device)
    return (1 - (source_bands.clamp(0, band_count - 1) - bands[:, None]).abs()).clamp(min=0)
