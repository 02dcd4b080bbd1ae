"""The scorer of a model from `earmark pretrained`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from earmark.core.recording import AudioStream
from earmark.features.mel import FrontEnd
from earmark.features.residue import find_frames_without_signal
from earmark.features.salience import smooth_log_power
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.inference.scorers.pretrained.localization import localize_scores
from earmark.inference.scorers.pretrained.windows import WindowClassifier, iter_frame_scores
from earmark.utils.blocks import Block, iter_overlapping_blocks, tee_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

STEP_FRAMES = 50  # these frames share a noise level and band weights
STEPS_PER_BLOCK = 16
MIN_LEFT_CONTEXT_FRAMES = 500
MAX_LOG_PROBABILITY = -1e-4  # keeps the logits finite


@dataclass(frozen=True)
class PretrainedScorer:
    front_end: FrontEnd
    classifier: WindowClassifier

    @property
    def output_count(self) -> int:
        return len(self.classifier.class_indices)

    def iter_logits(
        self, stream: AudioStream, mapper: Mapper, logit_count: int | None = None
    ) -> Iterator[FloatArray]:
        spectrogram_blocks, classifier_blocks = tee_blocks(stream.blocks)
        power = self.front_end.iter_spectrogram(replace(stream, blocks=spectrogram_blocks), mapper)
        windows = self.classifier.iter_scored_windows(
            replace(stream, blocks=classifier_blocks), mapper
        )
        rows = _join_columns(power, iter_frame_scores(windows, self.front_end.frames_per_s))
        block_frames = STEP_FRAMES * (1 if stream.live else STEPS_PER_BLOCK)
        blocks = iter_overlapping_blocks(
            rows, block_frames, self._left_context_frames, self._window_frames
        )
        return mapper(self._score_block, blocks)

    @property
    def _window_frames(self) -> int:
        return round(self.classifier.encoder.window_s * self.front_end.frames_per_s)

    @property
    def _left_context_frames(self) -> int:
        return max(MIN_LEFT_CONTEXT_FRAMES, self._window_frames)

    def _score_block(self, block: Block) -> FloatArray:
        """Return the logits of `block`, whose columns are the power and the two kinds of score."""
        stop = block.left_context + block.stop - block.start
        steps = []
        for start in range(block.left_context, stop, STEP_FRAMES):
            context_start = max(start - self._left_context_frames, 0)
            rows = block.padded[context_start : start + STEP_FRAMES + self._window_frames]
            offset = start - context_start
            steps.append(self._score_step(rows, slice(offset, offset + STEP_FRAMES)))
        scores = np.concatenate(steps).clip(SILENCE_LOGIT, MAX_LOG_PROBABILITY)
        logits: FloatArray = (scores - np.log(-np.expm1(scores))).astype(np.float32)
        return logits

    def _score_step(self, rows: FloatArray, frames: slice) -> FloatArray:
        """Return the log probabilities of `rows[frames]`. The other rows are their context."""
        band_count = self.front_end.band_count
        power, scores, background_scores = np.hsplit(
            rows, [band_count, band_count + self.output_count]
        )
        lacks_signal = find_frames_without_signal(power)[:, None]
        if lacks_signal[frames].all():
            return np.full_like(scores[frames], SILENCE_LOGIT)
        localized = localize_scores(smooth_log_power(power), scores, frames, self._window_frames)
        # A stationary sound, such as rain, is never salient.
        localized = np.maximum(localized, background_scores[frames])
        return np.where(lacks_signal[frames], SILENCE_LOGIT, localized)


def _join_columns(
    left_blocks: Iterable[FloatArray], right_blocks: Iterable[FloatArray]
) -> Iterator[FloatArray]:
    """Join two streams that have the same number of rows, in blocks of different sizes."""
    left_blocks = iter(left_blocks)
    pending: list[FloatArray] = []
    for right in filter(len, right_blocks):
        while sum(map(len, pending)) < len(right):
            pending.append(next(left_blocks))
        left = np.concatenate(pending) if len(pending) > 1 else pending[0]
        pending = [left[len(right) :]]
        yield np.hstack([left[: len(right)], right])
