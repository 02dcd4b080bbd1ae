import os

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from earmark.datasets.synthetic import RATE_HZ
from tests.audio.helpers import read_stream, select_events, shift_events
from tests.helpers import assert_same_events, encode_media


@pytest.mark.parametrize(
    "corrupt_bytes",
    [bytes(20_000), np.random.default_rng(0).bytes(20_000)],
    ids=["zeros", "random"],
)
def test_mp3_times_are_preserved_after_corrupt_bytes(
    model, scene, scene_detections, tmp_path, corrupt_bytes
):
    samples = resample_poly(np.tile(scene.samples, 2), 2, 1)
    path = encode_media(tmp_path / "a.mp3", samples, "mp3", 32_000)
    data = path.read_bytes()
    path.write_bytes(data[:30_000] + corrupt_bytes + data[50_000:])
    detection = model.detect(path)
    expected = shift_events(scene_detections, 20)
    assert_same_events(select_events(detection, start_s=20), expected, tolerance_s=0.08)
    assert "are missing" in detection.problems[0]
    assert read_stream(path)[1].damaged


@pytest.mark.parametrize("filename", ["a.flac", "a.ogg"])
def test_times_are_preserved_after_deleted_bytes(model, scene, tmp_path, filename):
    path = tmp_path / filename
    soundfile.write(path, np.tile(scene.samples, 3), RATE_HZ)
    expected = select_events(model.detect(path), start_s=40)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 5] + data[len(data) // 4 :])
    detection = model.detect(path)
    assert_same_events(select_events(detection, start_s=40), expected)
    assert "are missing" in detection.problems[0]
    assert read_stream(path)[1].damaged


def test_truncation_sets_decoding_failed_but_not_damaged(scene, tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, scene.samples, RATE_HZ)
    _, stream = read_stream(path)
    assert (stream.decoding_failed, stream.damaged) == (False, False)
    os.truncate(path, path.stat().st_size // 2)
    _, stream = read_stream(path)
    assert (stream.decoding_failed, stream.damaged, stream.io_failed) == (True, False, False)


def test_concatenated_mp3_files_with_different_rates_are_read_completely(
    model, scene, scene_detections, tmp_path
):
    first_path = encode_media(tmp_path / "1.mp3", resample_poly(scene.samples, 3, 1), "mp3", 48_000)
    second_path = encode_media(
        tmp_path / "2.mp3",
        resample_poly(scene.samples, 2, 1),
        "mp3",
        32_000,
        comment="long " * 9000,
    )
    (tmp_path / "a.mp3").write_bytes(first_path.read_bytes() + second_path.read_bytes())
    detection = model.detect(tmp_path / "a.mp3")
    expected = scene_detections + shift_events(scene_detections, 20)
    assert_same_events(detection.events, expected, tolerance_s=0.15)
    assert detection.problems == ()
