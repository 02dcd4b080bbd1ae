from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import earmark
from earmark.features.encoders import Encoder, WindowOutput, load_encoder
from earmark.inference.scorers.encoder_fusion import (
    GATE_HISTORY_WINDOW_COUNT,
    MAX_BATCH_WINDOW_COUNT,
    MAX_ENCODER_BOOST,
    EncoderFusionScorer,
    EncoderHead,
    WindowGate,
)
from earmark.mil.linear_model import LinearModel
from earmark.utils.threads import create_thread_mapper
from tests.features.helpers import save_tone_classifier

GOLDEN_DIRECTORY = Path(__file__).parents[2] / "golden" / "v1"
NO_LOGITS = np.empty(0)
# The head's logit is the embedding. Where no window is run, the offset is -30.
GATED_HEAD = EncoderHead(
    LinearModel(np.ones((1, 1)), np.zeros(1)),
    weight=1.0,
    gate=WindowGate(min_logit=0.0, default_logits=np.array([-30 - MAX_ENCODER_BOOST])),
)


class Window(NamedTuple):
    center_s: float
    embedding: float = 0.0


def get_output(window):
    return WindowOutput(np.array([window.embedding]), NO_LOGITS)


def test_fused_logits_match_manual_calculation():
    """The first window has a log probability of 0, and the second of -30."""
    head = EncoderHead(LinearModel(np.array([[30.0]]), np.zeros(1)), weight=0.5)
    windows = [Window(1.5, 1), Window(3.5, -1)]
    blocks = head.fuse_logits([np.ones((2, 1)), np.ones((3, 1))], windows, get_output, 1)
    expected = 1 + MAX_ENCODER_BOOST / 2 + np.array([0, 0, -7.5, -15, -15])
    np.testing.assert_allclose(np.concatenate(list(blocks))[:, 0], expected, atol=1e-5)


def test_known_class_adds_own_logit_and_has_own_weight():
    classifier = LinearModel(np.zeros((2, 1)), np.array([-20.0, 2.0]))
    head = EncoderHead(classifier, weight=0.5, class_indices={1: 77}, class_weight=2)
    output = WindowOutput(np.zeros(1), np.array([-22.0]))
    (fused,) = head.fuse_logits([np.zeros((1, 3))], [Window(0.5)], lambda window: output, 1)
    expected = [MAX_ENCODER_BOOST / 2 - 10, MAX_ENCODER_BOOST - 40, 0]
    np.testing.assert_allclose(fused[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("block_count", "jobs", "max_batch_size"), [(1, 1, 1), (20, 3, 2), (3, 2, 64)]
)
def test_gate_runs_only_nearest_window_of_each_candidate(block_count, jobs, max_batch_size):
    """The windows last 4 s. The second column is not a label, and so opens no gate."""
    logits = np.tile([-2.0, 5.0], (20, 1))
    logits[[4, 11, 13], 0] = 1
    offsets_by_center = {4: -20, 12: -24, 14: -28}
    windows = [Window(center_s) for center_s in range(2, 20, 2)]
    run_centers_s = []

    def run_window(window):
        run_centers_s.append(window.center_s)
        logit = offsets_by_center[window.center_s] - MAX_ENCODER_BOOST
        return WindowOutput(np.array([logit]), NO_LOGITS)

    with create_thread_mapper(jobs) as mapper:
        blocks = np.array_split(logits, block_count)
        fused = GATED_HEAD.fuse_logits(blocks, windows, run_window, 1, mapper, max_batch_size)
        offsets = np.concatenate(list(fused)) - logits
    assert sorted(run_centers_s) == [4, 12, 14]
    expected = [-30] * 2 + [-20] * 4 + [-30] * 4 + [-24, -24, -25, -27, -28, -28] + [-30] * 4
    np.testing.assert_allclose(offsets, np.transpose([expected, np.zeros(20)]), atol=1e-4)


@pytest.mark.parametrize(("frame", "expected"), [(0, [1, 0, 0]), (8, [0, 1, 0]), (12, [0, 0, 1])])
def test_gate_covers_both_ends_of_recording(frame, expected):
    logits = np.where(np.arange(13) == frame, 1.0, -2.0)[:, None]
    windows = [Window(2), Window(4), Window(5)]
    selection = GATED_HEAD.gate.select_windows(windows, [logits], frames_per_s=2)
    assert [is_selected for _, is_selected in selection] == expected


def test_weak_candidate_runs_only_if_it_exceeds_recent_peaks_of_its_label():
    """There is one frame per window. A logit above 0 is strong, and one from -1.5 to 0 is weak."""
    peaks = [[-1, -9], [-1.2, -9], [-0.5, -9], [-9, -1.4], [2, -9], [1, -9], [-0.1, -1.6]]
    peaks += [[-9, -9]] * GATE_HISTORY_WINDOW_COUNT + [[-1.4, -9]]
    windows = [Window(index + 0.5) for index in range(len(peaks))]
    selection = WindowGate(0.0, np.zeros(2)).select_windows(windows, [np.array(peaks)], 1)
    selected_indices = [index for index, (_, is_selected) in enumerate(selection) if is_selected]
    assert selected_indices == [0, 2, 3, 4, 5, len(peaks) - 1]


def test_read_ahead_is_bounded_without_candidates():
    blocks = iter([np.full((2, 1), -2.0)] * 5000)
    windows = (Window(center_s) for center_s in range(2, 10_000, 2))
    with create_thread_mapper(2) as mapper:
        next(GATED_HEAD.fuse_logits(blocks, windows, None, 1, mapper, MAX_BATCH_WINDOW_COUNT))
    assert len(list(blocks)) > 4500


def test_saved_model_runs_classifier_only_at_candidates(tmp_path, monkeypatch):
    """The recording is noise, with a 2 kHz tone at 6 s that is the only candidate."""
    base = earmark.load(GOLDEN_DIRECTORY / "net.model")
    label_count, rate_hz = len(base.labels), 16_000
    times_s = np.arange(12 * rate_hz) / rate_hz
    samples = np.random.default_rng(0).normal(0, 0.01, len(times_s))
    samples += 0.3 * np.sin(2 * np.pi * 2000 * times_s) * (np.abs(times_s - 6) < 0.2)
    network_logits = base.score(samples, rate_hz).logits
    tone_frame = 6 * base.scorer.front_end.frames_per_s
    head = EncoderHead(
        LinearModel(np.zeros((label_count, 4), np.float32), np.zeros(label_count, np.float32)),
        weight=1.0,
        class_indices={0: 2, 1: 1},
        class_weight=2.0,
        gate=WindowGate(float(network_logits.max()) + 1, np.full(label_count, -7, np.float32)),
    )
    scorer = EncoderFusionScorer(base.scorer, load_encoder(save_tone_classifier(tmp_path)), head)
    replace(base, scorer=scorer).save(tmp_path / "fused.model")
    model = earmark.load(tmp_path / "fused.model")

    run_centers_s, run_window = [], Encoder.run_window

    def record_window(encoder, window, class_indices):
        run_centers_s.append(window.center_s)
        return run_window(encoder, window, class_indices)

    monkeypatch.setattr(Encoder, "run_window", record_window)
    offsets = (model.score(samples, rate_hz).logits - network_logits)[:, :2] - MAX_ENCODER_BOOST
    assert run_centers_s == [6]
    np.testing.assert_allclose(offsets[tone_frame], [2 * -5.4, 0], atol=0.5)  # noise, tone
    np.testing.assert_allclose(offsets[[0, -1]], 2 * -7, atol=0.01)
