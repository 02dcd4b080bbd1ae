import numpy as np

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.audio.resampling import resample_to_mono


def test_channels_with_opposite_polarity_do_not_cancel():
    samples = np.random.default_rng(0).normal(size=9000).astype(np.float32)
    with open_stream(create_recording(np.column_stack([samples, -samples]), 16_000)) as stream:
        mono = np.concatenate(list(resample_to_mono(stream, 16_000)))
    np.testing.assert_allclose(mono, samples, atol=1e-5)
