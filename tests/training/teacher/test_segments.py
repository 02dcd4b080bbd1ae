import numpy as np
import pytest

from earmark.core.recording import Recording, Waveform
from earmark.training.teacher.segments import order_by_nearby_detections, sample_segments


def make_recordings(*durations_s):
    return [
        Recording(str(index), Waveform(np.arange(8000.0 * duration_s)[:, None] / 1e7, 8000))
        for index, duration_s in enumerate(durations_s)
    ]


def test_segments_cover_all_audio_within_the_limit():
    recordings = make_recordings(4, 14, 33, 125)
    segments = sample_segments(recordings, 1000, np.random.default_rng(0), map)
    assert [segment.duration_s for segment in segments[:5]] == [4, 14, 11, 11, 11]
    for recording in recordings:
        parts = [s.recording.source.samples for s in segments if s.source is recording]
        assert np.array_equal(np.concatenate(parts), recording.source.samples)


@pytest.mark.parametrize("seed", range(3))
def test_large_archive_is_sampled_throughout_up_to_the_limit(seed):
    segments = sample_segments(make_recordings(*[120] * 12), 600, np.random.default_rng(seed), map)
    assert sum(segment.duration_s for segment in segments) == 600
    assert len({segment.source for segment in segments}) > 5


def test_neighbours_of_a_rare_label_come_before_those_of_a_common_one():
    probabilities = np.zeros((300, 2))
    probabilities[0:200:20, 0] = 0.9
    probabilities[250, 1] = 0.9
    order = order_by_nearby_detections(np.ones(300), probabilities)
    assert sorted(order[:5]) == [248, 249, 250, 251, 252]
