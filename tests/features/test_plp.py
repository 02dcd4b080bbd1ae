import numpy as np
import pytest
from scipy.signal import lfilter

from earmark.features.plp import PlpFrontEnd, compute_all_pole_cepstra


def test_all_pole_cepstrum_is_inverse_fft_of_log_spectrum():
    spectrum = np.abs(np.fft.rfft([1, -0.9, 0.5, -0.1], 256)) ** -2
    expected = np.fft.irfft(np.log(spectrum))[1:9]
    np.testing.assert_allclose(compute_all_pole_cepstra(spectrum[None], 8)[0], expected, atol=1e-8)


@pytest.mark.parametrize(("resonance_hz", "gain"), [(800, 1), (800, 1e-4), (2500, 1)])
def test_plp_envelope_peaks_at_resonance_for_any_gain(resonance_hz, gain):
    noise = np.random.default_rng(0).normal(size=16_000)
    denominator = [1, -2 * 0.98 * np.cos(2 * np.pi * resonance_hz / 16_000), 0.98**2]
    cepstra = PlpFrontEnd().compute_cepstra(gain * lfilter([1], denominator, noise), 16_000)
    log_envelope = np.fft.rfft([0, *cepstra.mean(axis=0)], 400).real  # on the Bark scale
    peak_hz = 600 * np.sinh(log_envelope.argmax() / 200 * np.arcsinh(8000 / 600))
    assert peak_hz == pytest.approx(resonance_hz, rel=0.1)
