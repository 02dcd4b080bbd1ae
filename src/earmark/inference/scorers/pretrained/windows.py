"""Runs a classifier on a stream's windows, with overlap only where it finds a label."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.windows import AudioWindow
from earmark.core.recording import AudioStream
from earmark.features.encoders import Encoder
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

HOPS_PER_WINDOW = 3
MIN_LABEL_PROBABILITY = 0.12  # in a window, for runs on its background and on overlapping windows
BACKGROUND_SEGMENT_COUNT = 32
BACKGROUND_QUANTILE = 0.1  # so that a sound is background only if it fills 90% of the window


@dataclass(frozen=True, eq=False)
class ScoredWindow:
    """A window with two log probabilities for each label.

    Attributes:
        window: The audio.
        scores: Shape (labels,), for the audio itself.
        background_scores: Shape (labels,), for its stationary background.
    """

    window: AudioWindow
    scores: FloatArray
    background_scores: FloatArray


@dataclass(frozen=True)
class WindowClassifier:
    """A pretrained classifier's outputs `class_indices`, with up to `logit_offset` added."""

    encoder: Encoder
    class_indices: tuple[int, ...]
    logit_offset: float

    def iter_scored_windows(self, stream: AudioStream, mapper: Mapper) -> Iterator[ScoredWindow]:
        """Yield windows that cover `stream`, in the order of their starts."""
        tiles = mapper(self._score_tile, self.encoder.iter_windows(stream, self.encoder.window_s))
        pairs = pairwise(chain([None], tiles, [None]))
        return chain.from_iterable(mapper(lambda pair: self._score_overlaps(*pair), pairs))

    def _score_tile(self, window: AudioWindow) -> ScoredWindow:
        """Score one of the non-overlapping windows, and its background."""
        logits = self._compute_logits(window)
        background_scores = np.full_like(logits, SILENCE_LOGIT)
        if _has_label(self._compute_scores(logits, background_scores)):
            background_scores = _log_sigmoid(self._compute_logits(synthesize_background(window)))
        return ScoredWindow(
            window, self._compute_scores(logits, background_scores), background_scores
        )

    def _score_overlaps(
        self, left: ScoredWindow | None, right: ScoredWindow | None
    ) -> list[ScoredWindow]:
        """Return the windows that straddle two consecutive tiles, followed by `right`.

        None stands for the start or the end of the stream, which the windows then extend beyond.
        """
        tiles = [tile for tile in (left, right) if tile]
        overlaps = []
        if any(_has_label(tile.scores) for tile in tiles):
            backgrounds = np.array([tile.background_scores for tile in tiles])
            hop_samples = self.encoder.window_s * tiles[0].window.rate_hz / HOPS_PER_WINDOW
            for window in _iter_overlapping_windows(
                left.window if left else None, right.window if right else None, hop_samples
            ):
                scores = self._compute_scores(self._compute_logits(window), backgrounds.max(axis=0))
                overlaps.append(ScoredWindow(window, scores, backgrounds.min(axis=0)))
        return [*overlaps, right] if right else overlaps

    def _compute_logits(self, window: AudioWindow) -> FloatArray:
        if not window.samples.any():
            return np.full(len(self.class_indices), SILENCE_LOGIT, np.float32)
        logits = self.encoder.run_window(window, self.class_indices).logits
        return logits.clip(SILENCE_LOGIT, -SILENCE_LOGIT)

    def _compute_scores(self, logits: FloatArray, background_scores: FloatArray) -> FloatArray:
        """Return log probabilities. Only the excess over the background earns the offset."""
        excess = _log_sigmoid(logits) - background_scores
        return _log_sigmoid(logits + excess.clip(0, self.logit_offset))


def synthesize_background(window: AudioWindow) -> AudioWindow:
    """Return stationary noise with the spectrum of what persists throughout `window`."""
    samples = window.resample_loudest_channel(window.rate_hz)
    segment_samples = max(len(samples) // BACKGROUND_SEGMENT_COUNT, 1)
    segments = sliding_window_view(samples, segment_samples)[::segment_samples]
    magnitudes = np.abs(np.fft.rfft(segments * np.hanning(segment_samples)))
    spectrum = np.interp(
        np.fft.rfftfreq(len(samples)),
        np.fft.rfftfreq(segment_samples),
        np.quantile(magnitudes, BACKGROUND_QUANTILE, axis=0),
    )
    phases = np.random.default_rng(0).random(len(spectrum))
    noise = np.fft.irfft(spectrum * np.exp(2j * np.pi * phases), len(samples))
    # This restores the level of a tone. That of noise is about 10 dB lower than in `window`.
    gain = math.sqrt(8 / 3 * len(samples) / segment_samples)
    return AudioWindow((gain * noise).astype(np.float32), window.rate_hz, window.start_sample)


def iter_frame_scores(windows: Iterable[ScoredWindow], frames_per_s: int) -> Iterator[FloatArray]:
    """Yield blocks of shape (frames, 2 * labels): the mean over the windows that cover each frame.

    The columns are the `scores`, followed by the `background_scores`, limited to `scores`.
    """
    first_frame = 0
    sums = None  # from `first_frame` on; the last column counts the windows
    for scored in windows:
        window = scored.window
        # These are the frames that start in the window.
        start_frame, stop_frame = (
            -(-max(sample, 0) * frames_per_s // window.rate_hz)
            for sample in (window.start_sample, window.start_sample + len(window.samples))
        )
        background_scores = np.minimum(scored.scores, scored.background_scores)
        row = np.concatenate([scored.scores, background_scores, [1]], dtype=np.float32)
        if sums is None:
            sums = np.zeros((0, len(row)), np.float32)
        finished, sums = np.split(sums, [start_frame - first_frame])
        yield finished[:, :-1] / finished[:, -1:]
        first_frame, frame_count = start_frame, stop_frame - start_frame
        sums = np.pad(sums, ((0, max(frame_count - len(sums), 0)), (0, 0)))
        sums[:frame_count] += row
    if sums is not None:
        yield sums[:, :-1] / sums[:, -1:]


def _iter_overlapping_windows(
    left: AudioWindow | None, right: AudioWindow | None, hop_samples: float
) -> Iterator[AudioWindow]:
    """Yield a window at each hop between two tiles. A tile that is None counts as silence."""
    offsets = [round(index * hop_samples) for index in range(1, HOPS_PER_WINDOW)]
    if left and right:
        distance = right.start_sample - left.start_sample  # the last tile overlaps the previous one
        samples = np.concatenate([left.samples[:distance], right.samples])
        for offset in (offset for offset in offsets if offset < distance):
            window_samples = samples[offset : offset + len(left.samples)]
            yield AudioWindow(window_samples, left.rate_hz, left.start_sample + offset)
    elif right:
        for size in (size for size in offsets if 0 < size < len(right.samples)):
            padding = round(HOPS_PER_WINDOW * hop_samples) - size
            samples = np.pad(right.samples[:size], ((padding, 0), (0, 0)))
            yield AudioWindow(samples, right.rate_hz, -padding)
    elif left:  # the encoder pads the end
        for size in (size for size in offsets[::-1] if 0 < size < len(left.samples)):
            start_sample = left.start_sample + len(left.samples) - size
            yield AudioWindow(left.samples[-size:], left.rate_hz, start_sample)


def _has_label(scores: FloatArray) -> bool:
    return bool(scores.max() > math.log(MIN_LABEL_PROBABILITY))


def _log_sigmoid(logits: FloatArray) -> FloatArray:
    scores: FloatArray = -np.logaddexp(0, -logits)
    return scores
