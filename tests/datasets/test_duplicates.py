import numpy as np
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from earmark.core.recording import Recording
from earmark.datasets.duplicates import PREFIX_SAMPLE_COUNT, connect_groups, group_duplicates


def test_duplicates_have_the_same_samples_in_any_lossless_format(tmp_path):
    samples = np.random.default_rng(0).integers(-9000, 9000, (3 * PREFIX_SAMPLE_COUNT, 2), np.int16)
    other_end = samples.copy()
    other_end[-1] += 1
    files = {
        "a.wav": (samples, 16_000),
        "other-end.wav": (other_end, 16_000),
        "a.flac": (samples, 16_000),
        "other-rate.wav": (samples, 8000),
        "a.aiff": (samples, 16_000),
        "reversed.wav": (samples[::-1], 16_000),
    }
    for name, (content, rate_hz) in files.items():
        soundfile.write(tmp_path / name, content, rate_hz)
    names = [*files, "missing-1.wav", "missing-2.wav"]
    groups = group_duplicates([Recording(name, str(tmp_path / name)) for name in names])
    assert list(groups) == [0, 1, 0, 2, 0, 3, 4, 5]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=15))
def test_connected_groups_match_scipy(pairs):
    first, second = np.array(pairs).T
    adjacency = (first[:, None] == first) | (second[:, None] == second)
    assert list(connect_groups(first, second)) == list(connected_components(adjacency)[1])
