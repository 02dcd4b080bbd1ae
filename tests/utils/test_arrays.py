import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from earmark.utils.arrays import find_true_runs, sliding_reduce


@given(st.lists(st.integers(-99, 99), min_size=1), st.integers(0, 9), st.integers(0, 9))
def test_sliding_minimum_matches_brute_force(values, left_context, right_context):
    expected = [
        min(values[max(0, index - left_context) : index + right_context + 1])
        for index in range(len(values))
    ]
    minima = sliding_reduce(np.minimum, np.array(values), left_context, right_context)
    assert list(minima) == expected


def test_sliding_sum_matches_scipy():
    values = np.random.default_rng(0).random((100, 3))
    expected = ndimage.uniform_filter1d(values, 16, axis=0, mode="nearest")
    np.testing.assert_allclose(sliding_reduce(np.add, values, 8, 7) / 16, expected)


def test_find_true_runs_merges_only_short_gaps():
    mask = np.array([character == "#" for character in "#..##...#"])
    assert find_true_runs(mask).tolist() == [[0, 1], [3, 5], [8, 9]]
    assert find_true_runs(mask, max_gap=2).tolist() == [[0, 5], [8, 9]]
    assert find_true_runs(np.zeros(4, bool), max_gap=2).shape == (0, 2)
