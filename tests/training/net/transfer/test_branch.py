"""A stored graph of the first release is the reference for the recovered and the merged network."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

import earmark
from earmark.audio.decoding import open_stream
from earmark.audio.discovery import create_recording
from earmark.datasets.synthetic import RATE_HZ
from earmark.features.noise_floor import compute_log_levels
from earmark.inference.scorers.onnx import OnnxScorer
from earmark.training.initial_model import InitialModel
from earmark.training.net.network import ConfiguredNetwork, ContextConfig
from earmark.training.net.trainer import Trainer
from earmark.training.net.transfer.branch import LONG_CONTEXT, BranchNetwork
from earmark.training.net.transfer.graph import read_networks
from earmark.training.net.transfer.mixer import LogitMixer, MixedNetwork, compute_branch_weight
from earmark.training.net.transfer.replay import SoundSynthesizer
from tests.helpers import GOLDEN_DIRECTORY
from tests.training.net.helpers import (
    COMPUTE,
    HIGH_BANDS,
    LOW_BANDS,
    BandDetector,
    make_example_set,
)

GATED_CONTEXT = ContextConfig(use_long_context=True, use_context_gating=True)


@pytest.fixture(autouse=True)
def use_stored_context_gate(monkeypatch):
    """Gate as the stored model's graph does: by the highest probability in the long context."""

    def compute_gate(logits):
        smoothed = functional.avg_pool2d(logits, (1, 5), 1, (0, 2), count_include_pad=False)
        maxima = functional.max_pool2d(functional.pad(smoothed.sigmoid(), (47, 8)), (1, 56), 1)
        return maxima.clamp(min=0.02).log()

    monkeypatch.setattr("earmark.training.net.network._compute_context_gate", compute_gate)
    monkeypatch.setattr("earmark.training.net.network.GATED_LOGIT_SCALE", 1.0)


@pytest.fixture(scope="module")
def stored_model():
    """Has the labels bark, chirp, engine, hiss and trill."""
    return earmark.load(GOLDEN_DIRECTORY / "net.model")


@pytest.fixture(scope="module")
def frames(stored_model, scene):
    with open_stream(create_recording(scene.samples, RATE_HZ, None)) as stream:
        power = np.concatenate(list(stored_model.scorer.front_end.iter_spectrogram(stream, map)))
    return torch.from_numpy(np.stack(compute_log_levels(power[:960]), 1))


def run_scorer(scorer, frames):
    return scorer.run_network(frames[:, 0].numpy(), frames[:, 1].numpy())


def recover_network(model, labels, branch_index=0):
    stored = read_networks(model.scorer.onnx_bytes, model.labels)[branch_index]
    return BranchNetwork(stored, model.scorer.front_end.band_count, labels).eval()


@torch.no_grad()
@pytest.mark.parametrize("contrast", [1, 5], ids=["typical", "saturating"])
def test_recovered_network_matches_quantized_graph(stored_model, frames, contrast):
    level, floor = frames.unbind(1)
    frames = torch.stack([floor + contrast * (level - floor), floor], 1)
    network = recover_network(stored_model, ["trill", "new", "bark"])
    network.restore_normalization(frames[None])
    logits = network(*frames[None].unbind(2), GATED_CONTEXT)[0].numpy()
    expected = run_scorer(stored_model.scorer, frames)[:, [4, 0]]
    assert np.median(np.abs(logits[:, [0, 2]] - expected)) < 0.15 < 1 < expected.std()


def test_training_starts_at_stored_outputs_and_changes_no_trunk_weight(stored_model, frames):
    network = recover_network(stored_model, stored_model.labels)
    network.dropout.p, windows = 0, frames.view(5, 192, 2, -1)
    expected = network(*windows.unbind(2), LONG_CONTEXT).transpose(1, 2)
    network.restore_normalization(windows)
    initial_state = {name: value.clone() for name, value in network.state_dict().items()}
    trainer = Trainer(network, COMPUTE)
    logits = trainer.compute_logits(windows, LONG_CONTEXT)
    torch.testing.assert_close(logits, expected, atol=0.05, rtol=0)
    trainer.take_step(logits.mean(), 1)
    changed_layers = {
        name.split(".")[0]
        for name, value in network.state_dict().items()
        if not torch.equal(value, initial_state[name])
    }
    assert changed_layers.isdisjoint(["stem", "spectral_blocks"])
    assert changed_layers.issuperset(["projection", "temporal_blocks", "class_head"])


def test_appended_branches_share_the_trunk_and_mix_logits(stored_model, frames):
    """Each branch is the stored graph itself, with other labels for its five outputs."""
    bark, chirp, engine, hiss, trill = run_scorer(stored_model.scorer, frames).T
    model = stored_model
    for labels, weights in (
        (["a", "b", "c", "hiss", "z"], [1, 1, 1, 0.5, 1]),
        (["f", "e", "d", "c", "b"], [1, 1, 1, 0.75, 0.75]),
    ):
        initial = InitialModel(model, labels)
        suppressing_logits = np.full((5, len(model.labels)), np.inf)
        suppressing_logits[0, model.labels.index("trill")] = -3
        mixer = LogitMixer(initial, np.array(weights), suppressing_logits)
        onnx_bytes = mixer.export_graph(stored_model.scorer.onnx_bytes)
        scorer = OnnxScorer(model.scorer.front_end, onnx_bytes)
        model = replace(model, labels=tuple(initial.labels), scorer=scorer)
    expected = {
        "a": bark - np.logaddexp(0, trill + 3),
        "b": 0.25 * chirp + 0.75 * trill,
        "bark": bark,
        "c": 0.25 * engine + 0.75 * hiss,
        "chirp": chirp,
        "d": engine,
        "e": chirp,
        "engine": engine,
        "f": bark - np.logaddexp(0, trill + 3),
        "hiss": hiss,
        "trill": trill,
        "z": trill,
    }
    assert model.labels == tuple(expected)
    np.testing.assert_allclose(run_scorer(scorer, frames).T, list(expected.values()), atol=1e-4)

    graph = onnx.load_from_string(onnx_bytes)
    onnx.checker.check_model(graph)
    assert sum(node.op_type == "Conv" for node in graph.graph.node) == 4 + 3 * 12
    branch = ConfiguredNetwork(recover_network(model, labels, branch_index=2), GATED_CONTEXT)
    with torch.no_grad():
        logits = MixedNetwork(branch, mixer)(*frames[None].unbind(2))[0].numpy()
    assert np.abs(logits.T - [expected[label] for label in labels]).mean() < 0.15


@pytest.mark.parametrize(("sign", "expected"), [(1, 4 / 20), (-1, 4 / 5)])
def test_branch_weight_is_higher_if_initial_model_fails(sign, expected):
    is_tagged = np.arange(10) < 4
    assert compute_branch_weight(sign * is_tagged.astype(float), is_tagged) == pytest.approx(
        expected
    )


def test_synthesized_sounds_are_in_the_bands_of_their_label(tmp_path):
    torch.manual_seed(0)
    examples = make_example_set(tmp_path).examples
    synthesizer = SoundSynthesizer(examples, 2, COMPUTE, np.random.default_rng(0))
    network, label_indices = BandDetector(LOW_BANDS, HIGH_BANDS), torch.tensor([0, 1]).repeat(40)
    sounds = synthesizer.synthesize_sounds(network, label_indices)
    low_peaks, high_peaks = (sounds[..., bands].amax((1, 2)) for bands in (LOW_BANDS, HIGH_BANDS))
    assert ((high_peaks > low_peaks) == label_indices).sum() >= 64  # 40 by chance
