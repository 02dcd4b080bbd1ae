import torch

from earmark.backbone.weights import load_backbone_weights
from earmark.features.front_end_selection import SELECTED_BAND_COUNT
from earmark.training.net.initialization import ACTIVATION_SCALE, create_initial_network
from earmark.training.net.network import SHORT_CONTEXT, Network


@torch.no_grad()
def test_initial_network_has_scaled_backbone_embeddings_and_detects_no_label():
    torch.manual_seed(0)
    network = create_initial_network(SELECTED_BAND_COUNT, 5).eval()
    backbone = Network(SELECTED_BAND_COUNT, 1).eval()
    weights = {name: torch.from_numpy(values) for name, values in load_backbone_weights().items()}
    backbone.load_state_dict(weights, strict=False)
    level, floor = torch.zeros(2, 1, 200, SELECTED_BAND_COUNT)
    level[:, 80:120, 40:44] = 6
    torch.testing.assert_close(
        network.compute_embeddings(level, floor, SHORT_CONTEXT) / ACTIVATION_SCALE,
        backbone.compute_embeddings(level, floor, SHORT_CONTEXT),
        atol=0.01,
        rtol=0.01,
    )
    assert network(level, floor, SHORT_CONTEXT).mean(1).max() < -2
