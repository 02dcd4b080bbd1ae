"""Converts frame-level scores to events and recording-level probabilities, block by block."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from earmark.core.events import Detection, Event, Threshold, resolve_thresholds
from earmark.core.scores import OpenSetScores, Scores, concatenate_open_set_scores
from earmark.utils.arrays import find_segment_argmax, sigmoid, sliding_reduce
from earmark.utils.blocks import Block, iter_overlapping_blocks
from earmark.utils.intervals import find_group_starts
from earmark.utils.types import BoolArray, FloatArray, IntArray

POSTPROCESSING_BLOCK_FRAMES = 4096

# A frame is active if its logit exceeds ACTIVITY_LOGIT (by default), and its probability exceeds
# MIN_PEAK_FRACTION of the maximum within PEAK_CONTEXT_FRAMES on either side.
ACTIVITY_LOGIT = -1.0
MIN_PEAK_FRACTION = 0.5
PEAK_CONTEXT_FRAMES = 16

POOLING_SHARPNESS = 2.0  # the inverse temperature of log-mean-exp pooling over a recording

# Sets the open-set fields of events, given one row of scores per event, from its peak frame.
EventAnnotator = Callable[[Sequence[Event], OpenSetScores], list[Event]]


@dataclass(frozen=True)
class Calibration:
    """Platt scaling, with one slope for all labels and an offset for each."""

    slope: float
    offsets: tuple[float, ...]

    def compute_probabilities(
        self, logits: FloatArray, label_indices: IntArray | slice = slice(None)
    ) -> FloatArray:
        """Calibrate `logits`, which belong to `label_indices`, or by default to all labels."""
        return sigmoid(self.slope * logits.astype(float) + np.array(self.offsets)[label_indices])


@dataclass(frozen=True, eq=False)
class Candidates:
    """Intervals of active frames, before any threshold. Each array has one entry per candidate."""

    label_indices: IntArray
    start_frames: IntArray
    stop_frames: IntArray  # exclusive
    peak_logits: FloatArray  # the maximum smoothed logit, as float64
    open_set: OpenSetScores | None = None  # at the frame of that maximum

    def __len__(self) -> int:
        return len(self.label_indices)

    def __getitem__(self, rows: IntArray | BoolArray) -> Candidates:
        return Candidates(
            self.label_indices[rows],
            self.start_frames[rows],
            self.stop_frames[rows],
            self.peak_logits[rows],
            None if self.open_set is None else self.open_set[rows],
        )


@dataclass(frozen=True, eq=False)
class RecordingScores:
    """The uncalibrated summary of a recording's frame-level logits."""

    candidates: Candidates
    peak_logits: FloatArray  # (labels,): the maximum of the smoothed logits
    pooled_logits: FloatArray  # (labels,): the log-mean-exp of the smoothed logits


@dataclass(frozen=True)
class PostprocessingConfig:
    """The parameters that convert a model's logits to events and probabilities.

    Attributes:
        smoothing_frames: The width of the moving average of the logits; a power of two.
        max_gap_frames: Candidates that are at most this far apart are merged.
        event_calibration: Maps a candidate's peak logit to its confidence.
        recording_calibration: Maps a recording-level logit to a probability.
        thresholds: For each label, the minimum confidence of a reported event.
        use_max_pooling: Whether the recording-level logit is the maximum (Kumar and Raj 2016,
            eq. 3) instead of the log-mean-exp.
        exclusive_label_indices: Mutually exclusive labels. Their candidates are merged with each
            other, and take the label that has the highest peak logit.
        activity_logit: Only frames with a higher logit can belong to a candidate.
    """

    smoothing_frames: int
    max_gap_frames: int
    event_calibration: Calibration
    recording_calibration: Calibration
    thresholds: tuple[float, ...]
    use_max_pooling: bool = False
    exclusive_label_indices: tuple[int, ...] = ()
    activity_logit: float = ACTIVITY_LOGIT

    def get_recording_logits(self, scores: RecordingScores) -> FloatArray:
        """Return the input of `recording_calibration`, of shape (labels,)."""
        return scores.peak_logits if self.use_max_pooling else scores.pooled_logits

    def with_threshold(self, threshold: Threshold | None, labels: Sequence[str]) -> Self:
        """Return a copy in which `threshold` overrides `thresholds`, which follow `labels`."""
        overrides = {} if threshold is None else resolve_thresholds(threshold, labels)
        thresholds = tuple(map(overrides.get, labels, self.thresholds, strict=True))
        return replace(self, thresholds=thresholds)


def smooth_logits(logits: FloatArray, smoothing_frames: int) -> FloatArray:
    """Return the centered moving average along the time axis, which attenuates brief spikes."""
    left_context, right_context = smoothing_frames // 2, (smoothing_frames - 1) // 2
    return sliding_reduce(np.add, logits, left_context, right_context) / smoothing_frames


def concatenate_candidates(parts: Sequence[Candidates]) -> Candidates:
    """Join `parts`, of which either all or none have open-set scores."""
    if not parts:
        no_indices = np.empty(0, int)
        return Candidates(no_indices, no_indices, no_indices, np.empty(0))
    open_set_parts = [part.open_set for part in parts if part.open_set is not None]
    return Candidates(
        np.concatenate([part.label_indices for part in parts]),
        np.concatenate([part.start_frames for part in parts]),
        np.concatenate([part.stop_frames for part in parts]),
        np.concatenate([part.peak_logits for part in parts]),
        concatenate_open_set_scores(open_set_parts) if open_set_parts else None,
    )


def iter_candidates(
    logit_blocks: Iterable[FloatArray],
    smoothing_frames: int,
    max_gap_frames: int,
    block_frames: int,
    exclusive_label_indices: tuple[int, ...] = (),
    pop_open_set_scores: Callable[[int], OpenSetScores | None] = lambda frame_count: None,
    activity_logit: float = ACTIVITY_LOGIT,
) -> Iterator[RecordingScores]:
    """Yield, every `block_frames`, the newly completed candidates and the running pooled logits.

    `logit_blocks` are consecutive and have shape (frames, labels). `pop_open_set_scores` returns
    the open-set scores of the next `frame_count` of those frames.
    """
    context_frames = max(PEAK_CONTEXT_FRAMES, smoothing_frames)
    exp_sums, peak_logits = np.zeros(1), np.full(1, -np.inf)
    unfinished = None
    for block in iter_overlapping_blocks(
        logit_blocks, block_frames, context_frames, context_frames
    ):
        smoothed = block.trim_context(smooth_logits(block.padded, smoothing_frames))
        exp_sums = exp_sums + np.exp(POOLING_SHARPNESS * smoothed.clip(-30, 30)).sum(axis=0)
        peak_logits = np.maximum(peak_logits, smoothed.max(axis=0))
        # Unlike the maximum or log-sum-exp, log-mean-exp does not grow with the duration of
        # stationary audio, so that hours of noise do not approach a probability of 1.
        pooled_logits = np.log(exp_sums / block.stop) / POOLING_SHARPNESS

        open_set = pop_open_set_scores(len(smoothed))
        candidates = _find_active_runs(block, smoothed, activity_logit, open_set)
        if unfinished:
            candidates = concatenate_candidates([unfinished, candidates])
        candidates = _merge_candidates(candidates, max_gap_frames, exclusive_label_indices)
        if block.right_context:
            may_continue = candidates.stop_frames + max_gap_frames >= block.stop
            unfinished, candidates = candidates[may_continue], candidates[~may_continue]
        yield RecordingScores(candidates, peak_logits, pooled_logits)


def extract_candidates(
    logit_blocks: Iterable[FloatArray], smoothing_frames: int, max_gap_frames: int
) -> RecordingScores:
    """Return the candidates and pooled logits of a whole recording."""
    parts = []
    for scores in iter_candidates(
        logit_blocks, smoothing_frames, max_gap_frames, POSTPROCESSING_BLOCK_FRAMES
    ):
        parts.append(scores.candidates)
    return replace(scores, candidates=concatenate_candidates(parts))


def iter_detections(
    blocks: Iterable[Scores],
    config: PostprocessingConfig,
    block_frames: int,
    annotate: EventAnnotator | None = None,
) -> Iterator[Detection]:
    """Yield, every `block_frames`, the newly completed events and the running probabilities."""
    reader = _ScoreReader()
    thresholds = np.array(config.thresholds)
    for scores in iter_candidates(
        reader.iter_logits(blocks),
        config.smoothing_frames,
        config.max_gap_frames,
        block_frames,
        config.exclusive_label_indices,
        reader.pop_open_set_scores,
        config.activity_logit,
    ):
        candidates, latest_block = scores.candidates, reader.latest_block
        confidences = config.event_calibration.compute_probabilities(
            candidates.peak_logits, candidates.label_indices
        )
        is_accepted = confidences >= thresholds[candidates.label_indices]
        accepted = candidates[is_accepted]
        events = _create_events(accepted, confidences[is_accepted], latest_block)
        if events and annotate and accepted.open_set is not None:
            events = annotate(events, accepted.open_set)
        recording_logits = config.get_recording_logits(scores)
        probabilities = config.recording_calibration.compute_probabilities(recording_logits)
        label_probabilities = dict(zip(latest_block.labels, probabilities.tolist(), strict=True))
        label_probabilities |= dict.fromkeys(latest_block.undetectable_labels, math.nan)
        yield Detection(sorted(events), label_probabilities, latest_block.end_s)


def detect_events(
    blocks: Iterable[Scores], config: PostprocessingConfig, annotate: EventAnnotator | None = None
) -> Detection:
    """Return the detection for a whole recording, with one block of scores in memory at a time."""
    events = []
    for detection in iter_detections(blocks, config, POSTPROCESSING_BLOCK_FRAMES, annotate):
        events += detection.events
    return replace(detection, events=sorted(events))


class _ScoreReader:
    """Splits a stream of `Scores` into logits and a queue of the same frames' open-set scores."""

    latest_block: Scores

    def __init__(self) -> None:
        self._queue: list[OpenSetScores] = []

    def iter_logits(self, blocks: Iterable[Scores]) -> Iterator[FloatArray]:
        for block in blocks:
            self.latest_block = block
            if block.open_set is not None:
                self._queue.append(block.open_set)
            yield block.logits

    def pop_open_set_scores(self, frame_count: int) -> OpenSetScores | None:
        if not self._queue:
            return None
        queued = concatenate_open_set_scores(self._queue)
        self._queue = [queued[frame_count:]]
        return queued[:frame_count]


def _find_active_runs(
    block: Block, smoothed_logits: FloatArray, activity_logit: float, open_set: OpenSetScores | None
) -> Candidates:
    """Return a candidate for each run of active frames. Only `block` includes context frames."""
    active_labels = np.flatnonzero(block.padded.max(axis=0) > activity_logit)
    logits = block.padded[:, active_labels]
    probabilities = sigmoid(logits)
    peaks = sliding_reduce(np.maximum, probabilities, PEAK_CONTEXT_FRAMES, PEAK_CONTEXT_FRAMES)
    is_active = (probabilities > MIN_PEAK_FRACTION * peaks) & (logits > activity_logit)

    columns, frames = np.nonzero(block.trim_context(is_active).T)  # by label, then by frame
    label_indices = active_labels[columns]
    is_run_start = (np.diff(columns, prepend=-1) > 0) | (np.diff(frames, prepend=-2) > 1)
    run_starts = np.flatnonzero(is_run_start)
    start_frames = frames[run_starts] + block.start
    active_logits = smoothed_logits[frames, label_indices]
    peak_indices = find_segment_argmax(active_logits, run_starts)
    return Candidates(
        label_indices[run_starts],
        start_frames,
        start_frames + np.diff(run_starts, append=len(frames)),
        active_logits[peak_indices].astype(float),
        None if open_set is None else open_set[frames[peak_indices]],
    )


def _merge_candidates(
    candidates: Candidates, max_gap_frames: int, exclusive_label_indices: tuple[int, ...]
) -> Candidates:
    """Merge candidates of one label, or of the exclusive labels, across short gaps."""
    if not candidates:
        return candidates
    groups = candidates.label_indices
    if exclusive_label_indices:
        groups = np.where(np.isin(groups, exclusive_label_indices), -1, groups)
    order = np.lexsort((candidates.start_frames, groups))
    start_frames, stop_frames = candidates.start_frames[order], candidates.stop_frames[order]
    # Shifting each group to a separate range of the time axis lets one pass merge all groups.
    shifts = groups[order] * (stop_frames.max() + max_gap_frames + 1)
    first_indices = find_group_starts(start_frames + shifts, stop_frames + shifts, max_gap_frames)
    peak_indices = order[find_segment_argmax(candidates.peak_logits[order], first_indices)]
    return replace(
        candidates[peak_indices],
        start_frames=start_frames[first_indices],
        stop_frames=np.maximum.reduceat(stop_frames, first_indices),
    )


def _create_events(
    candidates: Candidates, confidences: FloatArray, latest_block: Scores
) -> list[Event]:
    """Return an event for each candidate, with offsets clipped to `latest_block.end_s`."""
    onsets_s = candidates.start_frames / latest_block.frames_per_s
    offsets_s = np.minimum(candidates.stop_frames / latest_block.frames_per_s, latest_block.end_s)
    labels = [latest_block.labels[index] for index in candidates.label_indices.tolist()]
    rows = zip(onsets_s.tolist(), offsets_s.tolist(), labels, confidences.tolist(), strict=True)
    return [Event(*row) for row in rows]
