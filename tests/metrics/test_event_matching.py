import numpy as np
from scipy.optimize import linear_sum_assignment

from earmark import Event
from earmark.metrics.event_matching import match_events


def test_matching_is_one_to_one_and_requires_same_label():
    references = [Event(0, 1, "a", 1), Event(0.1, 1, "a", 1), Event(5, 6, "a", 1)]
    predictions = [Event(0, 0.9, "a", 1), Event(5, 6, "b", 1), Event(5.8, 7, "a", 1)]
    assert match_events(references, predictions) == [(references[0], predictions[0])]


def test_match_count_equals_optimal_assignment():
    rng = np.random.default_rng(0)
    for _ in range(100):
        onsets_s = rng.uniform(0, 10, (2, 12))
        offsets_s = onsets_s + rng.uniform(0.2, 3, (2, 12))
        references, predictions = (
            [Event(*interval, "a", 1) for interval in zip(onsets, offsets, strict=True)]
            for onsets, offsets in zip(onsets_s, offsets_s, strict=True)
        )
        intersections_s = np.minimum.outer(*offsets_s) - np.maximum.outer(*onsets_s)
        unions_s = np.maximum.outer(*offsets_s) - np.minimum.outer(*onsets_s)
        is_match = intersections_s / unions_s >= 0.3
        expected_count = is_match[linear_sum_assignment(is_match, maximize=True)].sum()
        pairs = match_events(references, predictions)
        assert len(pairs) == len(set(dict(pairs).values())) == expected_count
        assert all(is_match[references.index(r), predictions.index(p)] for r, p in pairs)
