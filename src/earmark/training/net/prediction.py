"""Predictions for whole recordings from a network that is still in PyTorch."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import nn

from earmark.inference.postprocessing import smooth_logits
from earmark.inference.scorers.onnx import (
    NETWORK_LEFT_CONTEXT_FRAMES,
    NETWORK_RIGHT_CONTEXT_FRAMES,
    pad_to_even_length,
)
from earmark.training.net.config import ComputeConfig
from earmark.training.net.dataset import CONFIRMED, REJECTED, Predictions, Supervision
from earmark.training.net.features import RecordingFeatures
from earmark.utils.arrays import find_true_runs, sigmoid
from earmark.utils.types import FloatArray

SCORE_FLOOR = 0.02  # added before scores are rescaled, because variation below it is noise
COMPETING_LABEL_PENALTY = 2.0  # logit -= penalty * (max logit over labels - logit)


@torch.no_grad()
def iter_network_outputs(
    network: nn.Module, features: RecordingFeatures, compute: ComputeConfig
) -> Iterator[FloatArray]:
    """Yield `network(level, floor)` in evaluation mode: (frames, outputs) for each chunk."""
    network.eval()
    for chunk in features.chunks:
        left_context = min(chunk.start, NETWORK_LEFT_CONTEXT_FRAMES)
        padded_stop = min(chunk.stop + NETWORK_RIGHT_CONTEXT_FRAMES, features.frame_count)
        frames = pad_to_even_length(features.read_frames(chunk.start - left_context, padded_stop))
        level, floor = torch.from_numpy(frames).to(compute.device).float()[None].unbind(2)
        with compute.create_autocast():
            outputs = network(level, floor)
        yield outputs[0, left_context : left_context + chunk.stop - chunk.start].cpu().numpy()


def compute_predictions(
    logit_blocks: Iterable[FloatArray], supervision: Supervision, smoothing_frames: int
) -> Predictions:
    """Reduce one recording's consecutive blocks of logits, each of shape (frames, labels)."""
    tag_scores, negative_scores, block_peak_logits, block_peak_frames = [], [], [], []
    start = 0
    for logits in logit_blocks:
        frames = slice(start, start + len(logits))
        smoothed = smooth_logits(logits, smoothing_frames)
        smoothed -= COMPETING_LABEL_PENALTY * (smoothed.max(axis=1, keepdims=True) - smoothed)
        block_peak_logits.append(smoothed.max(axis=0))
        block_peak_frames.append(smoothed.argmax(axis=0) + start)
        tag_scores.append(_compute_tag_scores(logits, supervision))
        negative_scores.append(_compute_max_negative_score(logits, supervision, frames))
        start = frames.stop
    peak_blocks = np.argmax(block_peak_logits, axis=0)
    return Predictions(
        tag_scores=_concatenate_tag_scores(tag_scores, supervision),
        max_negative_score=np.concatenate(negative_scores),
        peak_logits=np.max(block_peak_logits, axis=0),
        peak_frames=np.array(block_peak_frames)[peak_blocks, np.arange(len(peak_blocks))],
    )


def _compute_tag_scores(logits: FloatArray, supervision: Supervision) -> FloatArray:
    """Return (tags, frames): the sigmoid times the softmax over tags and suspected labels.

    One sound rarely has two labels, so a tag's score is reduced where another tag scores higher.
    """
    competing_logits = logits[:, [*supervision.tags, *supervision.suspected_labels]].T
    odds = np.exp(competing_logits - competing_logits.max(axis=0, initial=-np.inf))
    scores: FloatArray = sigmoid(competing_logits) * odds / odds.sum(axis=0)
    return scores[: len(supervision.tags)]


def _compute_max_negative_score(
    logits: FloatArray, supervision: Supervision, frames: slice
) -> FloatArray:
    is_negative = np.ones(logits.shape, bool)
    is_negative[:, supervision.ignored_labels] = False
    for label, answers in supervision.answers.items():
        is_negative[:, label] |= answers[frames] == REJECTED
    # For a tag, a rejection is often about a faint part of a true event.
    is_negative[:, supervision.tags] = False
    return sigmoid(np.where(is_negative, logits, -np.inf).max(axis=1))


def _concatenate_tag_scores(blocks: list[FloatArray], supervision: Supervision) -> FloatArray:
    """Join blocks of shape (tags, frames), and apply the strong labels and answers."""
    scores = np.concatenate(blocks, axis=1)
    for tag_index, mask in supervision.strong_label_masks.items():
        scores[tag_index] = np.maximum(mask, 0 if supervision.is_complete else scores[tag_index])
    for tag_index, answers in supervision.answers_by_tag_index.items():
        scores[tag_index, answers == REJECTED] = 0
        # A confirmed event is rescaled to a peak of 1. Its scores may give better boundaries.
        for start, stop in find_true_runs(answers == CONFIRMED):
            event_scores = scores[tag_index, start:stop] + SCORE_FLOOR
            scores[tag_index, start:stop] = event_scores / event_scores.max()
    return scores
