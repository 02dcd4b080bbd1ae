"""Scores the user's untagged field audio with the final model, and calibrates on it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.core.recording import Recording
from earmark.inference.postprocessing import (
    Calibration,
    PostprocessingConfig,
    RecordingScores,
    concatenate_candidates,
    extract_candidates,
)
from earmark.training.result import TrainingResult
from earmark.utils.arrays import select_evenly
from earmark.utils.errors import AudioError
from earmark.utils.progress import show_progress
from earmark.utils.threads import Mapper
from earmark.utils.types import BoolArray, IntArray

MAX_SCORED_RECORDING_COUNT = 400
MAX_SCORED_DURATION_S = 3600
MIN_EXPECTED_EVENT_COUNT = 50  # a shorter background says too little about the events' rate
# Silence dilutes true and false events alike, so a very low rate does not make events less precise.
MIN_PREVALENCE_RATIO = 0.25


@dataclass(frozen=True, eq=False)
class ScoredAudio:
    """The uncalibrated scores of some recordings, and their durations."""

    scores: Sequence[RecordingScores]
    durations_s: Sequence[float]

    def count_events(self, config: PostprocessingConfig, label_count: int) -> IntArray:
        """Return the numbers of events, of shape (recordings, labels)."""
        counts = np.zeros((len(self.scores), label_count), int)
        thresholds = np.array(config.thresholds)
        for row, scores in zip(counts, self.scores, strict=True):
            labels, logits = scores.candidates.label_indices, scores.candidates.peak_logits
            confidences = config.event_calibration.compute_probabilities(logits, labels)
            is_event: BoolArray = confidences >= thresholds[labels]
            row += np.bincount(labels[is_event], minlength=label_count)
        return counts

    def estimate_true_event_count(self, calibration: Calibration) -> float:
        """Return the sum of all candidates' confidences."""
        candidates = concatenate_candidates([scores.candidates for scores in self.scores])
        logits, labels = candidates.peak_logits, candidates.label_indices
        return float(calibration.compute_probabilities(logits, labels).sum())


def score_background(
    recordings: Sequence[Recording], result: TrainingResult, mapper: Mapper
) -> ScoredAudio:
    """Score the beginnings of evenly spaced `recordings`, without the unreadable ones."""
    sample = select_evenly(recordings, MAX_SCORED_RECORDING_COUNT)
    config, label_count = result.postprocessing, result.tag_matrix.shape[1]
    logit_count = result.open_set.logit_count if result.open_set else None
    columns = np.arange(label_count) if result.label_columns is None else result.label_columns
    scores, durations_s = [], []
    with show_progress("Checking the background", len(sample)) as advance_progress:
        for recording in sample:
            with suppress(AudioError), open_stream(recording) as stream:
                stream.limit_duration(MAX_SCORED_DURATION_S / len(sample))
                blocks = result.scorer.iter_logits(stream, mapper, logit_count)
                logits = (block[:, columns] for block in blocks)
                scores.append(
                    extract_candidates(logits, config.smoothing_frames, config.max_gap_frames)
                )
                durations_s.append(stream.position_s)
            advance_progress(1)
    return ScoredAudio(scores, durations_s)


def estimate_prevalence_ratio(
    background: ScoredAudio, validation: ScoredAudio, calibration: Calibration
) -> float:
    """Return the rate of true events in `background`, relative to `validation`; at most 1.

    This is the first iteration of the prior adjustment of Saerens, Latinne and Decaestecker (2002),
    with rates per second as the priors. Further iterations would rely on the scores' distribution
    within each class, which is not the same in field audio.
    """
    if not validation.scores:
        return 1.0
    duration_ratio = sum(background.durations_s) / sum(validation.durations_s)
    expected_count = duration_ratio * validation.estimate_true_event_count(calibration)
    if expected_count < MIN_EXPECTED_EVENT_COUNT:
        return 1.0
    ratio = background.estimate_true_event_count(calibration) / expected_count
    return min(max(ratio, MIN_PREVALENCE_RATIO), 1.0)


def scale_odds(
    config: PostprocessingConfig, factor: float, label_count: int
) -> PostprocessingConfig:
    """Multiply the odds of the first `label_count` labels' confidences and probabilities.

    By Bayes' rule that is the effect of a prevalence that is `factor` times as high. The thresholds
    move with the confidences, so the same events are reported.
    """
    if factor == 1:
        return config
    shift = math.log(factor)

    def shift_calibration(calibration: Calibration) -> Calibration:
        offsets = calibration.offsets
        shifted = (offset + shift for offset in offsets[:label_count])
        return replace(calibration, offsets=(*shifted, *offsets[label_count:]))

    thresholds = (
        factor * threshold / (1 - threshold + factor * threshold)
        for threshold in config.thresholds[:label_count]
    )
    return replace(
        config,
        event_calibration=shift_calibration(config.event_calibration),
        recording_calibration=shift_calibration(config.recording_calibration),
        thresholds=(*thresholds, *config.thresholds[label_count:]),
    )
