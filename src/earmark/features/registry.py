"""The pretrained models that are known by name. docs/encoders.md gives the source of each fact."""

import re
from dataclasses import dataclass, field

from earmark.features.backends import import_hub_client
from earmark.features.downloads import HubSource, KaggleSource, RemoteFile, UrlSource
from earmark.features.processing import DEFAULT_TARGET_PEAK, PROCESSING_VERSION, Processing
from earmark.utils.imports import require_extra


@dataclass(frozen=True)
class FileLayout:
    """What identifies a model's other exports, and custom classifiers on its backbone."""

    embedding_size: int | None = None  # None matches any size
    output_names: frozenset[str] = frozenset()  # among others
    has_variable_input: bool = False


@dataclass(frozen=True, kw_only=True)
class PretrainedModel:
    """A pretrained classifier. It has either `weights` and `layouts`, or a `hub_name`.

    Attributes:
        name: The value to pass instead of a path.
        description: What it recognizes.
        class_count: The number of its outputs; 0 for a zero-shot model.
        size_mb: The approximate size of the download, in megabytes.
        class_list: The names of its outputs.
        common_names: Another class list, for common names that `class_list` lacks.
    """

    name: str
    description: str
    licence: str
    rate_hz: int
    window_samples: int
    class_count: int
    size_mb: int
    processing: Processing = field(default=Processing(PROCESSING_VERSION, DEFAULT_TARGET_PEAK))
    aliases: tuple[str, ...] = ()
    hub_name: str | None = None
    weights: RemoteFile | None = None
    layouts: tuple[FileLayout, ...] = ()
    class_list: RemoteFile | None = None
    common_names: RemoteFile | None = None

    @property
    def window_s(self) -> float:
        return self.window_samples / self.rate_hz

    @property
    def digest(self) -> str | None:
        """The SHA-256 of the weights file, if its authors publish one."""
        return self.weights.sha256 if self.weights else None

    def is_downloaded(self) -> bool:
        """Return whether the weights are in this machine's cache. Makes no request."""
        with require_extra("encoders", "A pretrained model"):
            if self.weights:
                return self.weights.cache_path.is_file()
            return any(
                isinstance(import_hub_client().try_to_load_from_cache(self.hub_name, name), str)
                for name in ("model.safetensors", "pytorch_model.bin")
            )


_BIRDNET_3_URL = "https://zenodo.org/records/24362980/files/BirdNET+_V3.0_Global_12K_"
BIRDNET_3 = PretrainedModel(
    name="birdnet-3",
    description="11,709 species of birds and other animals, and 16 other sounds",
    licence="Apache-2.0, with an acceptable use policy",
    rate_hz=32_000,
    window_samples=96_000,
    class_count=11_725,
    size_mb=353,
    processing=Processing(PROCESSING_VERSION, score_type="probabilities"),
    weights=RemoteFile(
        "BirdNET+_V3.0_Global_12K_FP32.onnx",
        UrlSource(_BIRDNET_3_URL + "FP32.onnx"),
        "1486452fd754cbddca267f1ef6f15bd244178f117fd1461a4fbc0b14a8dca223",
    ),
    layouts=(FileLayout(1280, frozenset({"predictions", "embeddings"}), has_variable_input=True),),
    class_list=RemoteFile(
        "BirdNET+_V3.0_Global_12K_Labels.csv",
        UrlSource(_BIRDNET_3_URL + "Labels.csv"),
        "88d976477fac81127ac8ac4c215c37749d0a6537944112ea606d321317cb7640",
    ),
)

PERCH_2 = PretrainedModel(
    name="perch-2",
    aliases=("perch",),
    description="14,597 species of birds and other animals, and 198 other sounds",
    licence="Apache-2.0",
    rate_hz=32_000,
    window_samples=160_000,
    class_count=14_795,
    size_mb=417,
    processing=Processing(PROCESSING_VERSION, 0.25, logit_slope=0.97, logit_intercept=-10.0),
    weights=RemoteFile("perch_v2.onnx", HubSource("justinchuby/Perch-onnx", "perch_v2.onnx"), None),
    # The window alone is ambiguous: it is also 10 s at 16 kHz.
    layouts=(FileLayout(1536), FileLayout(output_names=frozenset({"embedding", "label"}))),
    class_list=RemoteFile(
        "perch_v2_labels.csv",
        KaggleSource(
            "google/bird-vocalization-classifier/tensorFlow2/perch_v2/2", "assets/labels.csv"
        ),
        "e4d5c0397d8fb08bf90c6b13a34810af53504faad927e472fcc567793c9de057",
    ),
    common_names=BIRDNET_3.class_list,
)

_BIRDNET_2_4_ARCHIVE = UrlSource(
    "https://zenodo.org/records/15050749/files/BirdNET_v2.4_tflite.zip"
)
BIRDNET_2_4 = PretrainedModel(
    name="birdnet-2.4",
    description="6,522 classes, nearly all of them bird species",
    licence="CC BY-NC-SA 4.0",
    rate_hz=48_000,
    window_samples=144_000,
    class_count=6_522,
    size_mb=77,
    processing=Processing(PROCESSING_VERSION),  # the graph normalizes the level
    weights=RemoteFile(
        "BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite",
        _BIRDNET_2_4_ARCHIVE,
        "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c",
        member="audio-model.tflite",
    ),
    layouts=(FileLayout(),),  # a custom classifier's embedding can be its hidden layer
    class_list=RemoteFile(
        "BirdNET_GLOBAL_6K_V2.4_Labels.txt",
        _BIRDNET_2_4_ARCHIVE,
        "b50b77b7c3dfe40cd637e8cccdca0173a0a4ddee8867b830ff3c1a566f477f16",
        member="labels/en_us.txt",
    ),
)

AUDIOSET = PretrainedModel(
    name="audioset",
    aliases=("ast",),
    description="527 everyday sounds (Audio Spectrogram Transformer)",
    licence="BSD-3-Clause",
    rate_hz=16_000,
    window_samples=160_000,
    class_count=527,
    size_mb=346,
    hub_name="MIT/ast-finetuned-audioset-10-10-0.4593",
)

CLAP = PretrainedModel(
    name="clap",
    description="any sound that its label describes in English (zero-shot)",
    licence="Apache-2.0",
    rate_hz=48_000,
    window_samples=480_000,
    class_count=0,
    size_mb=614,
    hub_name="laion/clap-htsat-unfused",
)

_MODELS = (BIRDNET_3, PERCH_2, BIRDNET_2_4, AUDIOSET, CLAP)


def list_pretrained_models() -> tuple[PretrainedModel, ...]:
    """Return the pretrained classifiers that can be passed by name."""
    return _MODELS


def find_model_by_name(name: str) -> PretrainedModel | None:
    """Return the model with this name or hub name. "BirdNET_V3.0" is the same as "birdnet-3"."""
    for model in _MODELS:
        keys = map(_get_name_key, (model.name, *model.aliases))
        if name == model.hub_name or _get_name_key(name) in keys:
            return model
    return None


def find_model_by_digest(digest: str) -> PretrainedModel | None:
    return next((model for model in _MODELS if model.digest == digest), None)


def find_model_by_layout(
    window_samples: int | None, embedding_size: int, output_names: tuple[str, ...]
) -> PretrainedModel | None:
    """Return the model whose backbone a file has. `window_samples` is None if it is variable."""
    for model in _MODELS:
        for layout in model.layouts:
            if (
                layout.embedding_size in (None, embedding_size)
                and layout.output_names.issubset(output_names)
                and (
                    window_samples == model.window_samples
                    or (window_samples is None and layout.has_variable_input)
                )
            ):
                return model
    return None


def _get_name_key(name: str) -> str:
    return re.sub(r"\.0$|v(?=\d)|[-_ +]", "", name.lower())
