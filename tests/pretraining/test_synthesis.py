import numpy as np
import pytest
import torch

from earmark.core.recording import AudioStream
from earmark.features.front_end_selection import build_front_end
from earmark.pretraining.front_ends import measure_front_end
from earmark.pretraining.sound_classes import LAYER_COUNT, PARAMETERS
from earmark.pretraining.synthesis import render_sounds
from earmark.utils.arrays import find_true_runs

STEADY_TONE = {
    "duration": 10,
    "gap": 2,
    "syllable_count": 64,
    "motif_size": 1,
    "vibrato_period": 1,
    "tremolo_period": 1,
    "attack": 0.01,
    "release": 0.01,
    "harmonic_rolloff": 2,  # the amplitude of harmonic k is 1 / k
    "partial_exponent": 1,
    "noise_level": -30,
    "layer_level": -30,
}


def render_tone(front_end, band):
    """Return the power of a train of harmonic tones with the fundamental at `band`."""
    values = {**STEADY_TONE, "pitch": band / (front_end.band_count - 1)}
    sounds = {
        name: torch.full((1, LAYER_COUNT, parameter.size), float(values.get(name, 0)))
        for name, parameter in PARAMETERS.items()
    }
    model = measure_front_end(front_end, np.random.default_rng(0), torch.device("cpu"))
    torch.manual_seed(0)
    return render_sounds(sounds, torch.tensor([True]), model, 128)[0].numpy()


@pytest.mark.parametrize(("high_hz", "frames_per_s"), [(500, 50), (12_000, 100), (120_000, 800)])
def test_rendered_spectrum_matches_spectrogram_of_waveform(high_hz, frames_per_s):
    front_end, rate_hz = build_front_end(0, high_hz, frames_per_s), 4 * high_hz
    fundamental_hz = front_end.centers_hz[25]
    numbers = np.arange(1, rate_hz / 2 // fundamental_hz)
    times_s = np.arange(32 * rate_hz // frames_per_s) / rate_hz
    samples = np.sin(2 * np.pi * fundamental_hz * np.outer(times_s, numbers)) @ (1 / numbers)
    stream = AudioStream("tone", rate_hz, iter([samples.astype(np.float32)[:, None]]))
    expected = np.concatenate(list(front_end.iter_spectrogram(stream, map)))[16]

    rendered = render_tone(front_end, 25).max(axis=0)

    np.testing.assert_allclose(
        np.sqrt(rendered / rendered.max()), np.sqrt(expected / expected.max()), atol=0.15
    )


def test_syllables_have_given_duration_and_period():
    power = render_tone(build_front_end(0, 12_000, 100), 40)[:, 40]
    runs = find_true_runs(power > power.max() / 4)[1:-1]
    assert len(runs) >= 2
    np.testing.assert_allclose(runs[:, 1] - runs[:, 0], 10, atol=1)
    np.testing.assert_array_equal(np.diff(runs[:, 0]), 30)
