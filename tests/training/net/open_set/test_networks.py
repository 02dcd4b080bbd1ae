from dataclasses import replace

import numpy as np
import torch

from earmark.inference.open_set.novel_class import CLUSTER_EMBEDDING_DIM
from earmark.training.net.network import Network
from earmark.training.net.open_set.networks import train_open_set_networks
from earmark.training.net.trainer import fit_network
from tests.training.net.helpers import (
    BAND_COUNT,
    TIME_SCALES,
    make_example_set,
    make_trainer_config,
)


def test_open_set_training_leaves_label_logits_unchanged(tmp_path):
    example_set = make_example_set(tmp_path).discard_estimates()
    first, *others = example_set.examples
    supervision = replace(first.supervision, unlabelled_superclasses=np.array([0]))
    example_set = replace(example_set, examples=[replace(first, supervision=supervision), *others])
    config, rng = make_trainer_config(), np.random.default_rng(0)
    fit = fit_network(example_set, config, TIME_SCALES, rng, map, Network)
    level, floor = torch.randn(2, 1, 100, BAND_COUNT)
    expected = fit.network.eval()(level, floor)

    has_label = np.array([[False, True]])
    networks = train_open_set_networks(fit, has_label, config, TIME_SCALES, rng, map)
    outputs = networks.build_final_network(fit.network).eval()(level, floor)
    assert outputs.shape == (1, 100, 2 + 2 + 1 + CLUSTER_EMBEDDING_DIM)
    assert torch.equal(outputs[..., :2], expected)
