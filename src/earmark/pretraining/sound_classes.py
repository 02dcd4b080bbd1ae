"""Procedural sound classes: random points in the parameter space of `synthesis.py`.

Durations are in frames, and pitches are fractions of the bands, so a class suits any front end.
Levels are natural logarithms of power, and intervals are natural logarithms of frequency ratios.
Random values come from PyTorch's global generator.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

LAYER_COUNT = 2  # a sound is the sum of this many trains of syllables
MOTIF_SIZE = 6  # the maximum number of different syllables in a layer
CONTOUR_ORDER = 6  # the number of cosines in a syllable's pitch contour
TIMBRE_ORDER = 12  # the number of cosines in a spectral envelope
NEIGHBOR_COUNT = 4  # consecutive classes that derive from one ancestor
MUTATION_RATE_RANGE = (0.5, 1.0)  # the share of parameters in which a class differs from it
INSTANCE_JITTER = 0.04  # the mean standard deviation within a class, as a fraction of each range


class Parameter(NamedTuple):
    """A range, which is sampled log-uniformly if `low` is positive, and otherwise uniformly."""

    low: float
    high: float
    jitter_scale: float = 1.0  # multiplies `INSTANCE_JITTER`
    size: int = 1


PARAMETERS = {
    "pitch": Parameter(0, 0.95, jitter_scale=0.3),
    "duration": Parameter(3, 70, jitter_scale=0.7),  # of a syllable
    "gap": Parameter(0.15, 4),  # between syllables, relative to `duration`
    "syllable_count": Parameter(0.6, 12, jitter_scale=2.5),
    "motif_size": Parameter(0.4, MOTIF_SIZE + 0.9, jitter_scale=0.3),
    "motif_variation": Parameter(0.05, 1),
    "motif_pitches": Parameter(-0.45, 0.45, size=MOTIF_SIZE),
    "motif_durations": Parameter(-1.1, 1.1, size=MOTIF_SIZE),
    "motif_levels": Parameter(-2.5, 2.5, size=MOTIF_SIZE),
    "motif_contours": Parameter(-1, 1, size=MOTIF_SIZE * CONTOUR_ORDER),
    "contour": Parameter(-1, 1, size=CONTOUR_ORDER),
    "contour_depth": Parameter(0.02, 0.5),
    "contour_smoothness": Parameter(0.5, 2.5),  # cosine k has the amplitude k ** -smoothness
    "vibrato_depth": Parameter(0.0003, 0.15),
    "vibrato_period": Parameter(1.5, 20, jitter_scale=0.6),
    "tremolo_depth": Parameter(0.03, 6),
    "tremolo_period": Parameter(1.5, 16, jitter_scale=0.6),
    "attack": Parameter(0.03, 0.9),  # as a fraction of a syllable
    "release": Parameter(0.05, 0.7),
    "decay": Parameter(-1.5, 4),  # over a syllable
    "damping": Parameter(0, 1),  # the additional decay of the highest band, relative to `decay`
    "harmonic_rolloff": Parameter(3, 16),  # per unit of log frequency
    "strongest_harmonic": Parameter(0.05, 2, jitter_scale=0.5),
    "partial_exponent": Parameter(1, 1),  # partial k is at k ** exponent times the fundamental
    "partial_irregularity": Parameter(0, 2),
    "partial_phase": Parameter(0, 6.3, jitter_scale=0.5),
    "line_width": Parameter(0.002, 0.05),  # relative to the frequency
    "noise_level": Parameter(-16, -2),  # relative to the partials
    "noise_width": Parameter(0.01, 0.4),
    "noise_slopes": Parameter(6, 40, size=2),  # below and above the passband
    "timbre": Parameter(-1, 1, jitter_scale=1.5, size=TIMBRE_ORDER),
    "timbre_depth": Parameter(0.2, 1.5),
    "pitch_drift": Parameter(-1, 1),  # over a train
    "level_drift": Parameter(-2, 2, jitter_scale=2),
    "tempo_drift": Parameter(-1, 1),
    "irregularity": Parameter(0.01, 0.5),  # the random variation between syllables
    "layer_level": Parameter(-14, 2),  # of the second layer
    "layer_delay": Parameter(-0.8, 1.4),  # if positive, as a fraction of the first layer
}

TEMPORAL_PARAMETERS = {
    "duration",
    "gap",
    "attack",
    "vibrato_period",
    "tremolo_depth",
    "tremolo_period",
}

_PERCUSSIVE = {"attack": (0.01, 0.15), "decay": (3, 12), "vibrato_depth": (0.0003, 0.003)}
_BROADBAND = {"noise_width": (0.1, 1.6), "noise_slopes": (1.5, 15), "timbre_depth": (0.5, 2.5)}

# Each family of sounds overrides some of the ranges.
FAMILIES: Mapping[str, Mapping[str, tuple[float, float]]] = {
    "whistle": {"pitch": (0.1, 0.9), "duration": (5, 100), "syllable_count": (0.6, 6)},
    "song": {
        "pitch": (0.25, 0.85),
        "duration": (2.5, 22),
        "gap": (0.1, 1.5),
        "syllable_count": (4, 30),
        "motif_size": (2, MOTIF_SIZE + 0.9),
        "motif_variation": (0.3, 1),
        "contour_depth": (0.06, 0.5),
    },
    "trill": {
        "pitch": (0.15, 0.95),
        "duration": (1.2, 12),
        "gap": (0.2, 2.5),
        "syllable_count": (4, 50),
        "contour_depth": (0.05, 0.7),
    },
    "harmonic call": {
        "pitch": (0, 0.5),
        "duration": (4, 110),
        "syllable_count": (0.6, 7),
        "harmonic_rolloff": (0.8, 6),
        "strongest_harmonic": (0.5, 8),
        "timbre_depth": (0.5, 2.5),
        "noise_level": (-10, 0.5),
        "noise_width": (0.1, 1.2),
        "noise_slopes": (3, 15),
    },
    "pulse": {
        "pitch": (0.15, 1),
        "duration": (0.8, 7),
        "gap": (0.7, 25),
        "syllable_count": (0.6, 25),
        "contour_depth": (0.03, 0.8),
        "harmonic_rolloff": (1.5, 14),
        "noise_level": (-7, 6),
        "noise_width": (0.03, 0.9),
    },
    "impact": {
        **_PERCUSSIVE,
        **_BROADBAND,
        "pitch": (0, 0.75),
        "duration": (2, 50),
        "contour_depth": (0.001, 0.03),
        "partial_exponent": (0.8, 1.7),
        "harmonic_rolloff": (0.5, 5),
        "noise_level": (-5, 7),
        "irregularity": (0.05, 1),
    },
    "noise burst": {
        **_BROADBAND,
        "duration": (3, 80),
        "noise_level": (1, 10),
        "noise_width": (0.03, 1.5),
        "noise_slopes": (1.5, 30),
        "irregularity": (0.05, 1),
    },
    "texture": {
        "pitch": (0, 1),
        "duration": (1.5, 300),
        "gap": (0.02, 1.5),
        "syllable_count": (64, 64),
        "contour_depth": (0.003, 0.15),
        "decay": (-1, 3),
        "harmonic_rolloff": (1, 10),
        "noise_level": (-4, 10),
        "noise_width": (0.02, 1.2),
        "noise_slopes": (2, 35),
        "irregularity": (0.01, 1),
    },
}

FAMILY_WEIGHTS: Mapping[str, float] = {"whistle": 1.5, "song": 2, "trill": 1.5}  # others have 1

_SIZES = [parameter.size for parameter in PARAMETERS.values()]

type SoundParameters = Mapping[str, Tensor]  # each of shape (sounds, layers, size)


@dataclass(frozen=True)
class SoundClasses:
    """Classes, as positions within the ranges of their families."""

    families: Tensor  # (classes, layers): indices into `FAMILIES`
    quantiles: Tensor  # (classes, layers, values), from 0 to 1

    @property
    def is_stationary(self) -> Tensor:
        """Shape (classes,): whether the sound has neither a start nor an end."""
        return self.families[:, 0] == list(FAMILIES).index("texture")

    def select_rows(self, indices: Tensor) -> SoundClasses:
        return SoundClasses(self.families[indices], self.quantiles[indices])

    def sample_instances(self) -> SoundParameters:
        """Return the parameters of one new instance of each class."""
        device = self.quantiles.device
        bounds, is_logarithmic, jitter_scales = _build_tables(device)
        jitter = 2 * INSTANCE_JITTER * torch.rand(len(self.quantiles), 1, 1, device=device)
        quantiles = self.quantiles + jitter * jitter_scales * torch.randn_like(self.quantiles)
        low, high = bounds[self.families].unbind(-1)
        values = low.lerp(high, quantiles.clamp(0, 1))
        values = torch.where(is_logarithmic[self.families], values.exp(), values)
        return dict(zip(PARAMETERS, values.split(_SIZES, -1), strict=True))


def sample_classes(class_count: int, device: torch.device) -> SoundClasses:
    """Return new classes. `class_count` must be a multiple of `NEIGHBOR_COUNT`.

    Neighbors share a random part of their parameters, so they are hard to tell apart. Every
    second one mirrors its predecessor, so that the spectrum alone cannot identify a class.
    """
    ancestor_count, shape = class_count // NEIGHBOR_COUNT, (LAYER_COUNT, sum(_SIZES))
    weights = torch.tensor([FAMILY_WEIGHTS.get(name, 1.0) for name in FAMILIES], device=device)
    families = weights.expand(ancestor_count, -1).multinomial(LAYER_COUNT, replacement=True)
    is_uniform = torch.rand(ancestor_count, 1, device=device) < 0.5
    families = families[:, :1].where(is_uniform, families)
    ancestors = torch.rand(ancestor_count, 1, *shape, device=device)
    mutations = torch.rand(ancestor_count, NEIGHBOR_COUNT, *shape, device=device)
    mutation_rates = torch.empty_like(mutations[..., :1, :1]).uniform_(*MUTATION_RATE_RANGE)
    is_mutated = torch.rand_like(mutations) < mutation_rates
    changes = is_mutated.float()
    changes[..., 0] *= 0.2  # neighbors have a similar pitch, which would otherwise identify them
    quantiles = ancestors.lerp(mutations, changes).flatten(0, 1)
    quantiles[1::2] = _mirror_classes(quantiles[::2])
    return SoundClasses(families.repeat_interleave(NEIGHBOR_COUNT, 0), quantiles)


def _mirror_classes(quantiles: Tensor) -> Tensor:
    """Return classes with the same mean spectra, but reversed contours and partly new rhythms."""
    mirrored = quantiles.clone()
    for name, values in zip(PARAMETERS, mirrored.split(_SIZES, -1), strict=True):
        if name in ("contour", "motif_contours"):
            values[..., ::2] = 1 - values[..., ::2]  # the cosines of odd order
        elif name in TEMPORAL_PARAMETERS:
            values.lerp_(torch.rand_like(values), torch.rand_like(values).round())
    return mirrored


@cache
def _build_tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the bounds (families, values, 2), whether they are logarithms, and the jitter."""
    sizes = torch.tensor(_SIZES)
    bounds = torch.tensor(
        [
            [overrides.get(name, parameter[:2]) for name, parameter in PARAMETERS.items()]
            for overrides in FAMILIES.values()
        ]
    ).repeat_interleave(sizes, 1)
    is_logarithmic = bounds[..., 0] > 0
    bounds = torch.where(is_logarithmic[..., None], bounds.log(), bounds)
    jitter_scales = torch.tensor([parameter.jitter_scale for parameter in PARAMETERS.values()])
    return (
        bounds.to(device),
        is_logarithmic.to(device),
        jitter_scales.repeat_interleave(sizes).to(device),
    )
