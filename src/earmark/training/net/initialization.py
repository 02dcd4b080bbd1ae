"""The weights from which the label network starts, unless training continues from a model."""

import torch
from torch import nn

from earmark.backbone.weights import load_backbone_weights
from earmark.training.net.network import Network

# Weight decay has shrunk the backbone's activations, on which a class head would learn slowly.
ACTIVATION_SCALE = 4.0


@torch.no_grad()
def create_initial_network(band_count: int, label_count: int) -> Network:
    """Return the backbone with a new class head, drawn from PyTorch's global generator."""
    network = Network(band_count, label_count)
    weights = {name: torch.from_numpy(values) for name, values in load_backbone_weights().items()}
    network.load_state_dict(network.state_dict() | weights)
    _scale_activations(network)
    # The part that both frames share is the backbone's activity, which belongs to no label.
    for parameter in network.subframe_head.parameters():
        parameter.sub_(parameter.mean(0))
    return network


def _scale_activations(network: Network) -> None:
    """Multiply the output of each pretrained hidden layer by `ACTIVATION_SCALE`."""
    for name, module in network.named_modules():
        if isinstance(module, nn.BatchNorm2d) and not name.startswith("long_context_block."):
            module.weight.mul_(ACTIVATION_SCALE)
            module.bias.mul_(ACTIVATION_SCALE)
            if not name.startswith("stem."):  # its input is scaled too
                module.get_buffer("running_mean").mul_(ACTIVATION_SCALE)
                module.get_buffer("running_var").mul_(ACTIVATION_SCALE**2)
    network.subframe_head.weight.div_(ACTIVATION_SCALE)
