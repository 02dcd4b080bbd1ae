import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.core.time_bins import get_quarter_hour_index, split_at_quarter_hours


def test_split_matches_manual_calculation():
    assert split_at_quarter_hours(1000, 2000) == [(1, 1000, 1800), (2, 1800, 2000)]
    assert split_at_quarter_hours(0, 1200, phase_s=600) == [
        (0, 0, 300),
        (1, 300, 1200),
        (2, 1200, 1200),
    ]


@given(st.integers(-(10**6), 10**6), st.integers(1, 10**4), st.floats(0, 899))
def test_segments_partition_interval_and_lie_in_their_bins(start_s, duration_s, phase_s):
    segments = split_at_quarter_hours(start_s, start_s + duration_s, phase_s)
    lengths_s = [segment.end_s - segment.start_s for segment in segments]
    assert sum(lengths_s) == pytest.approx(duration_s)
    for segment, length_s in zip(segments, lengths_s, strict=True):
        if length_s > 1e-6:
            midpoint_s = segment.start_s + length_s / 2
            assert get_quarter_hour_index(midpoint_s, phase_s) == segment.bin_index
