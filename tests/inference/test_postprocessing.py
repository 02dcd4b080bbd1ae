from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.core.scores import OpenSetScores, Scores
from earmark.inference import postprocessing
from earmark.inference.postprocessing import (
    Calibration,
    PostprocessingConfig,
    detect_events,
    extract_candidates,
)

LABELS, FRAMES_PER_S = ("a", "b"), 50
IDENTITY_CALIBRATION = Calibration(slope=1, offsets=(0, 0))
CONFIG = PostprocessingConfig(
    smoothing_frames=4,
    max_gap_frames=3,
    event_calibration=IDENTITY_CALIBRATION,
    recording_calibration=IDENTITY_CALIBRATION,
    thresholds=(0.5, 0.5),
)


def detect_from_logits(logits, end_s=None, config=CONFIG):
    end_s = end_s or len(logits) / FRAMES_PER_S
    return detect_events([Scores(logits, LABELS, FRAMES_PER_S, 0, end_s)], config)


def list_intervals(events):
    return [(event.onset_s, event.offset_s, event.label) for event in events]


def test_events_match_manual_calculation():
    logits = np.full((300, 2), -6.0)
    logits[10:20, 0] = logits[23:30, 0] = 2  # a gap of three frames is merged
    logits[34:40, 0] = 3  # a gap of four frames is not
    logits[100, 0] = 5  # a spike whose mean over four frames is negative
    logits[290:, 1] = 1  # active until the audio ends, within the last frame
    events = detect_from_logits(logits, end_s=5.99).events
    assert list_intervals(events) == [(0.2, 0.6, "a"), (0.68, 0.8, "a"), (5.8, 5.99, "b")]
    assert [e.confidence for e in events] == pytest.approx([0.8808, 0.9526, 0.7311], abs=1e-4)


def test_extract_candidates_applies_no_threshold():
    logits = np.full((100, 2), -6.0)
    logits[10:20, 1], logits[50, 0] = 2, 6
    scores = extract_candidates(np.array_split(logits, 3), smoothing_frames=4, max_gap_frames=3)
    assert scores.candidates.label_indices.tolist() == [0, 1]
    assert scores.candidates.start_frames.tolist() == [50, 10]
    assert scores.candidates.stop_frames.tolist() == [51, 20]
    assert scores.candidates.peak_logits.tolist() == scores.peak_logits.tolist() == [-3, 2]


@given(st.integers(0, 999), st.integers(1, 70))
def test_detection_is_independent_of_block_size(seed, block_frames):
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 4, (60, 2)).repeat(rng.integers(1, 9, 60), axis=0)
    expected = detect_from_logits(logits)
    with mock.patch.object(postprocessing, "POSTPROCESSING_BLOCK_FRAMES", block_frames):
        actual = detect_from_logits(logits)
    assert expected.events
    assert actual.events == expected.events
    assert actual.probabilities == pytest.approx(expected.probabilities)


@pytest.mark.parametrize("block_frames", [7, 4096])
def test_annotator_receives_open_set_scores_of_peak_frame(block_frames, monkeypatch):
    logits = np.full((200, 2), -9.0)
    logits[20:120, 0], logits[150:170, 1] = 2, 2
    logits[28:32, 0] = logits[163:167, 1] = 5  # the smoothed logits peak in frames 30 and 165
    frames = np.arange(len(logits))
    open_set = OpenSetScores(logits, logits, frames, logits)
    blocks = [
        Scores(logits[start : start + 40], LABELS, FRAMES_PER_S, start, 4, open_set[start:][:40])
        for start in range(0, len(logits), 40)
    ]

    def annotate_with_frame(events, scores):
        pairs = zip(events, scores.nearest_label_indices, strict=True)
        return [replace(event, nearest=str(frame)) for event, frame in pairs]

    monkeypatch.setattr(postprocessing, "POSTPROCESSING_BLOCK_FRAMES", block_frames)
    events = detect_events(blocks, CONFIG, annotate_with_frame).events
    assert [event.nearest for event in events] == ["30", "165"]


def test_probability_of_noise_does_not_grow_with_duration():
    logits = np.random.default_rng(0).normal(-5, 1.5, (3600 * FRAMES_PER_S, 2))
    minute_probability = detect_from_logits(logits[: 60 * FRAMES_PER_S]).probabilities["a"]
    hour_probability = detect_from_logits(logits).probabilities["a"]
    assert hour_probability == pytest.approx(minute_probability, rel=0.2)
    logits[5000:5050, 0] = 8
    assert detect_from_logits(logits).probabilities["a"] > 0.95


def test_overlapping_exclusive_labels_merge_into_one_event():
    logits = np.full((200, 2), -9.0, np.float32)
    logits[20:60, 0], logits[150:170, 0] = 2, 3
    logits[30:35, 1], logits[50:90, 1] = 1, 4
    config = replace(CONFIG, exclusive_label_indices=(0, 1))
    events = detect_from_logits(logits, config=config).events
    assert list_intervals(events) == [(0.4, 1.8, "b"), (3, 3.4, "a")]
