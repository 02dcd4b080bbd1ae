import numpy as np
import pytest
import soundfile
from scipy.signal import butter, sosfilt

import earmark
from earmark.datasets.synthetic import RATE_HZ
from tests.helpers import GOLDEN_DIRECTORY, assert_same_events


def make_near_silence(kind):
    """Return 6 s with amplitudes of about one 16-bit step."""
    rng, sample_count = np.random.default_rng(0), 6 * RATE_HZ
    if kind == "isolated steps":
        return (rng.random(sample_count) < 2e-4) / 2**15
    dither = (rng.random(sample_count) - rng.random(sample_count)).round() / 2**15
    if kind == "shaped dither":
        return sosfilt(butter(12, 6500, "high", fs=RATE_HZ, output="sos"), dither)
    return dither


@pytest.mark.parametrize("model_name", ["demo.model", "mi-svm.model"])
@pytest.mark.parametrize(
    ("kind", "filename"),
    [
        ("isolated steps", "a.wav"),
        ("isolated steps", "a.mp3"),
        ("shaped dither", "a.mp3"),
        ("dither", "a.ogg"),
    ],
)
def test_near_silence_has_no_events(tmp_path, model_name, kind, filename):
    soundfile.write(tmp_path / filename, make_near_silence(kind), RATE_HZ)
    assert earmark.load(GOLDEN_DIRECTORY / model_name).detect(tmp_path / filename).events == []


def test_third_party_silent_mp3_has_no_candidates(model, shared_data):
    assert model.with_threshold(0).detect(shared_data / "odd-audio/silence_10s.mp3").events == []


@pytest.mark.parametrize(("gain_db", "subtype"), [(-30, "PCM_16"), (-60, "PCM_24"), (-90, "FLOAT")])
def test_quiet_audio_keeps_its_events(model, scene, scene_detections, tmp_path, gain_db, subtype):
    soundfile.write(tmp_path / "a.wav", scene.samples * 10 ** (gain_db / 20), RATE_HZ, subtype)
    assert_same_events(model.detect(tmp_path / "a.wav").events, scene_detections)
