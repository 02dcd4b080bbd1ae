import numpy as np
import pytest

import earmark
from earmark.datasets.synthetic import RATE_HZ
from earmark.features.masking import find_masked_frames
from tests.helpers import GOLDEN_DIRECTORY, assert_same_events


def make_noise(scene, level_db):
    """Return white noise at `level_db` relative to the scene's RMS."""
    deviation = scene.samples.std() * 10 ** (level_db / 20)
    return np.random.default_rng(0).normal(0, deviation, len(scene.samples))


@pytest.mark.parametrize("level_db", [-50, 10, 20, 50])
@pytest.mark.parametrize("layout", ["sn", "ns", "nnsn"])
def test_noisy_channel_masks_no_events(model, scene, scene_detections, level_db, layout):
    noise = make_noise(scene, level_db)
    channels = [
        scene.samples if name == "s" else np.roll(noise, 999 * i) for i, name in enumerate(layout)
    ]
    assert_same_events(model.detect(np.stack(channels), RATE_HZ).events, scene_detections)


def test_hum_masks_no_events(model, scene, scene_detections):
    phases = 2 * np.pi * 50 * np.arange(len(scene.samples)) / RATE_HZ
    buzz = sum(np.sin(harmonic * phases) / harmonic for harmonic in range(1, 150))
    events = model.detect(np.stack([scene.samples, buzz]), RATE_HZ).events
    for expected in scene_detections:
        assert any(
            e.label == expected.label and abs(e.onset_s - expected.onset_s) < 0.05 for e in events
        )


def test_noisy_channel_keeps_open_set_fields_in_detect_and_listen(scene):
    model = earmark.load(GOLDEN_DIRECTORY / "demo.model")
    expected = model.detect(scene.samples, RATE_HZ).events
    stereo = np.column_stack([make_noise(scene, 30), scene.samples])
    live_events = sorted(model.listen(np.array_split(stereo, 50), RATE_HZ))
    for events in model.detect(stereo, RATE_HZ).events, live_events:
        assert_same_events(events, expected, tolerance_s=0)
        assert [e.general for e in events] == pytest.approx([e.general for e in expected], abs=1e-3)


def test_only_sustained_noise_masks_the_other_channel():
    power = np.ones((1500, 2, 96), np.float32)
    power[:, 0] = 3  # an ordinary imbalance
    power[200:250, 0] = 1000  # an event
    power[600:904, 0] = 1000
    is_masked = find_masked_frames(power)
    assert not is_masked[:, 0].any()
    assert is_masked[600:904, 1].all()
    assert not is_masked[:590, 1].any() and not is_masked[910:, 1].any()
