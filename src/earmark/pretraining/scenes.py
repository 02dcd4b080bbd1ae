"""Mixes rendered sounds into training windows: distance, reverberation, background and recorder.

Powers have the shape (windows or sounds, frames, bands).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from earmark.features import noise_floor
from earmark.pretraining.front_ends import FrontEndModel
from earmark.pretraining.sound_classes import SoundClasses
from earmark.pretraining.synthesis import render_sounds
from earmark.training.net.augmentation import apply_random_band_limit

WINDOW_FRAMES = 128
SOUNDS_PER_WINDOW = 2
PEAK_SNR_RANGE = (2.0, 8.5)  # in nats: 9 to 37 dB
CLUTTER_SNR_RANGE = (-6.0, 3.0)
AUDIBLE_RANGE = 4.5  # frames that are this many nats below their sound's peak are inaudible


class Scenes(NamedTuple):
    """Training windows. Sound i is in window i // `SOUNDS_PER_WINDOW`."""

    frames: Tensor  # (windows, frames, 2, bands): level and floor
    sound_weights: Tensor  # (sounds, frames): from 0 to 1, how audible and prominent each sound is
    activity: Tensor  # (windows, frames): from 0 to 1, how audible any transient sound is
    signal_ratios: Tensor  # (windows, frames, bands): the transient sounds' share of the power


def render_scenes(classes: SoundClasses, front_end: FrontEndModel) -> Scenes:
    """Return windows with one new instance of each of `classes`."""
    is_stationary = classes.is_stationary[:, None, None]
    dry = render_sounds(classes.sample_instances(), classes.is_stationary, front_end, WINDOW_FRAMES)
    window_count = len(dry) // SOUNDS_PER_WINDOW
    background = _sample_background(dry[:window_count])
    sound_background = background.repeat_interleave(SOUNDS_PER_WINDOW, 0)

    direct = _apply_distance(dry, front_end)
    peak_snr = functional.avg_pool2d(direct / sound_background, 3, 2).amax((1, 2), keepdim=True)
    direct = direct * (_sample_uniform(dry, *PEAK_SNR_RANGE).exp() / peak_snr.clamp(min=1e-6))
    reverberation = _compute_reverberation(direct)
    audibility = _compute_audibility(direct + reverberation / 2, sound_background)

    # Distant sounds of no class in this batch: the others, reversed in time and transposed.
    clutter = (direct + reverberation).flip(0, 1)[::SOUNDS_PER_WINDOW].roll(7, 2)
    clutter = clutter / functional.avg_pool2d(clutter / background, 3, 2).amax((1, 2), keepdim=True)
    clutter = clutter * _sample_uniform(clutter, *CLUTTER_SNR_RANGE).exp()
    is_transient_clutter = ~is_stationary.flip(0)[::SOUNDS_PER_WINDOW]

    # A tone has a steady power, whereas noise and reverberation fluctuate.
    coherence = _sample_uniform(dry, -0.3, 1.5).clamp(0, 1)
    coherent = _sum_by_window(direct * coherence)
    diffuse = _sum_by_window(direct * (1 - coherence) + reverberation) + clutter + background
    fluctuating = diffuse * front_end.sample_noise(window_count, WINDOW_FRAMES)
    correlations = torch.rand_like(coherent).sub(0.5) / front_end.resolutions.sqrt()
    power = coherent + fluctuating + 1.6 * (coherent * fluctuating).sqrt() * correlations

    transient = _sum_by_window(direct * ~is_stationary) + clutter * is_transient_clutter
    activity = torch.maximum(
        _group_by_window(audibility * ~is_stationary[:, 0]).amax(1),
        _compute_audibility(clutter * is_transient_clutter, background),
    )
    prominence = (direct / sound_background).log1p().sum(2) + 1e-3
    shares = prominence / _sum_by_window(prominence).repeat_interleave(SOUNDS_PER_WINDOW, 0)
    stationary = background + _sum_by_window((direct + reverberation) * is_stationary)
    return Scenes(
        frames=_record_frames(power, stationary, front_end),
        sound_weights=audibility * shares,
        activity=activity,
        signal_ratios=transient / (coherent + diffuse),
    )


def _sample_background(like: Tensor) -> Tensor:
    """Return the expected power of colored noise, with gusts and narrow bands such as insects'."""
    positions = torch.linspace(0, 1, like.shape[2], device=like.device)
    level = _sample_uniform(like, -7, 1) * (positions - 0.5) + 0.7 * _sample_smooth_field(
        like, 1, 7
    )
    level = level + _sample_uniform(like, -2, 6).clamp(min=0) * (-12 * positions).exp()
    for _ in range(2):
        distances = (positions - _sample_uniform(like, 0, 1)) / _sample_uniform(like, -5, -2).exp()
        level = level + _sample_uniform(like, -5, 4).clamp(min=0) * (-(distances**2)).exp()
    gusts = _sample_uniform(like, 0, 1) ** 3 * _sample_smooth_field(like, 8, 4)
    return (level + gusts).exp()


def _apply_distance(power: Tensor, front_end: FrontEndModel) -> Tensor:
    """Apply air absorption, multipath filtering, turbulence and the analysis window's blur."""
    positions = torch.linspace(0, 1, power.shape[2], device=power.device)
    level = -_sample_uniform(power, -1, 4) * positions**2
    level = level + _sample_uniform(power, 0, 1) * _sample_smooth_field(power, 1, 24)
    level = level + _sample_uniform(power, 0, 0.7) * _sample_smooth_field(power, 24, 6)
    offsets = _get_frame_offsets(power) / front_end.window_frames
    window = torch.cos(math.pi * (0.85 * offsets).clamp(-0.5, 0.5)) ** 4
    return window / window.sum(1, keepdim=True) @ (power * level.exp())


def _compute_reverberation(direct: Tensor) -> Tensor:
    """Return the power of an exponentially decaying tail, from negligible to dominant."""
    offsets = _get_frame_offsets(direct)
    decay_frames = _sample_uniform(direct, math.log(0.6), math.log(14)).exp()
    responses = (-offsets.abs() / decay_frames).clamp(min=-20).exp() * (offsets > 0) / decay_frames
    return _sample_uniform(direct, -4.5, 1).exp() * responses @ direct


def _compute_audibility(power: Tensor, background: Tensor) -> Tensor:
    """Return (sounds, frames), near 1 where a sound exceeds the noise and is near its own peak."""
    snr = functional.avg_pool1d(power / background, 4, 2).amax(2).clamp(min=1e-6).log()
    thresholds = (snr.amax(1, keepdim=True) - AUDIBLE_RANGE).clamp(min=0.3)
    return (3 * (snr - thresholds)).sigmoid()


def _record_frames(power: Tensor, stationary: Tensor, front_end: FrontEndModel) -> Tensor:
    """Return the log level and floor of `power`, after a recorder's filters and a codec.

    As in `noise_floor`, the floor is the minimum of the smoothed power. Half of the windows follow
    earlier audio that had only the `stationary` power.
    """

    def smooth_frames(values: Tensor) -> Tensor:
        size = noise_floor.SMOOTHING_FRAMES
        return functional.avg_pool2d(values, (size, 1), (size // 4, 1)).repeat_interleave(4, 1)

    minima = smooth_frames(power).cummin(1).values
    indices = torch.arange(WINDOW_FRAMES, device=power.device) + noise_floor.LOOKAHEAD_FRAMES
    floor = minima[:, indices.clamp(max=minima.shape[1] - 1)]
    earlier = smooth_frames(stationary * front_end.sample_noise(len(power), WINDOW_FRAMES))
    has_earlier_audio = _sample_uniform(power, 0, 1) < 0.6
    floor = floor.minimum(earlier.amin(1, keepdim=True)).where(has_earlier_audio, floor)

    # A lossy codec drops the cells that are weak for their frame, above some frequency.
    positions = torch.linspace(0, 1, power.shape[2], device=power.device)
    is_weak = power < floor * _sample_uniform(power, 1, 4)
    is_dropped = is_weak & (positions > _sample_uniform(power, 0.5, 3))
    power = power * (1 - 0.95 * (is_dropped & (_sample_smooth_field(power, 64, 24) > 0)))

    level = power.maximum(floor * noise_floor.MIN_LEVEL_RATIO)
    frames = torch.stack([level, floor], 2).log() + 0.5 * _sample_smooth_field(power, 1, 6)[:, None]
    is_band_limited = _sample_uniform(power, 0, 1)[..., None] < 0.3
    return apply_random_band_limit(frames).where(is_band_limited, frames)


def _sample_uniform(like: Tensor, low: float, high: float) -> Tensor:
    """Return one random value per row of `like`, of shape (rows, 1, 1)."""
    return like.new_empty(len(like), 1, 1).uniform_(low, high)


def _sample_smooth_field(like: Tensor, time_knot_count: int, band_knot_count: int) -> Tensor:
    """Return standard normal knots, interpolated. With one time knot, there is one frame."""
    knots = torch.randn(len(like), 1, time_knot_count, band_knot_count, device=like.device)
    size = (like.shape[1] if time_knot_count > 1 else 1, like.shape[2])
    field: Tensor = functional.interpolate(knots, size, mode="bilinear", align_corners=True)
    return field[:, 0]


def _get_frame_offsets(like: Tensor) -> Tensor:
    """Return (frames, frames): the row's frame minus the column's."""
    frames = torch.arange(like.shape[1], device=like.device)
    return frames[:, None] - frames


def _group_by_window(values: Tensor) -> Tensor:
    return torch.unflatten(values, 0, (-1, SOUNDS_PER_WINDOW))


def _sum_by_window(values: Tensor) -> Tensor:
    return _group_by_window(values).sum(1)
