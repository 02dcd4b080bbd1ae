import numpy as np
import pytest

from earmark.training.teacher import propagation
from earmark.training.teacher.propagation import propagate_logits, reduce_embeddings


@pytest.mark.parametrize("max_window_count", [10_000, 400])
def test_similar_windows_correct_a_miss_and_a_false_alarm(monkeypatch, max_window_count):
    monkeypatch.setattr(propagation, "MAX_GRAPH_WINDOW_COUNT", max_window_count)
    rng = np.random.default_rng(0)
    is_call = np.arange(800) % 10 == 0
    embeddings = rng.normal(size=(800, 16)) + 12 * np.outer(is_call, np.eye(16)[0])
    logits = np.where(is_call, 0.0, -7)[:, None]
    miss, false_alarm = 10, 11
    logits[[miss, false_alarm], 0] = -6, -2
    result = propagate_logits(logits, reduce_embeddings(embeddings), np.arange(800))[:, 0]
    assert result[is_call].min() > result[~is_call].max() + 1


def test_overlapping_windows_do_not_confirm_each_other():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(200, 8)).repeat(2, axis=0)
    logits = np.full((400, 1), -8.0)
    logits[:2] = 0
    result = propagate_logits(logits, embeddings, np.arange(400) // 2)
    assert result[:2, 0] == pytest.approx(0.6 * -8, abs=0.01)
