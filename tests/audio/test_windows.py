import numpy as np
import pytest

from earmark.audio.windows import iter_audio_windows
from earmark.core.recording import AudioStream


@pytest.mark.parametrize(
    ("sample_count", "hop_s", "expected_starts"),
    [
        (0, 1, []),
        (7, 1, [0]),
        (30, 1, [0]),
        (31, 1, [0, 1]),
        (55, 1, [0, 10, 20, 25]),
        (60, 1.5, [0, 15, 30]),
        (70, 3, [0, 30, 40]),
    ],
)
def test_windows_start_at_each_hop_and_end_with_stream(sample_count, hop_s, expected_starts):
    samples = np.arange(sample_count, dtype=np.float32)[:, None]
    stream = AudioStream("test", 10, (samples[i : i + 4] for i in range(0, sample_count, 4)))
    windows = list(iter_audio_windows(stream, 3, hop_s))
    assert [window.start_sample for window in windows] == expected_starts
    for window, start in zip(windows, expected_starts, strict=True):
        np.testing.assert_array_equal(window.samples, samples[start : start + 30])
        assert (window.start_s, window.end_s) == (start / 10, min(start + 30, sample_count) / 10)
