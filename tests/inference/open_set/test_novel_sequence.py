import numpy as np

from earmark.inference.open_set.novel_sequence import SequenceModel


def test_fit_ignores_sequences_that_span_two_composite_events():
    logits = np.full((100, 2), -9.0)
    for start in 10, 50:  # the second part and the next first part also form a longer sequence
        logits[start : start + 10, 0] = logits[start + 10 : start + 20, 1] = 9
    model = SequenceModel.fit(2, [0, 1], [logits], max_gap_frames=2, max_frames=100)
    assert (model.orders, model.max_frames) == ([(0, 1), (0, 1)], 30)


def test_fit_returns_none_if_one_part_never_occurs():
    logits = np.full((100, 2), -9.0)
    logits[10:20, 0] = 9
    assert SequenceModel.fit(2, [0, 1], [logits], max_gap_frames=2, max_frames=100) is None
