import numpy as np

from earmark.features.noise_floor import compute_log_levels


def test_noise_floor_ignores_event_and_dropout():
    power = np.ones((900, 4), np.float32)
    power[200:400] = 100
    power[600:640] = 0
    levels = compute_log_levels(power)
    np.testing.assert_allclose(levels.floor, 0, atol=1e-6)
    assert np.isfinite(levels.level).all()
