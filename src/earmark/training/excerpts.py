"""Reads and caches the excerpts of the training audio from which a model's profile is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from earmark.core.recording import AudioStream, Recording
from earmark.features.mel import FrontEnd
from earmark.inference.audio_profile import (
    PROFILED_EXCERPT_COUNT,
    ExcerptSummary,
    summarize_excerpts,
)
from earmark.training.config import ExecutorConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.feature_cache import FeatureArrays, FeatureCache
from earmark.utils.arrays import select_evenly
from earmark.utils.threads import Mapper


@dataclass(frozen=True, eq=False)
class TrainingExcerpts:
    tagged: Sequence[ExcerptSummary] = ()
    background: Sequence[ExcerptSummary] = ()


@dataclass(frozen=True)
class _ExcerptExtractor:
    """The `FeatureExtractor` for the result of `summarize_excerpts`."""

    front_end: FrontEnd
    max_count: int

    @property
    def cache_key(self) -> Mapping[str, object]:
        front_end = self.front_end
        return {
            "extractor": "excerpts",
            "band_hz": [front_end.low_hz, front_end.high_hz],
            "frames_per_s": front_end.frames_per_s,
            "window_s": front_end.window_s,
            "max_count": self.max_count,
        }

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        summaries = summarize_excerpts(stream, self.front_end, self.max_count)
        return {
            "noise_db": np.array([summary.noise_db for summary in summaries]),
            "peak_snr_db": np.array([summary.peak_snr_db for summary in summaries]),
        }


def extract_training_excerpts(
    dataset: TrainingDataset, front_end: FrontEnd, cache: FeatureCache, executor: ExecutorConfig
) -> TrainingExcerpts:
    """Summarize evenly spaced recordings of `dataset`, for a model with `front_end`."""

    def extract_excerpts(recordings: Sequence[Recording]) -> list[ExcerptSummary]:
        sample = select_evenly(recordings, PROFILED_EXCERPT_COUNT)
        extractor = _ExcerptExtractor(front_end, PROFILED_EXCERPT_COUNT // max(len(sample), 1))
        cached = cache.extract_features(sample, extractor, executor, "Sampling", log_problems=False)
        return [
            ExcerptSummary(noise_db, float(peak_snr_db))
            for arrays in (entry.arrays for entry in cached.values())
            for noise_db, peak_snr_db in zip(arrays["noise_db"], arrays["peak_snr_db"], strict=True)
        ]

    return TrainingExcerpts(
        extract_excerpts(list(dataset.bags)), extract_excerpts(dataset.background)
    )
