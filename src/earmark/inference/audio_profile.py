"""A small statistical profile of a model's training audio, to tell when other audio is unlike it.

An excerpt is reduced to a coarse noise spectrum and a peak signal-to-noise ratio. Like the
detectors, neither depends on the recording's gain.
"""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.core.recording import AudioStream, Recording
from earmark.features.mel import FrontEnd
from earmark.features.noise_floor import SILENCE_POWER
from earmark.utils.arrays import select_evenly
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.errors import AudioError
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

BAND_COUNT = 16
EXCERPT_FRAMES = 250  # 10 s for a model whose frame step is 20 ms
MIN_EXCERPT_FRAMES = 10
NOISE_QUANTILE, PEAK_QUANTILE = 0.2, 0.98  # of a band's levels
DYNAMIC_RANGE_DB = 60  # of a noise spectrum

PROFILED_EXCERPT_COUNT = 96  # for each source of training audio
CHECKED_EXCERPT_COUNT = 16
MIN_CHECKED_EXCERPT_COUNT = 4
OUTLIER_FRACTION = 0.1  # of the training excerpts may exceed each limit of the profile
SNR_MARGIN_DB = 3
MIN_NOISE_DISTANCE_DB = 5  # smaller differences occur between the recordings of one site


class ExcerptSummary(NamedTuple):
    noise_db: FloatArray  # for each of the `BAND_COUNT` bands that is below the Nyquist frequency
    peak_snr_db: float  # in the band where it is highest


@dataclass(frozen=True)
class AudioProfile:
    """The range of the training audio. No audio and no file name can be recovered from it.

    Attributes:
        noise_spectra_db: `BAND_COUNT` levels for each excerpt, relative to the highest; sorted.
        max_noise_distance_db: A spectrum that is further from all of those is unfamiliar.
        min_peak_snr_db: An excerpt with a lower peak signal-to-noise ratio is unfamiliar.
    """

    noise_spectra_db: tuple[tuple[int, ...], ...]
    max_noise_distance_db: int
    min_peak_snr_db: int

    def __post_init__(self) -> None:
        if {len(spectrum) for spectrum in self.noise_spectra_db} != {BAND_COUNT}:
            raise ValueError(f"noise_spectra_db requires rows of {BAND_COUNT} levels")

    def describe_difference(self, excerpts: Sequence[ExcerptSummary]) -> str:
        """Return how most of `excerpts` differ from the training audio, or "" if they do not."""
        if len(excerpts) < MIN_CHECKED_EXCERPT_COUNT:
            return ""
        differences = []
        peak_snr_db = np.median([excerpt.peak_snr_db for excerpt in excerpts])
        if peak_snr_db < self.min_peak_snr_db:
            differences.append(
                f"its sounds are fainter (typically {peak_snr_db:.0f} dB above the noise, against "
                f"{self.min_peak_snr_db} dB or more)"
            )
        spectra_db = np.array(self.noise_spectra_db)
        distances_db = [_compute_distances(e.noise_db, spectra_db).min() for e in excerpts]
        if np.median(distances_db) > self.max_noise_distance_db:
            differences.append("its background noise has another spectrum")
        return ", and ".join(differences)


def build_audio_profile(*sources: Sequence[ExcerptSummary]) -> AudioProfile | None:
    """Return a profile that covers each of `sources`, or None if they have no excerpt."""
    spectra_db = np.array(
        [
            np.pad(noise_db - noise_db.max(), (0, BAND_COUNT - len(noise_db)), "edge")
            for noise_db, _ in chain(*sources)
        ]
    )
    if not len(spectra_db):
        return None
    # The smallest distance is that of a spectrum to itself.
    neighbor_distances_db = [
        np.sort(_compute_distances(spectrum_db, spectra_db))[:2].max() for spectrum_db in spectra_db
    ]
    distance_db = np.quantile(neighbor_distances_db, 1 - OUTLIER_FRACTION)
    peak_snr_db = min(
        np.quantile([excerpt.peak_snr_db for excerpt in source], OUTLIER_FRACTION)
        for source in sources
        if source
    )
    return AudioProfile(
        noise_spectra_db=tuple(sorted(set(map(tuple, spectra_db.round().astype(int).tolist())))),
        max_noise_distance_db=max(math.ceil(distance_db), MIN_NOISE_DISTANCE_DB),
        min_peak_snr_db=round(peak_snr_db) - SNR_MARGIN_DB,
    )


def merge_audio_profiles(first: AudioProfile, second: AudioProfile) -> AudioProfile:
    """Return a profile that covers the audio of both."""
    return AudioProfile(
        noise_spectra_db=tuple(sorted({*first.noise_spectra_db, *second.noise_spectra_db})),
        max_noise_distance_db=max(first.max_noise_distance_db, second.max_noise_distance_db),
        min_peak_snr_db=min(first.min_peak_snr_db, second.min_peak_snr_db),
    )


def sample_excerpts(
    recordings: Sequence[Recording], front_end: FrontEnd, count: int, mapper: Mapper
) -> list[ExcerptSummary]:
    """Summarize about `count` excerpts from the start of evenly spaced `recordings`.

    `front_end` is the model's. Unreadable recordings and digital silence are skipped.
    """
    sample = select_evenly(recordings, count)

    def summarize_recording(recording: Recording) -> list[ExcerptSummary]:
        if isinstance(recording.source, str) and not os.path.isfile(recording.source):
            return []  # a pipe can be read only once
        with suppress(AudioError), open_stream(recording) as stream:
            return summarize_excerpts(stream, front_end, count // len(sample))
        return []

    return list(chain.from_iterable(mapper(summarize_recording, sample)))


def summarize_excerpts(
    stream: AudioStream, front_end: FrontEnd, max_count: int
) -> list[ExcerptSummary]:
    """Summarize up to `max_count` excerpts from the start of `stream`."""
    frames_per_s = math.ceil(front_end.frames_per_s / 2)
    coarse = FrontEnd(
        front_end.low_hz, front_end.high_hz, frames_per_s, front_end.window_s, BAND_COUNT
    )
    stream.limit_duration(max_count * EXCERPT_FRAMES / frames_per_s)
    is_audible = coarse.edges_hz[2:] <= stream.rate_hz / 2 + 1
    blocks = iter_overlapping_blocks(coarse.iter_spectrogram(stream, map), EXCERPT_FRAMES, 0, 0)
    summaries = []
    for block in islice(blocks, max_count):
        power = block.padded[:, is_audible]
        power = power[power.sum(axis=1) > SILENCE_POWER]
        if len(power) >= MIN_EXCERPT_FRAMES:
            levels_db = 10 * np.log10(power + SILENCE_POWER)
            noise_db, peak_db = np.quantile(levels_db, [NOISE_QUANTILE, PEAK_QUANTILE], axis=0)
            noise_db = noise_db.clip(min=noise_db.max() - DYNAMIC_RANGE_DB)
            summaries.append(ExcerptSummary(noise_db, float((peak_db - noise_db).max())))
    return summaries


def _compute_distances(noise_db: FloatArray, spectra_db: FloatArray) -> FloatArray:
    """Return the RMS difference to each row of `spectra_db`, after matching their gains."""
    distances_db: FloatArray = (spectra_db[:, : len(noise_db)] - noise_db).std(axis=1)
    return distances_db
