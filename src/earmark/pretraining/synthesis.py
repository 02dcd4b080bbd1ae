"""Renders procedural sounds directly as mel power, which is far faster than via a waveform."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from earmark.pretraining.front_ends import FrontEndModel
from earmark.pretraining.sound_classes import (
    CONTOUR_ORDER,
    MOTIF_SIZE,
    TIMBRE_ORDER,
    SoundParameters,
)

OVERSAMPLING = 2  # samples per frame
MAX_SYLLABLE_COUNT = 64
MIN_LEVEL = -30.0  # keeps powers away from subnormal numbers, which are slow


class _Syllables(NamedTuple):
    """The syllables of each layer. All have the shape (sounds, layers, syllables, ...)."""

    onsets: Tensor
    durations: Tensor
    pitches: Tensor  # as intervals from the layer's pitch
    levels: Tensor
    contours: Tensor  # the amplitudes of `CONTOUR_ORDER` cosines


class _Tracks(NamedTuple):
    """The state of each layer over time. All have the shape (sounds, layers, samples)."""

    log_frequency: Tensor  # of the fundamental
    sweep: Tensor  # the absolute change of `log_frequency` per sample
    level: Tensor
    progress: Tensor  # within the current syllable, from 0 to 1


def render_sounds(
    sounds: SoundParameters, is_stationary: Tensor, front_end: FrontEndModel, frame_count: int
) -> Tensor:
    """Return the expected power of each sound at a random onset: (sounds, frames, bands)."""
    syllables = _place_syllables(sounds, _build_syllables(sounds), is_stationary, frame_count)
    tracks = _trace_syllables(sounds, syllables, front_end, frame_count)
    power = _render_spectra(sounds, tracks, front_end).sum(1)
    return torch.unflatten(power, 1, (frame_count, OVERSAMPLING)).mean(2)


def _build_syllables(sounds: SoundParameters) -> _Syllables:
    """Repeat each layer's motif from a random syllable. The first onset is 0."""
    indices = torch.arange(MAX_SYLLABLE_COUNT, device=sounds["pitch"].device)
    first_indices = (MOTIF_SIZE * torch.rand_like(sounds["pitch"])).long()
    motif_indices = (first_indices + indices) % sounds["motif_size"].long().clamp(min=1)
    count = sounds["syllable_count"].round()
    position = (indices / count).clamp(max=1) - 0.5
    variation = sounds["motif_variation"] * (sounds["motif_size"] >= 2)

    def vary_by_motif(name: str, irregularity_scale: float) -> Tensor:
        noise = irregularity_scale * sounds["irregularity"] * torch.randn_like(position)
        return variation * sounds[name].gather(2, motif_indices) + noise

    durations = sounds["duration"] * vary_by_motif("motif_durations", 0.4).exp()
    gap_changes = sounds["tempo_drift"] ** 3 * position
    gap_changes += 1.5 * sounds["irregularity"] * torch.randn_like(position)
    periods = durations + sounds["duration"] * sounds["gap"] * gap_changes.exp()
    levels = vary_by_motif("motif_levels", 2.5) + sounds["level_drift"] * position

    motif_contours = torch.unflatten(sounds["motif_contours"], 2, (MOTIF_SIZE, CONTOUR_ORDER))
    contours = motif_contours.take_along_dim(motif_indices[..., None], 2)
    contours = sounds["contour"][:, :, None].lerp(contours, variation[..., None].sqrt())
    contours = contours + 0.5 * sounds["irregularity"][..., None] * torch.randn_like(contours)
    orders = indices[1 : CONTOUR_ORDER + 1]
    amplitudes = sounds["contour_depth"] * orders ** -sounds["contour_smoothness"]
    return _Syllables(
        onsets=periods.cumsum(2) - periods,
        durations=durations * (indices < count),
        pitches=vary_by_motif("motif_pitches", 0.12) + 0.4 * sounds["pitch_drift"] ** 5 * position,
        levels=levels,
        contours=contours * amplitudes[:, :, None],
    )


def _place_syllables(
    sounds: SoundParameters, syllables: _Syllables, is_stationary: Tensor, frame_count: int
) -> _Syllables:
    """Delay and attenuate the second layer, and shift each sound so that it overlaps the window."""
    lengths = ((syllables.onsets + syllables.durations) * (syllables.durations > 0)).amax(2)
    first_length = lengths[:, :1, None]
    is_second = torch.arange(2, device=lengths.device)[:, None]
    delays = is_second * sounds["layer_delay"].clamp(min=0) * first_length
    delays *= ~is_stationary[:, None, None]
    # A random point of the first layer moves to a random point of the window's middle.
    anchors = first_length * torch.rand_like(first_length)
    starts = frame_count * (0.15 + 0.7 * torch.rand_like(anchors)) - anchors
    stationary_starts = -torch.rand_like(anchors) * (first_length - frame_count).clamp(0, 300)
    starts = stationary_starts.where(is_stationary[:, None, None], starts)
    return syllables._replace(
        onsets=syllables.onsets + delays + starts,
        levels=syllables.levels + is_second * sounds["layer_level"],
    )


def _trace_syllables(
    sounds: SoundParameters, syllables: _Syllables, front_end: FrontEndModel, frame_count: int
) -> _Tracks:
    device = syllables.onsets.device
    times = torch.arange(frame_count * OVERSAMPLING, device=device) / OVERSAMPLING
    times = times.expand(*syllables.onsets.shape[:2], -1).contiguous()
    indices = (torch.searchsorted(syllables.onsets, times) - 1).clamp(min=0)
    elapsed = times - syllables.onsets.gather(2, indices)
    durations = syllables.durations.gather(2, indices)
    is_sounding = (elapsed > 0) & (elapsed < durations)
    progress = (elapsed / durations.clamp(min=0.1)).clamp(0, 1)

    orders = torch.arange(1, CONTOUR_ORDER + 1, device=device)
    cosines = torch.cos(math.pi * progress[..., None] * orders)
    intervals = (syllables.contours.take_along_dim(indices[..., None], 2) * cosines).sum(-1)
    intervals += sounds["vibrato_depth"] * torch.sin(math.tau * elapsed / sounds["vibrato_period"])
    sweep = intervals.diff(prepend=intervals[..., :1]).abs()
    sweep *= indices.diff(prepend=indices[..., :1]) == 0
    pitches = front_end.convert_to_log_frequency(sounds["pitch"])

    ramps = (progress / sounds["attack"]).minimum((1 - progress) / sounds["release"])
    level = 2 * ramps.clamp(0.02, 1).log() - sounds["decay"] * progress
    level -= sounds["tremolo_depth"] * torch.sin(math.pi * elapsed / sounds["tremolo_period"]) ** 2
    level += syllables.levels.gather(2, indices)
    return _Tracks(
        log_frequency=pitches + syllables.pitches.gather(2, indices) + intervals,
        sweep=sweep,
        level=level.where(is_sounding, MIN_LEVEL),
        progress=progress,
    )


def _render_spectra(sounds: SoundParameters, tracks: _Tracks, front_end: FrontEndModel) -> Tensor:
    """Return the power of the partials and the noise: (sounds, layers, samples, bands)."""

    def get_scalar(name: str) -> Tensor:
        return sounds[name][..., None]

    centers = front_end.centers
    intervals = centers.log() - tracks.log_frequency[..., None]
    # Only the partial that is nearest to a band contributes to it.
    exponent = get_scalar("partial_exponent")
    numbers = (intervals / exponent).exp().round().clamp(min=1)
    partial_intervals = exponent * numbers.log()
    frequencies = (tracks.log_frequency[..., None] + partial_intervals).exp()
    relative_widths = get_scalar("line_width") + 0.5 * tracks.sweep[..., None]
    widths = torch.hypot(front_end.resolutions, frequencies * relative_widths)
    peak_interval = get_scalar("strongest_harmonic").clamp(min=1).log()
    partials = (
        -0.5 * ((centers - frequencies) / widths) ** 2 + (front_end.resolutions / widths).log()
    )
    partials -= get_scalar("harmonic_rolloff") * (partial_intervals - peak_interval).abs()
    irregularities = torch.sin(partial_intervals * 9 + get_scalar("partial_phase"))
    partials += get_scalar("partial_irregularity") * irregularities

    offsets = intervals - peak_interval
    lower_slopes, upper_slopes = sounds["noise_slopes"][..., None].chunk(2, 2)
    slopes = torch.where(offsets < 0, lower_slopes, upper_slopes)
    noise = -slopes * (offsets.abs() - get_scalar("noise_width")).clamp(min=0)
    noise_level = get_scalar("noise_level")
    noise += noise_level

    positions = torch.linspace(0, 1, len(centers), device=centers.device)
    orders = torch.arange(1, TIMBRE_ORDER + 1, device=centers.device)[:, None]
    timbre = sounds["timbre"] @ (torch.cos(2 * math.pi * orders * positions) / orders.sqrt())
    gains = (sounds["timbre_depth"] * timbre)[:, :, None] - noise_level.clamp(min=0)
    damping = (sounds["damping"] * sounds["decay"].clamp(min=0) * tracks.progress)[..., None]
    gains = gains + tracks.level[..., None] - damping * positions
    return (
        (torch.logaddexp(partials.clamp(min=MIN_LEVEL), noise) + gains).clamp(min=MIN_LEVEL).exp()
    )
