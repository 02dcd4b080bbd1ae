import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.validation import validate_stream
from earmark.core.recording import AudioStream
from tests.audio.helpers import read_stream
from tests.helpers import read_tsv

RATE_HZ = 8000


def make_noise(duration_s, channel_count=1):
    shape = (duration_s * RATE_HZ, channel_count)
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)


def validate_samples(samples, block_size=50_000, channel=None):
    """Return the exhausted stream."""
    blocks = (samples[start : start + block_size] for start in range(0, len(samples), block_size))
    stream = validate_stream(AudioStream("a", RATE_HZ, blocks), channel)
    list(stream.blocks)
    return stream


@given(
    st.integers(0, 14), st.integers(1, 12), st.integers(1000, 300_000), st.sampled_from([0, 0.25])
)
def test_digital_silence_is_a_gap_from_five_seconds(start_s, length_s, block_size, value):
    samples = make_noise(26)
    samples[start_s * RATE_HZ : (start_s + length_s) * RATE_HZ + 80] = value
    stream = validate_samples(samples, block_size)
    expected = [pytest.approx((start_s, start_s + length_s), abs=0.02)] if length_s >= 5 else []
    assert stream.gaps_s == expected
    assert len(stream.problems) == len(expected)


def test_silent_channel_is_a_gap_only_if_selected():
    samples = make_noise(6, 2) * np.float32([0, 1])
    assert validate_samples(samples).gaps_s == []
    assert validate_samples(samples, channel=1).gaps_s == [(0, 6)]


@pytest.mark.parametrize("length_s", [1, 7])
def test_invalid_samples_are_a_gap_with_one_problem(length_s):
    samples = make_noise(12)
    samples[2 * RATE_HZ : (2 + length_s) * RATE_HZ] = samples[-9] = np.nan
    stream = validate_samples(samples)
    assert stream.gaps_s == [(2, 2 + length_s)]
    (problem,) = stream.problems
    assert "invalid samples" in problem


def test_all_zero_file_of_any_length_is_listed(model, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(8000), 16_000)
    assert read_stream(tmp_path / "a.wav")[1].gaps_s == [(0, 0.5)]
    model.detect_all(tmp_path / "a.wav", tmp_path / "out")
    (problem,) = read_tsv(tmp_path / "out/problems.tsv").problem
    assert "0.50 s of 0.50 s are digital silence" in problem


@pytest.mark.parametrize("stop_tenths", [3, 6])
def test_damaged_interval_is_a_gap_with_one_problem(tmp_path, stop_tenths):
    path = tmp_path / "a.flac"
    soundfile.write(path, make_noise(20), RATE_HZ)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 5] + data[len(data) * stop_tenths // 10 :])
    samples, stream = read_stream(path)
    assert stream.gaps_s == [pytest.approx((4, 2 * stop_tenths), abs=1.1)]  # whole frames are lost
    ((start_s, end_s),) = stream.gaps_s
    assert np.count_nonzero(samples == 0) / RATE_HZ == pytest.approx(end_s - start_s, abs=0.01)
    assert len(stream.problems) == 1
