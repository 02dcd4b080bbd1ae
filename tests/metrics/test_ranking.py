import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from earmark.metrics.ranking import WeightedRanking, compute_equal_error_rate, compute_roc


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3)), min_size=4))
def test_weighted_ranking_matches_scikit_learn(items):
    scores, weights = np.array(items, float).T
    is_positive = np.arange(len(items)) % 3 == 0
    ranking = WeightedRanking(scores, is_positive, np.arange(len(items)), len(items))
    expected = [
        metric(is_positive, scores, sample_weight=weights)
        for metric in (roc_auc_score, average_precision_score)
    ]
    assert np.ravel(ranking.compute_auc_and_ap(weights[None])) == pytest.approx(expected)
    roc = ranking.compute_roc()
    expected_points = np.column_stack(roc_curve(is_positive, scores, drop_intermediate=False)[:2])
    assert set(map(tuple, roc)) <= set(map(tuple, expected_points))
    assert np.trapezoid(roc[:, 1], roc[:, 0]) == pytest.approx(roc_auc_score(is_positive, scores))


def test_equal_error_rate_with_one_of_four_errors_in_each_class():
    scores = np.array([8, 7, 6, 2, 5, 4, 3, 1.0])
    is_positive = np.arange(8) < 4
    assert compute_equal_error_rate(compute_roc(scores, is_positive)) == pytest.approx(0.25)
