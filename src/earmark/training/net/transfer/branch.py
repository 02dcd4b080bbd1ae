"""A trainable copy of a stored network, whose trunk (the layers over frequency) is frozen."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from earmark.training.initial_model import InitialModel
from earmark.training.net.config import ComputeConfig
from earmark.training.net.dataset import TrainingExample, TrainingStage
from earmark.training.net.network import ConfiguredNetwork, ContextConfig, Network
from earmark.training.net.onnx_export import ungroup_stem_weight
from earmark.training.net.sampler import WindowSampler
from earmark.training.net.transfer.graph import (
    TRUNK_LAYER_COUNT,
    StoredConvolution,
    StoredNetwork,
    read_networks,
)
from earmark.training.net.transfer.replay import SoundSynthesizer, replay_sounds

STATISTICS_BATCH_COUNT = 4
REPLAYED_SOUND_COUNT = 384  # divided among the kept labels, but at least one for each
LONG_CONTEXT = ContextConfig(use_long_context=True)


class BranchNetwork(Network):
    """A `Network` for `labels` with the weights of `stored`. A label that it lacks gets a new row.

    The trunk saturates like the quantized trunk, which replaces it in the exported graph.
    In training mode, `replayed_sounds` are mixed into the input, without a label.
    """

    replayed_sounds: Tensor | None = None

    @torch.no_grad()
    def __init__(self, stored: StoredNetwork, band_count: int, labels: Sequence[str]) -> None:
        super().__init__(band_count, len(labels))
        layers = [self.stem, *self.spectral_blocks, self.projection]
        layers += [layer for block in self.temporal_blocks for layer in block.children()]
        # A network that was trained without pseudo-labels has no weights for the long context.
        layers.append(self.long_context_block)
        for layer, convolution in zip(layers, stored.hidden_layers, strict=False):
            _load_layer(layer, convolution, is_stem=layer is self.stem)
        _load_layer(self.subframe_head, stored.subframe_head)
        rows, head = {label: row for row, label in enumerate(stored.labels)}, stored.class_head
        for index, label in enumerate(labels):
            if label in rows:
                self.class_head.weight[index] = torch.from_numpy(head.weight[rows[label]])
                self.class_head.get_parameter("bias")[index] = float(head.bias[rows[label]])

        self.stem.register_forward_pre_hook(partial(_clamp_input, stored.trunk_ranges[0]))
        for index, block in enumerate(layers[:TRUNK_LAYER_COUNT]):
            block.set_submodule("2", nn.Hardtanh(*stored.trunk_ranges[index + 1], inplace=True))
            block.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.stem.eval()
        self.spectral_blocks.eval()
        return self

    def compute_embeddings(self, level: Tensor, floor: Tensor, context: ContextConfig) -> Tensor:
        if self.training and self.replayed_sounds is not None:
            level = replay_sounds(level, floor, self.replayed_sounds)
        return super().compute_embeddings(level, floor, context)

    @torch.no_grad()
    def restore_normalization(self, frames: Tensor) -> None:
        """Set the trainable layers' batch statistics from `frames`, without changing the outputs.

        `frames` has the shape (windows, frames, 2, bands).
        """
        hooks = [
            module.register_forward_pre_hook(_adopt_statistics)
            for module in self.modules()
            if isinstance(module, nn.BatchNorm2d) and module.weight.requires_grad
        ]
        level, floor = frames.unbind(2)
        self.eval().compute_embeddings(level, floor, LONG_CONTEXT)
        for hook in hooks:
            hook.remove()


def create_branch(
    initial: InitialModel,
    examples: Sequence[TrainingExample],
    compute: ComputeConfig,
    rng: np.random.Generator,
    band_count: int,
    label_count: int,
) -> BranchNetwork:
    """Return a copy of the latest branch among those that have the most trained labels.

    If all trained labels are new, that is the first branch, which is usually the most general.
    """
    networks = read_networks(initial.scorer.onnx_bytes, initial.model.labels)
    shared_counts = [
        len({*stored.labels}.intersection(initial.trained_labels)) for stored in networks
    ]
    _, index = max((count, index if count else 0) for index, count in enumerate(shared_counts))
    branch = BranchNetwork(networks[index], band_count, initial.trained_labels)
    sampler = WindowSampler(examples, label_count, TrainingStage.WEAK_LABELS, rng)
    batches = [sampler.sample_batch(2, torch.device("cpu")) for _ in range(STATISTICS_BATCH_COUNT)]
    branch.restore_normalization(torch.cat([batch.frames for batch in batches]))
    if initial.kept_labels:
        synthesizer = SoundSynthesizer(examples, label_count, compute, rng)
        branch.replayed_sounds = _synthesize_labels(
            initial.kept_labels, networks, band_count, synthesizer
        )
    return branch


def _synthesize_labels(
    labels: Sequence[str],
    networks: Sequence[StoredNetwork],
    band_count: int,
    synthesizer: SoundSynthesizer,
) -> Tensor:
    """Return equally many sounds of each of `labels`, from the first of `networks` that has it."""
    sounds_per_label = max(REPLAYED_SOUND_COUNT // len(labels), 1)
    remaining_labels, sounds = set(labels), []
    for stored in networks:
        rows = [row for row, label in enumerate(stored.labels) if label in remaining_labels]
        remaining_labels.difference_update(stored.labels)
        if rows:
            network = BranchNetwork(stored, band_count, stored.labels)
            label_indices = torch.tensor(rows).repeat(sounds_per_label)
            sounds.append(
                synthesizer.synthesize_sounds(
                    ConfiguredNetwork(network, LONG_CONTEXT), label_indices
                )
            )
    return torch.cat(sounds)


def _load_layer(layer: Any, stored: StoredConvolution, *, is_stem: bool = False) -> None:
    """Copy `stored` to a convolution, or to a block that also has batch normalization."""
    weight, bias = torch.from_numpy(stored.weight), torch.from_numpy(stored.bias)
    if is_stem:
        weight = ungroup_stem_weight(weight, layer[0])
    if isinstance(layer, nn.Conv2d):
        layer.weight.copy_(weight)
        if layer.bias is not None:
            layer.bias.copy_(bias)
        return
    # The size of Muon's updates is fixed, so each kernel gets a unit norm.
    norms = weight.flatten(1).norm(dim=1).clamp(min=1e-8)
    layer[0].weight.copy_(weight / norms.view(-1, 1, 1, 1))
    layer[1].weight.copy_(norms)
    layer[1].bias.copy_(bias[: len(weight)])


def _clamp_input(limits: tuple[float, float], _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].clamp(*limits)


def _adopt_statistics(normalization: Any, inputs: tuple[Tensor]) -> None:
    """Give a new batch normalization the statistics of `inputs`, and cancel them in its weights."""
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    normalization.running_mean.copy_(mean)
    normalization.running_var.copy_(variance)
    normalization.bias += normalization.weight * mean
    normalization.weight *= (variance + normalization.eps).sqrt()
