import numpy as np

from earmark.datasets.synthetic import RATE_HZ, make_scene
from earmark.features import noise_floor
from earmark.inference.scorers import onnx


def test_logits_are_independent_of_block_size(model, scene, monkeypatch):
    expected = model.score(scene.samples, RATE_HZ).logits
    monkeypatch.setattr(onnx, "NETWORK_BLOCK_FRAMES", 74)
    np.testing.assert_allclose(model.score(scene.samples, RATE_HZ).logits, expected, atol=1e-3)


def test_logits_depend_only_on_declared_context(model, scene):
    padding_s = 100
    padding = make_scene(np.random.default_rng(1), padding_s, class_count=5).samples * 5
    unpadded = model.score(scene.samples, RATE_HZ)
    padded = model.score(np.concatenate([padding, scene.samples, padding]), RATE_HZ)
    left_context = onnx.NETWORK_LEFT_CONTEXT_FRAMES + noise_floor.LEFT_CONTEXT_FRAMES
    right_context = onnx.NETWORK_RIGHT_CONTEXT_FRAMES + noise_floor.RIGHT_CONTEXT_FRAMES
    frames = np.arange(left_context + 1, len(unpadded.logits) - right_context - 1)
    assert len(frames) > 100
    np.testing.assert_allclose(
        padded.logits[frames + padding_s * padded.frames_per_s], unpadded.logits[frames], atol=1e-3
    )
