"""The options of each training method, with their defaults and validation.

Field names are the public option names. The CLI reads its defaults from here at startup, so this
module must not import NumPy, PyTorch or scikit-learn at the top level.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from earmark.utils.errors import EarmarkError, check_choices, check_range, format_option

if TYPE_CHECKING:
    from torch import Tensor

    from earmark.inference.scorers.segment import SegmentSettings

DEFAULT_METHOD = "net"
DEFAULT_SEED = 0
MAX_SEED = 2**63 - 1
DEFAULT_FOLD_COUNT = 4
DEFAULT_TEACHER_HOURS = 3

SVM_LOSSES = ("squared_hinge", "hinge")

# Reduces logits of shape (bags, labels, frames) to logits of shape (bags, labels).
type Pooling = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class ExecutorConfig:
    """Where per-recording work runs: on `jobs` local cores, or on the Dask `cluster`."""

    jobs: int | None = None
    cluster: str | None = None


@dataclass(frozen=True)
class NetConfig:
    """The options of the method "net". `earmark.train` describes them."""

    pooling: str | Pooling = "log-sum-exp"
    rounds: int = 2
    steps: int | None = None
    device: str | None = None
    encoder: str | os.PathLike[str] | None = None
    encoder_rate_hz: int | None = None
    class_list: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        check_range("rounds", self.rounds, 0, 1000)
        check_range("steps", self.steps, 1, 10**9)

    def to_dict(self) -> dict[str, object]:
        """Return the method's name and all of its options, under stable keys."""
        return {
            "method": "net",
            "pooling": self.pooling,
            "rounds": self.rounds,
            "steps": self.steps,
            "device": self.device,
            "encoder": None if self.encoder is None else os.fspath(self.encoder),
            "encoder_rate_hz": self.encoder_rate_hz,
            "class_list": None if self.class_list is None else os.fspath(self.class_list),
        }


@dataclass(frozen=True)
class SegmentalConfig:
    """The feature options that "mi-svm" and "bp-mil" share. `earmark.train` describes them."""

    features: str = "F+M"
    components: int = 64
    mfccs: int = 21
    frame_s: float = 0.02
    hop_s: float = 0.01
    segment_s: float = 1.0
    overlap: float = 0.5
    relevance: float = 0.3

    def __post_init__(self) -> None:
        from earmark.features.segments import FEATURE_TYPES

        check_choices([self.features], FEATURE_TYPES, "features")
        check_range("components", self.components, 1, 1024)
        check_range("mfccs", self.mfccs, 1, 128)
        check_range("frame_s", self.frame_s, 1e-4, 1)
        check_range("hop_s", self.hop_s, 1e-4, 1)
        check_range("segment_s", self.segment_s, self.hop_s, 600)
        check_range("overlap", self.overlap, 0, 0.95)
        check_range("relevance", self.relevance, 1e-3, 1e6)

    def to_dict(self) -> dict[str, object]:
        """Return all options, under stable keys. Subclasses add the method's name."""
        return {
            "features": self.features,
            "components": self.components,
            "mfccs": self.mfccs,
            "frame_s": self.frame_s,
            "hop_s": self.hop_s,
            "segment_s": self.segment_s,
            "overlap": self.overlap,
            "relevance": self.relevance,
        }


@dataclass(frozen=True)
class MiSvmConfig(SegmentalConfig):
    """The options of the method "mi-svm"."""

    C: float | None = None
    loss: str = "squared_hinge"
    positive_weight: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choices([self.loss], SVM_LOSSES, "loss")
        check_range("C", self.C, 1e-9, 1e6)
        check_range("positive_weight", self.positive_weight, 1e-3, 1e6)

    @property
    def classifier_settings(self) -> SegmentSettings:
        """The value of the key "settings" in a model file."""
        return {"C": self.C, "loss": self.loss, "positive_weight": self.positive_weight}

    def to_dict(self) -> dict[str, object]:
        return {"method": "mi-svm", **super().to_dict(), **self.classifier_settings}


@dataclass(frozen=True)
class BpMilConfig(SegmentalConfig):
    """The options of the method "bp-mil"."""

    hidden: int = 16
    learning_rate: float = 0.1
    schedule: str = "constant"
    epochs: int = 60

    def __post_init__(self) -> None:
        from earmark.mil.mlp import LR_SCHEDULES

        super().__post_init__()
        check_choices([self.schedule], LR_SCHEDULES, "schedule")
        check_range("hidden", self.hidden, 1, 8192)
        check_range("learning_rate", self.learning_rate, 1e-9, 100)
        check_range("epochs", self.epochs, 1, 100_000)

    @property
    def classifier_settings(self) -> SegmentSettings:
        """The value of the key "settings" in a model file."""
        return {
            "hidden": self.hidden,
            "learning_rate": self.learning_rate,
            "schedule": self.schedule,
            "epochs": self.epochs,
        }

    def to_dict(self) -> dict[str, object]:
        return {"method": "bp-mil", **super().to_dict(), **self.classifier_settings}


MethodConfig = NetConfig | MiSvmConfig | BpMilConfig

METHOD_CONFIGS: dict[str, type[MethodConfig]] = {
    "net": NetConfig,
    "mi-svm": MiSvmConfig,
    "bp-mil": BpMilConfig,
}


def build_method_config(method: str, arguments: Mapping[str, Any]) -> MethodConfig:
    """Return the config of `method` from a public function's `arguments`.

    An option that is None takes its default. An option of another method must be None, and
    arguments that belong to no method are ignored.
    """
    check_choices([method], METHOD_CONFIGS, "method")
    options_by_method = {
        name: [field.name for field in fields(config_class)]
        for name, config_class in METHOD_CONFIGS.items()
    }
    all_options = set().union(*options_by_method.values())
    supported_options = options_by_method[method]
    values = {
        option: value
        for option, value in arguments.items()
        if option in all_options and value is not None
    }
    for option in values:
        if option not in supported_options:
            raise EarmarkError(
                f"the method {method} does not support {format_option(option)}. "
                f"Its options are: {', '.join(map(format_option, supported_options))}"
            )
    return METHOD_CONFIGS[method](**values)
