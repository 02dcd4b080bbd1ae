import numpy as np
import pytest

from earmark.audio.channels import mute_noisy_channels
from earmark.audio.resampling import resample_to_mono
from earmark.datasets.synthetic import RATE_HZ
from earmark.features.mel import FrontEnd
from tests.features.helpers import create_stream


def make_noise(deviation, sample_count):
    return np.random.default_rng(0).normal(0, deviation, sample_count).astype(np.float32)


def test_spectrogram_and_downmix_omit_noisy_channel(scene):
    stereo = np.column_stack([make_noise(0.3, len(scene.samples)), scene.samples])
    front_end = FrontEnd(50, 7000, 50, 0.04, 32)
    actual, expected = (
        np.concatenate(list(front_end.iter_spectrogram(create_stream(samples, RATE_HZ), map)))
        for samples in (stereo, scene.samples)
    )
    np.testing.assert_array_equal(actual, expected)
    mono = np.concatenate(list(resample_to_mono(create_stream(stereo, RATE_HZ), RATE_HZ)))
    np.testing.assert_allclose(mono, scene.samples / 2, atol=1e-6)


@pytest.mark.parametrize("other", ["hiss", "silence", "quieter copy", "quieter events"])
def test_channel_with_signal_is_never_muted(scene, other):
    second = {
        "hiss": make_noise(1e-4, len(scene.samples)),
        "silence": 0 * scene.samples,
        "quieter copy": scene.samples / 10,
        "quieter events": scene.samples[::-1] / 10,
    }[other]
    stereo = np.column_stack([scene.samples, second]).astype(np.float32)
    blocks = mute_noisy_channels(create_stream(stereo, RATE_HZ))
    np.testing.assert_array_equal(np.concatenate(list(blocks)), stereo)


def test_noisy_channel_stays_muted_between_events(scene):
    good = np.concatenate([scene.samples, make_noise(1e-3, 150 * RATE_HZ)])
    stereo = np.column_stack([good, make_noise(0.3, len(good))])
    samples = np.concatenate(list(mute_noisy_channels(create_stream(stereo, RATE_HZ))))
    assert len(samples) == len(good)
    assert not samples[:, 1].any()
