"""The training set's MFCCs, its universal mixture, and its segment features on disk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from sklearn.utils import gen_batches

from earmark.core.recording import AudioStream
from earmark.features.gmm import Mixture
from earmark.features.mfcc import Cepstra
from earmark.features.segments import Segments
from earmark.inference.scorers.segment import Standardizer
from earmark.training.feature_cache import CachedFeatures, FeatureArrays, FeatureCache
from earmark.utils.files import make_temp_path
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray, IntArray

MIXTURE_SAMPLE_FRAMES = 100_000  # over 700 for each of 128 components
MIN_FEATURE_STD = 1e-4
SEGMENT_BATCH_SIZE = 512
FLOAT32_BYTES = 4


@dataclass(frozen=True)
class MfccExtractor:
    """A `FeatureExtractor` for the MFCCs of about the first `max_duration_s` of a recording."""

    cepstra: Cepstra
    max_duration_s: float = math.inf

    @property
    def cache_key(self) -> Mapping[str, object]:
        return {
            "extractor": "mfcc",
            "low_hz": self.cepstra.low_hz,
            "high_hz": self.cepstra.high_hz,
            "frames_per_s": self.cepstra.frames_per_s,
            "window_s": self.cepstra.window_s,
            "bands": self.cepstra.band_count,
            "coefficients": self.cepstra.coefficient_count,
            "max_duration_s": self.max_duration_s,
        }

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        stream.limit_duration(self.max_duration_s)
        frame_count = 0
        for block in self.cepstra.iter_mfccs(stream, mapper):
            bulk_file.write(block.tobytes())
            frame_count += len(block)
        return {"shape": np.array([frame_count, self.cepstra.coefficient_count])}


def get_frame_count(features: CachedFeatures) -> int:
    """Return the number of frames that `MfccExtractor` stored in `features`."""
    return int(features.arrays["shape"][0])


def read_mfccs(features: CachedFeatures) -> FloatArray:
    shape = features.arrays["shape"]
    return np.fromfile(features.path, np.float32, shape.prod()).reshape(shape)


def fit_universal_mixture(
    features: Sequence[CachedFeatures],
    component_count: int,
    rng: np.random.Generator,
    mapper: Mapper,
) -> Mixture:
    """Fit a Gaussian mixture to a uniform sample of about `MIXTURE_SAMPLE_FRAMES` frames."""
    sample_fraction = MIXTURE_SAMPLE_FRAMES / sum(map(get_frame_count, features))
    frames = np.concatenate(
        [mfccs[rng.random(len(mfccs)) < sample_fraction] for mfccs in map(read_mfccs, features)]
    )
    return Mixture.fit(frames, component_count, int(rng.integers(2**32)), mapper)


@dataclass(frozen=True, eq=False)
class SegmentTable:
    """The standardized features of all segments. The rows of one recording form a bag."""

    rows: FloatArray  # (segments, features); memory-mapped, so worker processes share it
    bag_starts: IntArray  # each recording's first row
    standardizer: Standardizer  # already applied to `rows`

    @property
    def feature_count(self) -> int:
        return int(self.rows.shape[1])

    @property
    def bags(self) -> list[FloatArray]:
        return np.split(np.asarray(self.rows), self.bag_starts[1:])

    @property
    def bag_sizes(self) -> IntArray:
        return np.diff(self.bag_starts, append=len(self.rows))


@contextmanager
def open_segment_table(
    features: Sequence[CachedFeatures],
    segments: Segments,
    mixture: Mixture,
    cache: FeatureCache,
    mapper: Mapper,
) -> Iterator[SegmentTable]:
    """Yield the table for the MFCCs in `features`, in a temporary file in the cache's directory."""
    bag_stops = np.cumsum([len(segments.get_starts(get_frame_count(entry))) for entry in features])
    shape = int(bag_stops[-1]), segments.get_feature_count(*mixture.means.shape)
    mfcc_bytes = sum(entry.path.stat().st_size for entry in features)
    cache.check_free_space(FLOAT32_BYTES * math.prod(shape) + mfcc_bytes)
    path = make_temp_path(cache.directory / "table")
    try:
        rows = np.memmap(path, np.float32, "w+", shape=shape)
        bags = np.split(np.asarray(rows), bag_stops[:-1])

        def fill_bag(index: int) -> None:
            start = 0
            for block in segments.iter_features(read_mfccs(features[index]), mixture):
                bags[index][start : start + len(block)] = block
                start += len(block)

        list(mapper(fill_bag, range(len(bags))))
        batches = [rows[batch] for batch in gen_batches(len(rows), SEGMENT_BATCH_SIZE)]
        standardizer = _fit_feature_standardizer(batches)
        for batch in batches:
            # A segment of digital silence is NaN, and is imputed with the mean.
            batch[:] = np.nan_to_num(standardizer.transform(batch), copy=False)
        yield SegmentTable(rows, np.concatenate([[0], bag_stops[:-1]]), standardizer)
    finally:
        with suppress(OSError):  # Windows cannot delete a file that is still mapped
            path.unlink()


def _fit_feature_standardizer(batches: Sequence[FloatArray]) -> Standardizer:
    """Return each column's mean and standard deviation over the rows that are not NaN."""
    feature_count = batches[0].shape[1]
    row_count, sums, square_sums = 0, np.zeros(feature_count), np.zeros(feature_count)
    for batch in batches:
        valid_rows = np.asarray(batch[~np.isnan(batch[:, 0])], float)
        row_count += len(valid_rows)
        sums += valid_rows.sum(axis=0)
        square_sums += np.square(valid_rows).sum(axis=0)
    means = sums / max(row_count, 1)
    variances = square_sums / max(row_count, 1) - means**2
    stds = np.sqrt(variances.clip(min=MIN_FEATURE_STD**2))
    return Standardizer(means.astype(np.float32), stds.astype(np.float32))
