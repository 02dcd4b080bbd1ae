"""Loads networks into ONNX Runtime and Hugging Face Transformers. PyTorch is imported lazily."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import onnxruntime

from earmark.utils.errors import EarmarkError
from earmark.utils.progress import is_progress_visible
from earmark.utils.types import PathLike

if TYPE_CHECKING:
    import torch

type AutoClass = Literal["AutoModel", "AutoModelForAudioClassification", "AutoModelForCTC"]

HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)(?<!\.tflite)")
MAX_HUB_TIMEOUT_S = 86_400  # hub mirrors recommend a timeout of decades, which overflows the client


@dataclass(frozen=True)
class HubModel:
    """A model in the Hugging Face format.

    Attributes:
        location: An absolute directory path, or a name on the hub.
        network: The PyTorch module, in float32 and evaluation mode.
        missing_keys: The parameters that the checkpoint lacks, which were initialized randomly.
        feature_extractor: The model's preprocessing, or None if it was not requested.
    """

    location: str
    network: Any
    missing_keys: frozenset[str]
    feature_extractor: Any

    def load_tokenizer(self, **options: object) -> Any:
        """Return the model's tokenizer. `options` are passed to `from_pretrained`."""
        return import_transformers().AutoTokenizer.from_pretrained(
            self.location, trust_remote_code=False, **options
        )


@contextmanager
def open_hub_model(
    source: PathLike,
    description: str,
    example: str,
    *,
    auto_class: AutoClass = "AutoModel",
    with_feature_extractor: bool = False,
) -> Iterator[HubModel]:
    """Load a Hugging Face model without running any code from its repository.

    An exception in the block, as from a trial run, is reported like a failure to load.

    Args:
        source: A directory, or a name on the hub.
        description: The model's role in error messages, such as "voice encoder".
        example: A valid name on the hub, for error messages.
        auto_class: The Transformers class that loads the network.
        with_feature_extractor: Whether to load the feature extractor too.
    """
    location = resolve_model_location(source, description, example)
    with wrap_load_errors(location, description):
        import torch

        transformers = import_transformers()
        feature_extractor = None
        if with_feature_extractor:  # first, to reject an unsuitable model before a long download
            feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(
                location, trust_remote_code=False
            )
        network, loading_info = getattr(transformers, auto_class).from_pretrained(
            location, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        missing_keys = frozenset(loading_info["missing_keys"])
        yield HubModel(location, network.eval(), missing_keys, feature_extractor)


def resolve_model_location(source: PathLike, description: str, example: str) -> str:
    """Return the absolute path of `source` if it exists, or else `source` as a name on the hub."""
    if os.path.exists(source):
        return os.path.abspath(source)
    name = os.fspath(source)
    if not HUB_NAME_PATTERN.fullmatch(name):
        raise EarmarkError(
            f'no {description} "{name}". Pass a path, or a Hugging Face name such as {example}.'
        )
    return name


@contextmanager
def wrap_load_errors(location: str, description: str) -> Iterator[None]:
    """Convert a library's exception into a one-line `EarmarkError` that names the model."""
    try:
        yield
    except EarmarkError, ModuleNotFoundError:  # the caller's `require_extra` handles the latter
        raise
    except Exception as error:  # the libraries' exceptions have no narrower common base class
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        raise EarmarkError(f'cannot load the {description} "{location}": {cause}') from error


def import_hub_client() -> Any:
    """Return the `huggingface_hub` module."""
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_S)
    return huggingface_hub


def import_transformers() -> Any:
    """Return the `transformers` module, with no warnings, and progress bars only for downloads."""
    import transformers

    client = import_hub_client()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if is_progress_visible() and not client.constants.HF_HUB_DISABLE_PROGRESS_BARS:
        client.utils.enable_progress_bars()
    return transformers


def read_hub_licence(location: str) -> str | None:
    """Return the licence in the model card of a directory or a name on the hub, if there is one."""
    if not os.path.isfile(location):
        card = os.path.join(location, "README.md") if os.path.isabs(location) else location
        with suppress(Exception):  # the client's exceptions have no narrower common base class
            if card == location or os.path.isfile(card):
                return str(import_hub_client().ModelCard.load(card).data.license or "") or None
    return None


def create_onnx_session(network: bytes) -> onnxruntime.InferenceSession:
    """Return a single-threaded CPU session. Raises `ValueError` if `network` is invalid."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # running whole blocks in parallel scales better
    options.enable_mem_pattern = False  # it would cache a memory plan for every input length
    options.log_severity_level = 4  # fatal errors only
    try:
        return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no narrower common base class
        raise ValueError(f"invalid ONNX network: {error}") from error


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware."""
    import torch

    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
