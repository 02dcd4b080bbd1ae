import os
from dataclasses import dataclass, replace

import numpy as np
import pytest
import soundfile

from earmark.core.recording import Excerpt, Recording
from earmark.training.config import ExecutorConfig
from earmark.training.feature_cache import (
    FeatureCache,
    keep_cache_until_success,
    open_feature_cache,
)

EXECUTOR = ExecutorConfig(jobs=1)
SAMPLES = np.linspace(-0.5, 0.5, 8000, dtype=np.float32)


@dataclass(frozen=True)
class GainExtractor:
    """Stores the scaled samples as bulk data, and appends each stream's name to `calls`."""

    calls: list[str]
    gain: float = 1.0

    @property
    def cache_key(self):
        return {"extractor": "gain", "gain": self.gain}

    def __call__(self, stream, mapper, bulk_file):
        self.calls.append(stream.name)
        samples = self.gain * np.concatenate(list(stream.blocks))
        bulk_file.write(samples.tobytes())
        return {"sample_count": np.array(len(samples)), "peak": samples.max(axis=0)}


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", SAMPLES, 8000, "FLOAT")
    return Recording("a.wav", str(tmp_path / "a.wav"))


@pytest.fixture
def cache(tmp_path):
    return FeatureCache(tmp_path / "cache")


def extract_recording(cache, recording, extractor):
    return cache.extract_features([recording], extractor, EXECUTOR, "Reading")[recording]


def test_features_round_trip_and_are_extracted_once(cache, recording):
    extractor = GainExtractor([], gain=2.0)
    for _ in range(2):
        features = extract_recording(cache, recording, extractor)
        assert (features.rate_hz, features.problems) == (8000, [])
        assert features.arrays == {"sample_count": 8000, "peak": 1.0}
        np.testing.assert_array_equal(np.fromfile(features.path, np.float32, 8000), 2 * SAMPLES)
    assert extractor.calls == ["a.wav"]


def test_key_depends_on_settings_channel_excerpt_and_content(cache, recording):
    extractor = GainExtractor([])
    paths = [
        extract_recording(cache, recording, extractor).path,
        extract_recording(cache, recording, replace(extractor, gain=2.0)).path,
        extract_recording(cache, replace(recording, channel=1), extractor).path,
        extract_recording(cache, replace(recording, excerpt=Excerpt(0, 0.5)), extractor).path,
    ]
    soundfile.write(recording.source, -SAMPLES, 8000, "FLOAT")
    paths.append(extract_recording(cache, recording, extractor).path)
    assert len(set(paths)) == 5


def test_key_does_not_depend_on_extractor_class_name(cache, recording):
    class RenamedExtractor(GainExtractor):
        pass

    extract_recording(cache, recording, GainExtractor([]))
    extract_recording(cache, recording, renamed := RenamedExtractor([]))
    assert renamed.calls == []


@pytest.mark.parametrize("removed_bytes", [1, 8, 100, 300, 1000, 10**6])
def test_truncated_file_is_extracted_again(cache, recording, removed_bytes):
    extractor = GainExtractor([])
    path = extract_recording(cache, recording, extractor).path
    content = path.read_bytes()
    path.write_bytes(content[:-removed_bytes])
    extract_recording(cache, recording, extractor)
    assert len(extractor.calls) == 2
    assert path.read_bytes() == content


@pytest.mark.parametrize("log_problems", [True, False])
def test_unreadable_recording_is_skipped(cache, recording, tmp_path, caplog, log_problems):
    (tmp_path / "bad.wav").write_text("not audio")
    recordings = [Recording("bad.wav", str(tmp_path / "bad.wav")), recording]
    features = cache.extract_features(
        recordings, GainExtractor([]), EXECUTOR, "Reading", log_problems=log_problems
    )
    assert list(features) == [recording]
    assert ("bad.wav: skipped: " in caplog.text) == log_problems


def test_check_free_space_deletes_only_stale_temporary_files(tmp_path):
    stale_path, recent_path = (tmp_path / f".{digit * 32}.part" for digit in "01")
    stale_path.touch()
    recent_path.touch()
    os.utime(stale_path, (0, 0))
    FeatureCache(tmp_path).check_free_space(0)
    assert list(tmp_path.iterdir()) == [recent_path]


def test_temporary_cache_of_cluster_is_in_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_feature_cache(None, ExecutorConfig(cluster="address")) as cache:
        assert cache.directory.parent == tmp_path
    assert not cache.directory.exists()


def test_cache_is_kept_after_error_and_deleted_after_success(cache, recording):
    with pytest.raises(KeyboardInterrupt), keep_cache_until_success(cache.directory):
        path = extract_recording(cache, recording, GainExtractor([])).path
        raise KeyboardInterrupt
    with keep_cache_until_success(cache.directory):
        assert path.exists()
    assert not cache.directory.exists()
