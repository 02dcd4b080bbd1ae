"""Selects the threshold for unknown sounds by leave-one-class-out validation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from earmark.inference.open_set.detector import OpenSetDetector
from earmark.inference.postprocessing import (
    Calibration,
    PostprocessingConfig,
    extract_candidates,
    smooth_logits,
)
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.utils.arrays import find_true_runs
from earmark.utils.types import BoolArray, FloatArray

MIN_KNOWN_QUANTILE = 0.96  # of the known events' logits: the threshold's lower bound
LEFT_OUT_QUANTILE = 0.7  # of the left-out events' logits: the threshold, if it is within the bounds
MAX_MARGIN_RATIO = 0.9  # margin above the known quantile / (known quantile - median)
DEFAULT_THRESHOLD_LOGIT = 1.5  # without validation data
MIN_THRESHOLD_LOGIT = 0.0  # a lower threshold would be below the logit at which events end


@dataclass(frozen=True)
class NoveltyThresholds:
    """The novel-class logits at which an unknown label has a confidence of 0.5.

    Attributes:
        event_logit: For an event's peak logit, `logit_offset` included.
        recording_logit: For a recording's pooled logit, `logit_offset` included.
        logit_offset: Added to the logits, so that `event_logit` is at least `MIN_THRESHOLD_LOGIT`.
    """

    event_logit: float = DEFAULT_THRESHOLD_LOGIT
    recording_logit: float = DEFAULT_THRESHOLD_LOGIT
    logit_offset: float = 0


class ValidationRecording(NamedTuple):
    outputs: FloatArray  # (frames, outputs), from a network that was not trained on the recording
    event_masks: Mapping[int, BoolArray]  # by label, the frames of its events


class _Trial(NamedTuple):
    """The novel-class logits of some events, and of their recording."""

    event_logits: list[float]
    recording_logit: float


def select_novelty_thresholds(
    detector: OpenSetDetector, recordings: Iterable[ValidationRecording], novel_familiarity: float
) -> NoveltyThresholds:
    """Compare the novel-class logits of events with and without their class left out.

    To leave a class out, its logit is set to `SILENCE_LOGIT`, and the familiarity during its events
    to `novel_familiarity`.
    """
    scorer = detector.novel_class_scorer
    known_trials, left_out_trials = [], []
    for recording in recordings:
        outputs = detector.split_outputs(recording.outputs)
        logits = scorer.score_frames(outputs).logits
        known_trials.append(
            _run_trial(logits, recording.event_masks.values(), detector.smoothing_frames)
        )
        for label, mask in recording.event_masks.items():
            if not scorer.has_label[:, label].any():
                continue
            is_left_out = np.arange(outputs.label_logits.shape[1]) == label
            ablated_outputs = replace(
                outputs,
                label_logits=np.where(is_left_out, SILENCE_LOGIT, outputs.label_logits),
                familiarity=np.where(mask, novel_familiarity, outputs.familiarity),
            )
            logits = scorer.score_frames(ablated_outputs).logits
            left_out_trials.append(_run_trial(logits, [mask], detector.smoothing_frames))

    event_logit = select_threshold_logit(
        [logit for trial in known_trials for logit in trial.event_logits],
        [logit for trial in left_out_trials for logit in trial.event_logits],
    )
    recording_logit = select_threshold_logit(
        [trial.recording_logit for trial in known_trials],
        [trial.recording_logit for trial in left_out_trials],
    )
    # If the known classes are very well separated, even slight novelty must yield an event.
    offset = max(MIN_THRESHOLD_LOGIT - event_logit, 0)
    return NoveltyThresholds(event_logit + offset, recording_logit + offset, offset)


def select_threshold_logit(
    known_logits: Sequence[float], left_out_logits: Sequence[float]
) -> float:
    """Return a logit above nearly all `known_logits`, with a margin limited by `left_out_logits`.

    The margin is needed because validation recordings often share sites and individuals with the
    training set, so their sounds are more familiar than those of a new site.
    """
    if not (known_logits and left_out_logits):
        return DEFAULT_THRESHOLD_LOGIT
    median, minimum = np.quantile(known_logits, (0.5, MIN_KNOWN_QUANTILE))
    # A small sample underestimates a high quantile, so it gets a larger margin.
    margin = MAX_MARGIN_RATIO / min(len(known_logits) * (1 - MIN_KNOWN_QUANTILE), 1) ** 0.5
    maximum = minimum + margin * (minimum - median)
    return float(np.clip(np.quantile(left_out_logits, LEFT_OUT_QUANTILE), minimum, maximum))


def apply_novelty_thresholds(
    detector: OpenSetDetector, thresholds: NoveltyThresholds
) -> OpenSetDetector:
    scorer = replace(detector.novel_class_scorer, logit_offset=thresholds.logit_offset)
    return replace(detector, novel_class_scorer=scorer, threshold=thresholds.event_logit)


def extend_postprocessing(
    config: PostprocessingConfig, detector: OpenSetDetector, thresholds: NoveltyThresholds
) -> PostprocessingConfig:
    """Return `config` with calibrations and thresholds for the unknown labels of `detector`."""
    event, recording = config.event_calibration, config.recording_calibration
    label_count, superclass_count = len(detector.known_labels), len(detector.superclasses)
    event_offsets = [-event.slope * thresholds.event_logit] * superclass_count
    recording_offsets = [-recording.slope * thresholds.recording_logit] * superclass_count
    for sequence_model in detector.sequence_models:
        event_offsets.append(0.0)
        recording_offsets.append(recording.offsets[sequence_model.label_index])
    return replace(
        config,
        event_calibration=Calibration(event.slope, (*event.offsets, *event_offsets)),
        recording_calibration=Calibration(
            recording.slope, (*recording.offsets, *recording_offsets)
        ),
        thresholds=config.thresholds + (0.5,) * len(event_offsets),
        exclusive_label_indices=tuple(range(label_count, label_count + superclass_count)),
    )


def _run_trial(logits: FloatArray, masks: Iterable[BoolArray], smoothing_frames: int) -> _Trial:
    smoothed = smooth_logits(logits, smoothing_frames)
    event_logits = [
        float(smoothed[start:stop].max()) for mask in masks for start, stop in find_true_runs(mask)
    ]
    scores = extract_candidates([logits[:, None]], smoothing_frames, 0)
    return _Trial(event_logits, scores.pooled_logits[0])
