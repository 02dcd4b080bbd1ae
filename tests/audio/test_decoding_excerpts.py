import numpy as np
import pytest
import soundfile

from earmark.audio.decoding import open_stream
from earmark.core.recording import Excerpt, Recording
from earmark.datasets.synthetic import RATE_HZ
from tests.helpers import encode_media


def read_first_channel(path, excerpt=None):
    """Return the samples and their rate in Hz."""
    with open_stream(Recording("", str(path), excerpt=excerpt)) as stream:
        return np.concatenate(list(stream.blocks))[:, 0], stream.rate_hz


@pytest.mark.parametrize(
    ("filename", "codec", "options"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.m4a", "aac", {}),
        ("a.aac", "aac", {}),
        ("a.opus", "libopus", {"rate_hz": 48_000}),
        ("a.webm", "libopus", {"rate_hz": 48_000}),
        ("a.mp4", "aac", {"video": True, "delay_s": 2}),
        ("a.mkv", "flac", {"video": True}),
        ("a.wma", "wmav2", {}),
        ("a.ogg", None, {}),
    ],
)
def test_excerpt_matches_same_interval_of_whole_file(scene, tmp_path, filename, codec, options):
    path = tmp_path / filename
    if codec:
        encode_media(path, scene.samples, codec, **options)
    else:
        soundfile.write(path, scene.samples, RATE_HZ)
    all_samples, rate_hz = read_first_channel(path)
    max_lag_samples = rate_hz // 500  # Matroska timestamps have a resolution of 1 ms
    for start_s in 0.25, 1.5, 3.125, 5.5:
        samples, _ = read_first_channel(path, Excerpt(start_s, start_s + 1))
        assert len(samples) == rate_hz
        expected_start = round(start_s * rate_hz)
        starts = range(expected_start - max_lag_samples, expected_start + max_lag_samples)
        errors = [np.std(samples - all_samples[start : start + rate_hz]) for start in starts]
        assert min(errors) <= 0.4 * samples.std()  # AAC substitutes random noise for some bands
