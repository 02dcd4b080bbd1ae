import numpy as np

from earmark.search.frames import SPECTRUM_SIZE, Frames
from earmark.search.segmentation import find_segments


def create_frames(activity, embeddings):
    features = np.hstack([embeddings, np.zeros((len(activity), SPECTRUM_SIZE))])
    return Frames(activity, activity + 0.05, features)


def test_adjacent_sounds_get_separate_segments_with_exact_edges():
    activity, embeddings = np.zeros(200), np.tile([1.0, 0, 0], (200, 1))
    activity[41:60], embeddings[40:60] = 1, [0, 1, 0]
    activity[60:99], embeddings[60:100] = 1, [0, 0, 1]
    segments = find_segments(create_frames(activity, embeddings), 100)
    is_sound = segments.weights > 10
    assert segments.onsets[is_sound].tolist() == [41, 60]
    assert segments.offsets[is_sound].tolist() == [60, 99]
    assert segments.vectors[is_sound, :3].argmax(axis=1).tolist() == [1, 2]


def test_dense_sound_is_limited_to_ten_segments_per_second():
    embeddings = np.random.default_rng(0).standard_normal((8001, 16))
    frames = create_frames(np.resize([1.0, 1, 1, 1, 0.6, 0.6, 0, 0], 8001), embeddings)
    segments = find_segments(frames, 800)
    assert 90 < len(segments.onsets) <= 101
    assert all(segments.onsets[1:] >= segments.offsets[:-1])
    np.testing.assert_allclose(segments.weights.sum(), frames.weights.sum())


def test_stationary_sound_is_split_and_silence_is_omitted():
    frames = create_frames(np.zeros(4000), np.ones((4000, 4)))
    frames.weights[2048:] = 0
    segments = find_segments(frames, 100)
    assert (segments.offsets - segments.onsets).max() <= 256
    assert len(segments.onsets) <= 16
    assert 2048 <= segments.offsets[-1] < 2048 + 256
