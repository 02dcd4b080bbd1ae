import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.features.gmm import Mixture
from earmark.features.segments import Segments

# The means are far enough apart that a frame near one has a posterior of 1 for its component.
MIXTURE = Mixture(np.array([0.5, 0.5]), np.array([[0.0], [20.0]]), np.ones((2, 1)))


@pytest.mark.parametrize(
    ("feature_type", "columns"), [("F+M", slice(4)), ("F", slice(2)), ("M", slice(2, 4))]
)
def test_features_match_manual_calculation(feature_type, columns):
    """In segment 0, component 0 has the frames 1, 2 and 0, and component 1 has the frame 23."""
    frames = np.array([[1], [2], [0], [23], [21], [22]], np.float32)
    expected = np.array([[3 / 4, 1 / 4, 3 / 5, (23 + 40) / 3], [1 / 4, 3 / 4, 0, (66 + 40) / 5]])
    actual = Segments(feature_type, length=4, hop=2, relevance=2).features(frames, MIXTURE)
    np.testing.assert_allclose(actual, expected[:, columns], atol=1e-5)


def test_silent_frames_are_ignored():
    frames = np.array([[1], [np.nan], [np.nan], [np.nan]], np.float32)
    actual = Segments("F+M", length=2, hop=2, relevance=1).features(frames, MIXTURE)
    np.testing.assert_allclose(actual, [[1, 0, 0.5, 20], [np.nan] * 4], atol=1e-5)


@given(st.integers(1, 60), st.integers(1, 9), st.integers(0, 9), st.integers(1, 30))
def test_streaming_matches_direct_calculation_and_evaluates_each_frame_once(
    frame_count, hop, overlap_frames, block_frames
):
    evaluated_counts = []

    class CountingMixture(Mixture):
        def posteriors(self, frames):
            evaluated_counts.append(len(frames))
            return super().posteriors(frames)

    mixture = CountingMixture(MIXTURE.weights, MIXTURE.means, MIXTURE.variances)
    frames = np.random.default_rng(frame_count).uniform(8, 12, (frame_count, 1)).astype(np.float32)
    length = hop + overlap_frames
    mfcc_blocks = np.split(frames, range(7, frame_count, 7))
    blocks = list(Segments("F", length, hop).iter_blocks(mfcc_blocks, mixture, block_frames))

    starts = [0, *range(hop, frame_count - overlap_frames, hop)]
    expected = [MIXTURE.posteriors(frames[start : start + length]).mean(axis=0) for start in starts]
    actual = np.concatenate([block.features for block in blocks])
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    nearest_counts = np.concatenate([block.frame_counts for block in blocks])
    assert sum(evaluated_counts) == nearest_counts.sum() == frame_count
    assert nearest_counts.min() > 0
