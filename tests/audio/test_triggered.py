import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from earmark import AudioError
from earmark.audio.decoding import open_stream
from earmark.audio.triggered import build_trigger_index
from earmark.core.recording import Excerpt, Recording
from earmark.datasets.synthetic import RATE_HZ
from tests.audio.helpers import convert_to_int16, read_stream, shift_events, write_pcm16_wav
from tests.helpers import assert_same_events, encode_media

FILENAME = "20240501_053000T.WAV"


def encode_marker(block_count):
    """Return the 256 samples that replace `block_count` times 256 samples of silence."""
    return [1 if block_count >> bit & 1 else -1 for bit in range(32)] + [0] * 224


def make_triggered_samples(parts):
    """Return the stored and the real samples of `parts`: arrays, and block counts of silence."""
    stored = [encode_marker(part) if isinstance(part, int) else part for part in parts]
    real = [np.zeros(256 * part) if isinstance(part, int) else part for part in parts]
    return np.concatenate(stored).astype(np.int16), np.concatenate(real).astype(np.float32)


def test_events_get_real_times_and_silence_is_no_gap(model, scene, scene_detections, tmp_path):
    samples = convert_to_int16(scene.samples)
    stored, _ = make_triggered_samples([np.zeros(234), 3125, samples, 625, samples, 1250])
    path = write_pcm16_wav(tmp_path / FILENAME, stored, RATE_HZ)
    detection = model.detect(path)
    lead_s = 234 / RATE_HZ
    expected = shift_events(scene_detections, lead_s + 50) + shift_events(
        scene_detections, lead_s + 80
    )
    assert_same_events(detection.events, expected, tolerance_s=0.1)
    assert detection.duration_s == pytest.approx(lead_s + 120)
    assert (detection.start.isoformat(), detection.problems) == ("2024-05-01T05:30:00", ())
    assert read_stream(path)[1].gaps_s == []


@pytest.mark.parametrize("filename", [FILENAME, "A_20240501_053000T.flac"])
def test_excerpts_match_real_samples(tmp_path, filename):
    noise = np.random.default_rng(0).integers(-999, 999, (3, 150_000))
    stored, real = make_triggered_samples([noise[0], 500, noise[1], 1, 250, noise[2], 100])
    soundfile.write(tmp_path / filename, stored, RATE_HZ)
    for start_s in 0, 8.5, 12, 16.5, 20, 26, 30, 39, 41:
        samples, _ = read_stream(tmp_path / filename, Excerpt(start_s, start_s + 2))
        expected = real[round(start_s * RATE_HZ) :][: 2 * RATE_HZ]
        np.testing.assert_array_equal(samples[:, 0] * 2**15, expected)


@given(
    st.lists(st.integers(-700, 9).filter(bool), min_size=1, max_size=8),
    st.integers(1, 900),
    st.data(),
)
def test_expansion_is_exact_for_any_blocks_and_start(sizes, block_size, data):
    rng = np.random.default_rng(0)
    parts = [size if size > 0 else rng.integers(-1, 2, -size) for size in sizes]
    stored, real = make_triggered_samples([*parts, 2])
    stored = stored[:, None] / np.float32(2**15)

    def read_stored(start):
        return (stored[i : i + block_size] for i in range(start, len(stored), block_size))

    start = data.draw(st.integers(0, len(real) - 1))
    blocks = build_trigger_index(read_stored(0)).iter_expanded_blocks(read_stored, start)
    np.testing.assert_array_equal(np.concatenate(list(blocks))[:, 0] * 2**15, real[start:])


def test_excerpt_after_hours_of_silence_needs_little_memory(tmp_path):
    path = write_pcm16_wav(tmp_path / FILENAME, [*encode_marker(2_250_000), 7, 8], RATE_HZ)
    tracemalloc.start()
    samples, _ = read_stream(path, Excerpt(36_000, 36_001))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(samples[:, 0] * 2**15) == [7, 8]
    assert peak_bytes < 1 << 22


def test_implausible_length_is_rejected(model, tmp_path):
    path = write_pcm16_wav(tmp_path / FILENAME, encode_marker(2**32 - 1), RATE_HZ)
    with pytest.raises(AudioError, match="hours; the limit is 24"):
        model.detect(path)


def test_lossy_copy_has_no_clock_time(model, scene, tmp_path):
    detection = model.detect(encode_media(tmp_path / "20240501_053000T.mp3", scene.samples, "mp3"))
    assert detection.start is None
    assert "use the original" in detection.problems[0]


def test_renamed_third_party_recording_has_its_scheduled_length(shared_data):
    path = shared_data / "odd-audio/AudiomothNoBatCalls.WAV"
    with open_stream(Recording(path.name, str(path))) as stream:
        assert sum(map(len, stream.blocks)) / stream.rate_hz == pytest.approx(10, abs=0.1)
