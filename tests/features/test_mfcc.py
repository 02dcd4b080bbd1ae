import librosa
import numpy as np
import pytest

from earmark.features.mfcc import Cepstra


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_mfccs_match_librosa(scene, rate_hz):
    samples = scene.samples[: 2 * rate_hz]
    window_samples, hop_samples = rate_hz // 50, rate_hz // 100
    # earmark divides the spectrum by the window size, and centers its frames half a hop later.
    mel_power = librosa.feature.melspectrogram(
        y=samples[hop_samples // 2 :] / window_samples,
        sr=rate_hz,
        n_fft=window_samples,
        hop_length=hop_samples,
        n_mels=40,
        fmin=50,
        htk=True,
    )
    mel_db = librosa.power_to_db(mel_power, amin=1e-30, top_db=None)
    expected = librosa.feature.mfcc(S=mel_db, n_mfcc=21).T
    actual = Cepstra(low_hz=50, high_hz=rate_hz / 2).of(samples, rate_hz)
    assert actual.shape == (200, 21)
    np.testing.assert_allclose(actual[1:199], expected[1:199], atol=0.01)
