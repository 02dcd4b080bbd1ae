from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import earmark
from earmark.audio.discovery import create_recording
from earmark.features.mel import FrontEnd
from earmark.inference.audio_profile import build_audio_profile, sample_excerpts
from tests.helpers import read_tsv

RATE_HZ = 16_000
FRONT_END = FrontEnd(100, 4000, 50, 0.04, 32)


def create_clips(tone_amplitude, pole=0.0, gain=1.0, rate_hz=RATE_HZ):
    """Return six clips of noise with a tone in the middle. `pole` colours the noise."""
    rng, times_s = np.random.default_rng(0), np.arange(2 * rate_hz) / rate_hz
    tone = tone_amplitude * np.sin(2 * np.pi * 1000 * times_s) * (abs(times_s - 1) < 0.2)
    noises = lfilter([1 - pole], [1, -pole], rng.normal(0, 0.002, (6, len(times_s))))
    return list(gain * (noises + tone))


def summarize_clips(clips, rate_hz=RATE_HZ, front_end=FRONT_END):
    return sample_excerpts([create_recording(clip, rate_hz) for clip in clips], front_end, 6, map)


@pytest.fixture(scope="module")
def profile():
    return build_audio_profile(summarize_clips(create_clips(0.3)))


def test_gain_and_sample_rate_make_no_difference(profile):
    assert not profile.describe_difference(summarize_clips(create_clips(0.3, gain=0.01)))
    assert not profile.describe_difference(summarize_clips(create_clips(0.5, rate_hz=4000), 4000))


def test_peak_snr_follows_the_amplitude():
    loud, faint = (summarize_clips(create_clips(amplitude))[0] for amplitude in (0.3, 0.03))
    assert loud.peak_snr_db - faint.peak_snr_db == pytest.approx(20, abs=0.5)


def test_faint_sounds_and_other_noise_are_differences(profile):
    faint = profile.describe_difference(summarize_clips(create_clips(0.003)))
    assert "fainter" in faint
    assert "spectrum" not in faint
    coloured = profile.describe_difference(summarize_clips(create_clips(0.3, pole=0.98)))
    assert coloured == "its background noise has another spectrum"


def test_profile_covers_a_small_second_source():
    faint = summarize_clips(create_clips(0.003))
    profile = build_audio_profile(20 * summarize_clips(create_clips(0.3)), faint)
    assert not profile.describe_difference(faint)


def test_silence_has_no_profile():
    assert build_audio_profile(summarize_clips([np.zeros(RATE_HZ)])) is None


@pytest.mark.parametrize(("tone_amplitude", "warning_count"), [(0.3, 0), (0.003, 1)])
def test_saved_model_warns_about_unlike_audio(
    model, tmp_path, caplog, tone_amplitude, warning_count
):
    excerpts = summarize_clips(create_clips(0.3), front_end=model.scorer.front_end)
    replace(model, audio_profile=build_audio_profile(excerpts)).save(tmp_path / "a.model")
    (tmp_path / "in").mkdir()
    for index, clip in enumerate(create_clips(tone_amplitude)):
        soundfile.write(tmp_path / f"in/{index}.wav", clip, RATE_HZ)
    earmark.load(tmp_path / "a.model").detect_all(tmp_path / "in", tmp_path / "out", jobs=1)
    assert caplog.text.count("unlike the model's training audio") == warning_count
    assert (tmp_path / "out/warnings.tsv").exists() == bool(warning_count)
    if warning_count:
        assert "fainter" in read_tsv(tmp_path / "out/warnings.tsv").warning.item()
