"""The scorer of the method "net", which runs a trained network in ONNX Runtime."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import onnxruntime

from earmark.core.recording import AudioStream
from earmark.features import noise_floor
from earmark.features.backends import create_onnx_session
from earmark.features.masking import find_masked_frames
from earmark.features.mel import FrontEnd, sum_channels
from earmark.features.residue import find_frames_without_signal
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.utils.blocks import Block, iter_overlapping_blocks
from earmark.utils.threads import Mapper
from earmark.utils.types import FloatArray

# The receptive field and the block size must be even, because the network halves the frame rate.
NETWORK_LEFT_CONTEXT_FRAMES, NETWORK_RIGHT_CONTEXT_FRAMES = 236, 92
NETWORK_BLOCK_FRAMES = 8192


@dataclass(frozen=True)
class OnnxScorer:
    front_end: FrontEnd
    onnx_bytes: bytes

    def __reduce__(self) -> tuple[type, tuple[FrontEnd, bytes]]:
        return OnnxScorer, (self.front_end, self.onnx_bytes)  # a session cannot be pickled

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        return create_onnx_session(self.onnx_bytes)

    @property
    def output_count(self) -> int:
        return int(self.session.get_outputs()[0].shape[-1])

    def iter_logits(
        self, stream: AudioStream, mapper: Mapper, logit_count: int | None = None
    ) -> Iterator[FloatArray]:
        blocks = iter_overlapping_blocks(
            self.front_end.iter_channel_spectrograms(stream, mapper),
            stream.get_block_size(NETWORK_BLOCK_FRAMES, self.front_end.frames_per_s),
            NETWORK_LEFT_CONTEXT_FRAMES + noise_floor.LEFT_CONTEXT_FRAMES,
            NETWORK_RIGHT_CONTEXT_FRAMES + noise_floor.RIGHT_CONTEXT_FRAMES,
        )
        return mapper(partial(self._score_block, logit_count), blocks)

    def run_network(self, level: FloatArray, floor: FloatArray) -> FloatArray:
        """Return logits, (frames, outputs), for the log level and noise floor, (frames, bands)."""
        inputs = {
            "level": pad_to_even_length(level)[None],
            "floor": pad_to_even_length(floor)[None],
        }
        logits: FloatArray = self.session.run(None, inputs)[0][0, : len(level)]
        return logits

    def _score_block(self, logit_count: int | None, block: Block) -> FloatArray:
        """Score the sum of the channels, and separately each channel that noise masks in it."""
        outputs = self._score_spectrogram(block, sum_channels(block.padded))
        if block.padded.shape[1] == 1:
            return outputs
        masks = find_masked_frames(block.padded, block.start - block.left_context)
        for index, is_masked in enumerate(block.trim_context(masks).T):
            if is_masked.any():
                channel = self._score_spectrogram(block, block.padded[:, index])
                outputs[is_masked] = _merge_outputs(outputs, channel, logit_count)[is_masked]
        return outputs

    def _score_spectrogram(self, block: Block, power: FloatArray) -> FloatArray:
        """Return the outputs for `block`, given its `power` with context, (frames, bands)."""
        frame_count = block.stop - block.start
        lacks_signal = block.trim_context(find_frames_without_signal(power))
        if lacks_signal.all():
            return np.full((frame_count, self.output_count), SILENCE_LOGIT, np.float32)
        left_context = min(block.left_context, NETWORK_LEFT_CONTEXT_FRAMES)
        # The outer context is needed only for the noise floor.
        input_frames = slice(
            block.left_context - left_context,
            block.left_context + frame_count + NETWORK_RIGHT_CONTEXT_FRAMES,
        )
        levels = noise_floor.compute_log_levels(power)
        logits = self.run_network(levels.level[input_frames], levels.floor[input_frames])
        logits = logits[left_context : left_context + frame_count]
        logits[lacks_signal] = SILENCE_LOGIT
        return logits


def _merge_outputs(first: FloatArray, second: FloatArray, logit_count: int | None) -> FloatArray:
    """Return the maximum logits, followed by the other outputs of the row with the highest one."""
    first_logits, second_logits = first[:, :logit_count], second[:, :logit_count]
    is_first_higher = first_logits.max(axis=1) >= second_logits.max(axis=1)
    merged = np.where(is_first_higher[:, None], first, second)
    merged[:, :logit_count] = np.maximum(first_logits, second_logits)
    return merged


def pad_to_even_length(frames: FloatArray) -> FloatArray:
    """Repeat the last row of `frames` if the row count is odd."""
    return np.concatenate([frames, frames[-1:]]) if len(frames) % 2 else frames
