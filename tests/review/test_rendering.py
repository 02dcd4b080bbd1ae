import io

import numpy as np
import pytest
import soundfile
from PIL import Image

from earmark.audio.fingerprint import compute_file_fingerprint
from earmark.core.bands import FrequencyBand
from earmark.review import rendering
from earmark.storage.records import RecordingResult
from tests.helpers import add_guano_metadata

RATE_HZ = 250_000
CALL_HZ = 45_000
BAND = FrequencyBand(30_000, CALL_HZ, 70_000)
INTERVAL_S = (2, 2.4)


@pytest.fixture(params=[1, 10], ids=["real time", "time expanded"])
def bat_recording(request, tmp_path):
    """Three seconds of silence with a tone from 2.08 to 2.12 s."""
    time_expansion, path = request.param, tmp_path / "bat.wav"
    time_s = np.arange(3 * RATE_HZ) / RATE_HZ
    samples = np.sin(2 * np.pi * CALL_HZ * time_s) * (abs(time_s - 2.1) < 0.02)
    soundfile.write(path, samples / 2, RATE_HZ // time_expansion)
    add_guano_metadata(path, TE=time_expansion)
    return RecordingResult(
        path=str(path),
        name=path.name,
        digest=compute_file_fingerprint(str(path)).digest,
        duration_s=3,
        rate_hz=RATE_HZ,
        time_expansion=time_expansion,
    )


def test_ultrasonic_call_is_played_ten_times_slower(bat_recording):
    content = rendering.render_audio(bat_recording, None, INTERVAL_S, rendering.get_slowdown(BAND))
    samples, playback_s = np.frombuffer(content, "<f4"), 4
    assert len(samples) == pytest.approx(playback_s * rendering.PLAYBACK_RATE_HZ, abs=2)
    peak_hz = np.abs(np.fft.rfft(samples)).argmax() / playback_s
    assert peak_hz == pytest.approx(CALL_HZ / 10, abs=5)


def test_ultrasonic_call_is_drawn_at_its_time_and_frequency(bat_recording):
    content = rendering.render_spectrogram(bat_recording, None, INTERVAL_S, BAND, width_px=200)
    pixels = np.asarray(Image.open(io.BytesIO(content)))
    brightest_row = pixels.sum(axis=1).argmax()
    row_frequencies_hz = rendering.get_display_front_end(BAND, RATE_HZ).centers_hz[::-1]
    assert row_frequencies_hz[brightest_row] == pytest.approx(CALL_HZ, rel=0.02)
    bright_columns = np.flatnonzero(pixels[brightest_row] > 200)
    assert bright_columns[[0, -1]] == pytest.approx([40, 60], abs=2)
