import numpy as np
import pytest

from earmark.core.annotations import TeacherWindows
from earmark.core.recording import Recording
from earmark.training.teacher.labelling import build_bag, compute_thresholds


def test_threshold_is_lowered_for_a_rare_label_but_not_for_an_absent_one():
    peaks = np.array([[0.9, 0.9, 0.001]] * 5 + [[0.5, 0.02, 0.001]] + [[0, 0, 0]] * 5)
    assert compute_thresholds(peaks) == pytest.approx([0.04, 0.02, 0.015])


def test_label_is_absent_outside_the_windows_that_may_contain_it():
    intervals_s = np.array([[0.0, 3], [2, 5], [4, 7], [6, 9], [7, 10]])
    windows = TeacherWindows(intervals_s, embeddings=None)
    ratios = np.array([[2, 0, 0, 0.5, 0], [0, 0, 0.9, 0, 0], [0.25, 0, 0, 0, 0], [1] * 5]).T
    bag = build_bag(
        Recording("a", "a"), windows, ratios, ["tagged", "uncertain", "absent", "throughout"]
    )
    assert (bag.tags, bag.uncertain_tags) == ({"tagged", "throughout"}, {"uncertain"})
    assert [(event.label, event.onset_s, event.offset_s) for event in bag.negative_events] == [
        ("tagged", 3, 6),
        ("tagged", 9, 10),
        ("uncertain", 0, 4),
        ("uncertain", 7, 10),
    ]
