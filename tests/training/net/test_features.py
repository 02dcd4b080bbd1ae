import numpy as np
import pytest

from earmark.audio.discovery import create_recording
from earmark.training.config import ExecutorConfig
from earmark.training.feature_cache import FeatureCache
from earmark.training.net.features import LogMelExtractor, load_recording_features
from tests.training.net.helpers import FRONT_END, HIGH_BANDS, write_features


def test_extracted_features_show_synthetic_tone_across_chunks(tmp_path):
    rate_hz = 16_000
    samples = np.random.default_rng(0).normal(0, 0.01, 85 * rate_hz)
    samples[83 * rate_hz : 84 * rate_hz] += 0.2 * np.sin(np.arange(rate_hz) * np.pi / 4)  # 2 kHz
    recording = create_recording(samples, rate_hz)
    cached = FeatureCache(tmp_path).extract_features(
        [recording], LogMelExtractor(FRONT_END), ExecutorConfig(jobs=1), "Reading"
    )
    features = load_recording_features(cached[recording], FRONT_END)

    first, last = features.chunks
    assert (first.start, first.stop, last.start, last.stop) == (0, 4096, 4096, 4250)
    np.testing.assert_array_equal(last.noise.median, first.noise.median)  # too short to estimate
    assert features.activity[4152:4198].min() == 1
    assert 4150 <= features.novelty.argmax() < 4200
    salient_band = features.compute_salience(last).excess_z_score.sum(axis=0).argmax()
    assert FRONT_END.centers_hz[salient_band] == pytest.approx(2000, rel=0.1)


def test_gather_frames_matches_indexing(tmp_path):
    features = write_features(tmp_path / "f", 2000, [(5, 8, HIGH_BANDS), (1500, 1501, slice(3))])
    indices = np.array([1999, 0, 7, 7, 6, 8, 1500, 1499, 300])
    expected = features.read_frames(0, 2000)[indices]
    np.testing.assert_array_equal(features.gather_frames(indices), expected)


@pytest.mark.parametrize(
    ("onset_s", "offset_s", "expected"),
    [(0.2, 1, slice(10, 50)), (1, 1.001, slice(50, 51)), (3, 4, slice(99, 100))],
)
def test_frame_slice_is_nonempty_and_inside_recording(tmp_path, onset_s, offset_s, expected):
    assert write_features(tmp_path / "f", 100).get_frame_slice(onset_s, offset_s) == expected
