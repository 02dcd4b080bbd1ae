import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earmark.utils.intervals import IntervalSet, compute_overlaps, merge_intervals

INTERVALS = st.tuples(st.integers(0, 30), st.integers(1, 9)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(INTERVALS, max_size=8), INTERVALS)
def test_overlap_with_union_matches_boolean_mask(intervals, query):
    mask, interval_set = np.zeros(40, bool), IntervalSet()
    for start, stop in intervals:
        mask[start:stop] = True
        interval_set.add(start, stop)
    union = merge_intervals(np.reshape(intervals, (-1, 2)))
    expected = mask[slice(*query)].sum()
    assert interval_set.compute_overlap(*query) == expected
    assert compute_overlaps(np.array([query]), union).tolist() == [expected]
    assert union.ravel().tolist() == np.flatnonzero(np.diff(mask, prepend=False)).tolist()
