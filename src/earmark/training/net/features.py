"""The log-mel features of training recordings. Frames stay on disk, and summaries in memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from earmark.core.recording import AudioStream
from earmark.features import noise_floor
from earmark.features.mel import FrontEnd
from earmark.features.salience import NoiseProfile, smooth_log_power
from earmark.training.feature_cache import CachedFeatures, FeatureArrays
from earmark.utils.blocks import iter_overlapping_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray, IntArray

CHUNK_FRAMES = 4096  # noise is assumed to be stationary for this long
MIN_NOISE_ESTIMATE_FRAMES = 512  # a shorter last chunk reuses the previous chunk's estimate
SALIENCE_THRESHOLD = 1.7  # standard deviations of the noise above its median
BYTES_PER_BAND = 4  # one frame's level and floor, as float16
PREFIX_FRAMES = 256
MAX_READ_GAP_FRAMES = 256  # frames that are further apart are read separately


@dataclass(frozen=True)
class Chunk:
    """Frames `start` to `stop` of a recording, with their noise profile."""

    start: int
    stop: int
    noise: NoiseProfile


class Salience(NamedTuple):
    """Both arrays have the shape (frames, bands), and are 0 up to `SALIENCE_THRESHOLD`."""

    excess_z_score: FloatArray  # standard deviations above the threshold
    excess_power: FloatArray  # power above the median of the noise


@dataclass(frozen=True, eq=False)
class RecordingFeatures:
    """The features of one recording.

    Attributes:
        path: The cache file, which begins with the frames.
        front_end: The spectrogram's parameters.
        chunks: Consecutive ranges that cover all frames.
        activity: Shape (frames,): the total salience, scaled from 0 to 1.
        novelty: Shape (frames,): the excess over the usual level, even in a busy background.
    """

    path: Path
    front_end: FrontEnd
    chunks: tuple[Chunk, ...]
    activity: FloatArray
    novelty: FloatArray

    @property
    def frame_count(self) -> int:
        return len(self.activity)

    @property
    def duration_s(self) -> float:
        return self.frame_count / self.front_end.frames_per_s

    def get_frame_slice(self, onset_s: float, offset_s: float) -> slice:
        """Return the frames of an interval: at least one, and all inside the recording."""
        frames_per_s = self.front_end.frames_per_s
        start = min(round(onset_s * frames_per_s), self.frame_count - 1)
        stop = max(round(offset_s * frames_per_s), start + 1)
        return slice(start, min(stop, self.frame_count))

    def read_frames(self, start: int, stop: int) -> FloatArray:
        """Return float16 of shape (frames, 2, bands): the log power and the log noise floor."""
        frame_bytes = BYTES_PER_BAND * self.front_end.band_count
        with open(self.path, "rb") as file:
            file.seek(start * frame_bytes)
            data = bytearray(file.read((stop - start) * frame_bytes))
        return np.frombuffer(data, np.float16).reshape(stop - start, 2, -1)

    def gather_frames(self, frame_indices: IntArray) -> FloatArray:
        """Like `read_frames`, for indices in any order. Each run of nearby frames is one read."""
        group_starts = np.flatnonzero(np.abs(np.diff(frame_indices)) > MAX_READ_GAP_FRAMES) + 1
        groups = []
        for indices in np.split(frame_indices, group_starts):
            start, stop = int(indices.min()), int(indices.max()) + 1
            groups.append(self.read_frames(start, stop)[indices - start])
        return np.concatenate(groups)

    def summarize_content(self) -> FloatArray:
        """Return a vector that depends on every frame, and so is equal only for duplicates."""
        noise_levels = [chunk.noise.median for chunk in self.chunks]
        return np.concatenate([self.activity, self.novelty, *noise_levels])

    def read_first_levels(self) -> FloatArray:
        """Return the first frames' log power, which is equal for a duplicate that was truncated."""
        return self.read_frames(0, min(PREFIX_FRAMES, self.frame_count))[:, 0]

    def compute_salience(self, chunk: Chunk) -> Salience:
        power = np.exp(self.read_frames(chunk.start, chunk.stop)[:, 0].astype(np.float32))
        excess_z_score = _compute_excess_z_score(smooth_log_power(power), chunk.noise)
        excess_power = np.maximum(power - np.exp(chunk.noise.median), 0) * (excess_z_score > 0)
        return Salience(excess_z_score, excess_power)


@dataclass(frozen=True)
class LogMelExtractor:
    """The `FeatureExtractor` for about the first `max_duration_s` of a recording."""

    front_end: FrontEnd
    max_duration_s: float = math.inf

    @property
    def cache_key(self) -> Mapping[str, object]:
        return {
            "extractor": "log-mel",
            "low_hz": self.front_end.low_hz,
            "high_hz": self.front_end.high_hz,
            "frames_per_s": self.front_end.frames_per_s,
            "window_s": self.front_end.window_s,
            "band_count": self.front_end.band_count,
            "max_duration_s": self.max_duration_s,
        }

    def __call__(self, stream: AudioStream, mapper: Mapper, bulk_file: BinaryIO) -> FeatureArrays:
        stream.limit_duration(self.max_duration_s)
        blocks = iter_overlapping_blocks(
            self.front_end.iter_spectrogram(stream, mapper),
            CHUNK_FRAMES,
            noise_floor.LEFT_CONTEXT_FRAMES,
            noise_floor.RIGHT_CONTEXT_FRAMES,
        )
        noises: list[NoiseProfile] = []
        activity_blocks, novelty_blocks = [], []
        for block in blocks:
            frames = np.stack(noise_floor.compute_log_levels(block.padded), axis=1)
            frames = block.trim_context(frames)
            bulk_file.write(frames.astype(np.float16).tobytes())
            smoothed = smooth_log_power(np.exp(frames[:, 0]))
            is_too_short = noises and len(frames) < MIN_NOISE_ESTIMATE_FRAMES
            noise = noises[-1] if is_too_short else NoiseProfile.from_log_power(smoothed)
            noises.append(noise)
            activity_blocks.append(np.log1p(_compute_excess_z_score(smoothed, noise).sum(axis=1)))
            novelty_blocks.append(noise.compute_novelty(smoothed))
        activity = np.concatenate(activity_blocks)
        activity = (activity / (np.quantile(activity, 0.97) + 1e-3)).clip(max=1)
        return {
            "activity": activity.astype(np.float32),
            "novelty": np.concatenate(novelty_blocks),
            "noise_median": np.array([noise.median for noise in noises]),
            "noise_lower_deviation": np.array([noise.lower_deviation for noise in noises]),
            "noise_upper_deviation": np.array([noise.upper_deviation for noise in noises]),
        }


def load_recording_features(cached: CachedFeatures, front_end: FrontEnd) -> RecordingFeatures:
    """Return the features that a `LogMelExtractor` with `front_end` has cached."""
    arrays = cached.arrays
    frame_count = len(arrays["activity"])
    noises = map(
        NoiseProfile,
        arrays["noise_median"],
        arrays["noise_lower_deviation"],
        arrays["noise_upper_deviation"],
        strict=True,
    )
    chunks = tuple(
        Chunk(start, min(start + CHUNK_FRAMES, frame_count), noise)
        for start, noise in zip(range(0, frame_count, CHUNK_FRAMES), noises, strict=True)
    )
    return RecordingFeatures(cached.path, front_end, chunks, arrays["activity"], arrays["novelty"])


def _compute_excess_z_score(smoothed: FloatArray, noise: NoiseProfile) -> FloatArray:
    excess: FloatArray = np.maximum(noise.compute_z_scores(smoothed) - SALIENCE_THRESHOLD, 0)
    return excess
