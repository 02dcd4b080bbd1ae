import numpy as np
import pytest
import torch

import earmark
from earmark.backbone.weights import load_backbone_weights
from earmark.pretraining import pipeline
from earmark.pretraining.trainer import Pretrainer

OPTIONS = {"steps": 3, "batch_size": 16, "device": "cpu"}


@pytest.fixture(autouse=True)
def exported_networks(monkeypatch):
    """Replace the ONNX export, which takes several seconds and has its own tests."""
    networks = []
    monkeypatch.setattr(pipeline, "export_network", lambda network, _: networks.append(network))
    monkeypatch.setattr(pipeline, "quantize_network", lambda graph, frames: b"graph")
    return networks


def test_resumed_run_equals_uninterrupted_run(tmp_path, monkeypatch, exported_networks):
    monkeypatch.setattr(pipeline, "CHECKPOINT_INTERVAL_S", 0)
    earmark.pretrain(tmp_path / "whole", **OPTIONS)
    steps, take_step = [], Pretrainer.take_step

    def interrupt_third_call(self, step, lr_scale):
        steps.append(step)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return take_step(self, step, lr_scale)

    monkeypatch.setattr(Pretrainer, "take_step", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        earmark.pretrain(tmp_path / "resumed", **OPTIONS)
    with pytest.raises(earmark.EarmarkError, match="has `steps` 3, not 5"):
        earmark.pretrain(tmp_path / "resumed", **{**OPTIONS, "steps": 5})
    earmark.pretrain(tmp_path / "resumed", **OPTIONS)

    assert steps == [0, 1, 2, 2]
    whole, resumed = (network.state_dict() for network in exported_networks)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    with np.load(tmp_path / "resumed/weights.npz") as weights:
        assert weights.keys() == load_backbone_weights().keys()
        np.testing.assert_array_equal(weights["stem.0.weight"], whole["network.stem.0.weight"])


def test_foreign_checkpoint_is_kept(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"another program's")
    with pytest.raises(earmark.EarmarkError, match="not an unmodified output of earmark"):
        earmark.pretrain(tmp_path, **OPTIONS)
    assert (tmp_path / "checkpoint.pt").read_bytes() == b"another program's"


def test_batch_size_must_hold_whole_groups_of_classes(tmp_path):
    with pytest.raises(earmark.EarmarkError, match="`batch_size` must be a multiple of 16, not 24"):
        earmark.pretrain(tmp_path, batch_size=24)
