"""Synthetic features, examples and networks for the tests of the `net` method."""

import numpy as np
import torch
from torch import nn

from earmark.core.annotations import Bag
from earmark.core.hierarchy import Hierarchy
from earmark.core.recording import Recording
from earmark.datasets.taxonomy import build_taxonomy
from earmark.features.mel import FrontEnd
from earmark.features.salience import NoiseProfile
from earmark.training.dataset import TrainingDataset
from earmark.training.net.config import ComputeConfig, TimeScales, TrainerConfig
from earmark.training.net.dataset import (
    ExampleSet,
    Predictions,
    PseudoLabels,
    Supervision,
    TrainingExample,
)
from earmark.training.net.features import Chunk, RecordingFeatures
from earmark.training.net.pooling import resolve_pooling

BAND_COUNT = 32
FRONT_END = FrontEnd(0, 8000, 50, 0.04, BAND_COUNT)
COMPUTE = ComputeConfig(torch.device("cpu"), torch.float32)
TIME_SCALES = TimeScales(smoothing_frames=4, max_gap_frames=2)
LOW_BANDS, MIDDLE_BANDS, HIGH_BANDS = slice(2, 8), slice(13, 19), slice(24, 30)
EVENT_LEVEL = 6.0  # nats above the floor


def write_features(path, frame_count, events=(), noise_level=0.0, chunk_frames=4096):
    """Return features with a constant floor, and one rectangle per (start, stop, bands) event."""
    frames = np.zeros((frame_count, 2, BAND_COUNT), np.float16) + np.float16(noise_level)
    activity = np.zeros(frame_count, np.float32)
    for start, stop, bands in events:
        frames[start:stop, 0, bands] += EVENT_LEVEL
        activity[start:stop] = 1
    path.write_bytes(frames.tobytes())
    ones = np.ones(BAND_COUNT, np.float32)
    noise = NoiseProfile(ones * np.float32(noise_level), ones, ones)
    chunks = tuple(
        Chunk(start, min(start + chunk_frames, frame_count), noise)
        for start in range(0, frame_count, chunk_frames)
    )
    return RecordingFeatures(path, FRONT_END, chunks, activity, novelty=10 * activity)


def make_curve(frame_count, *segments, default=0, dtype=np.float32):
    """Return an array that is `default` except in the (start, stop, value) `segments`."""
    curve = np.full(frame_count, default, dtype)
    for start, stop, value in segments:
        curve[start:stop] = value
    return curve


def make_predictions(tag_scores, max_negative_score=None, peak_logits=(0,)):
    tag_scores = np.asarray(tag_scores, np.float32)
    if max_negative_score is None:
        max_negative_score = np.zeros(tag_scores.shape[1], np.float32)
    peak_logits = np.array(peak_logits, np.float32)
    return Predictions(tag_scores, max_negative_score, peak_logits, np.zeros(len(peak_logits), int))


def make_example_set(directory, bands_by_label=(LOW_BANDS, HIGH_BANDS), example_count=9):
    """Return examples that cycle through the labels and silence. The last cycle is for validation.

    Each tagged example has one event in frames 40 to 70, with exact estimates.
    """
    label_count, frame_count = len(bands_by_label), 120
    tag_matrix = np.arange(example_count)[:, None] % (label_count + 1) == np.arange(label_count)
    examples = []
    for index, row in enumerate(tag_matrix):
        tags = np.flatnonzero(row)
        events = [(40, 70, bands_by_label[label]) for label in tags]
        features = write_features(directory / f"{index}.features", frame_count, events)
        targets = np.tile(features.activity, (len(tags), 1))
        examples.append(
            TrainingExample(
                features,
                Supervision(tags, is_complete=True),
                make_predictions(targets),
                PseudoLabels(targets, np.ones_like(targets)) if len(tags) else None,
            )
        )
    is_validation = np.arange(example_count) >= example_count - label_count - 1
    return ExampleSet(examples, tag_matrix, is_validation)


def make_trainer_config(pooling="log-sum-exp", round_count=1, step_count=8, seed=0):
    return TrainerConfig(
        resolve_pooling(pooling), round_count, step_count, COMPUTE, seed, np.zeros(1, bool)
    )


def make_bag(*tags, **fields):
    return Bag(Recording("+".join(tags), "unused.wav"), frozenset(tags), **fields)


def make_dataset(*bags, links=(), incomplete=False, review_only_labels=()):
    return TrainingDataset(
        bags={bag.recording: bag for bag in bags},
        duration_s=10.0 * len(bags),
        background=[],
        incomplete=incomplete,
        taxonomy=build_taxonomy(Hierarchy(links), bags),
        review_only_labels=frozenset(review_only_labels),
    )


class BandDetector(nn.Module):
    """A stub network. Each logit is 6 during a synthetic event in its bands, otherwise -6."""

    def __init__(self, *bands_by_output):
        super().__init__()
        self.bands_by_output = bands_by_output

    def forward(self, level, floor):
        excess = [(level - floor)[..., bands].amax(-1) for bands in self.bands_by_output]
        return 2 * torch.stack(excess, -1) - EVENT_LEVEL
