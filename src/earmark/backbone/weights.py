"""The backbone's weights in floating point, from which training starts."""

from importlib.resources import files

import numpy as np

from earmark.utils.types import FloatArray

WEIGHTS_FILENAME = "weights.npz"


def load_backbone_weights() -> dict[str, FloatArray]:
    """Return the state of a `Network`, without its class head."""
    with files(__package__).joinpath(WEIGHTS_FILENAME).open("rb") as file:
        return dict(np.load(file))
