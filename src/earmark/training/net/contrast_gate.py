"""Lowers a transient label's logits in the frames where no band exceeds its noise floor.

The context gate, a teacher and an encoder all confirm a label for a second or more at a time. This
gate keeps the pauses out of its events.
"""

import numpy as np
import torch
from torch import Tensor

from earmark.training.net.dataset import ExampleSet
from earmark.training.net.features import RecordingFeatures
from earmark.training.net.network import ConfiguredNetwork
from earmark.utils.types import BoolArray, FloatArray

# The gate is a sigmoid of the contrast: the highest smoothed level above the floor, in nats.
MIDPOINT_CONTRAST, GATE_SLOPE = 2.0, 2.5
MIN_GATE = 0.03

# The minimum mean gate within an example's transient events, and its ratio to that of all frames.
MIN_TRANSIENT_GATE, MIN_TRANSIENT_GATE_RATIO = 0.35, 1.2


class ContrastGatedNetwork(ConfiguredNetwork):
    """Multiplies the odds of the labels in `is_transient` by `compute_contrast_gate`."""

    is_transient: Tensor

    def __init__(self, network: ConfiguredNetwork, is_transient: BoolArray) -> None:
        super().__init__(network.network, network.context)
        device = next(network.parameters()).device
        self.register_buffer("is_transient", torch.from_numpy(is_transient).float().to(device))

    def forward(self, level: Tensor, floor: Tensor) -> Tensor:
        log_gate = self.context.logit_scale * compute_contrast_gate(level, floor).log()
        return super().forward(level, floor) + log_gate[..., None] * self.is_transient


def compute_contrast_gate(level: Tensor, floor: Tensor) -> Tensor:
    """Return (batch, frames), from `MIN_GATE` to 1, for inputs (batch, frames, bands)."""
    excess = level - floor
    sums = excess[..., :-2] + excess[..., 1:-1] + excess[..., 2:]
    padded = torch.cat([sums[:, :1], sums, sums[:, -1:]], 1)
    contrast = (padded[:, :-2] + sums + padded[:, 2:]).amax(2) / 9
    return MIN_GATE + (1 - MIN_GATE) * (GATE_SLOPE * (contrast - MIDPOINT_CONTRAST)).sigmoid()


def find_transient_labels(example_set: ExampleSet) -> BoolArray:
    """Return whether each label's pseudo-labelled events pass the gate in most of its examples.

    A stationary sound does not, because it raises the noise floor. Nor does a label without events.
    """
    votes = np.zeros(example_set.label_count, int)
    for example in example_set.examples:
        if masks := {label: m for label, m in example.get_event_masks().items() if m.any()}:
            gates = _read_contrast_gates(example.features)
            min_gate = max(MIN_TRANSIENT_GATE, MIN_TRANSIENT_GATE_RATIO * float(gates.mean()))
            for label, mask in masks.items():
                votes[label] += 1 if gates[mask].mean() > min_gate else -1
    return votes > 0


def _read_contrast_gates(features: RecordingFeatures) -> FloatArray:
    chunks = (torch.from_numpy(features.read_frames(c.start, c.stop)) for c in features.chunks)
    gates = [compute_contrast_gate(*frames.float()[None].unbind(2))[0] for frames in chunks]
    return torch.cat(gates).numpy()
