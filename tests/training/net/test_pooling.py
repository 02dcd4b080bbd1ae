import numpy as np
import pytest
import torch
from scipy.special import expit

from earmark import EarmarkError
from earmark.training.net.pooling import pool_max, resolve_pooling


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("max", 0.8),
        ("linear-softmax", (0.2**2 + 0.8**2) / (0.2 + 0.8)),
        ("log-sum-exp", expit(2 * np.log((0.5 + 2) / 2))),  # the odds' square roots are 1/2 and 2
        ("attention", expit(np.log(4) * (2 - 0.5) / 2.5)),
    ],
)
def test_pooling_matches_manual_calculation(name, expected):
    pooled = resolve_pooling(name)(1)(torch.tensor([[[0.2, 0.8]]]).logit())
    assert pooled.sigmoid().item() == pytest.approx(expected)


def test_resolve_pooling_imports_functions_and_instantiates_classes():
    assert resolve_pooling("earmark.training.net.pooling:pool_max")(3) is pool_max
    assert isinstance(resolve_pooling("torch.nn:Identity")(3), torch.nn.Identity)


@pytest.mark.parametrize("name", ["mean", "no_such_module:pool", "math:nothing", "math:pi"])
def test_resolve_pooling_rejects_invalid_name(name):
    with pytest.raises(EarmarkError, match=name):
        resolve_pooling(name)
