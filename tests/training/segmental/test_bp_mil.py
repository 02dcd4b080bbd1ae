import pytest

from earmark import EarmarkError
from tests.training.segmental.helpers import train_on_two_scenes


def test_strong_labels_are_rejected():
    with pytest.raises(EarmarkError, match="tags only"):
        train_on_two_scenes([["a"], []], method="bp-mil", times={"array 0": [(1, 2, "a")]})


def test_model_above_size_limit_is_rejected():
    with pytest.raises(EarmarkError, match="1 GiB"):
        train_on_two_scenes([["a"], ["b"]], method="bp-mil", components=1024, hidden=8192)
