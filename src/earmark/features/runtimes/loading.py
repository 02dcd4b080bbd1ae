"""Loads a model once in each process. Each format's library is imported on first use."""

import os
import threading
from functools import lru_cache
from pathlib import Path

from earmark.features.backends import wrap_load_errors
from earmark.features.registry import BIRDNET_2_4
from earmark.features.runtimes.base import EncoderRuntime
from earmark.utils.errors import EarmarkError
from earmark.utils.files import compute_file_digest
from earmark.utils.imports import require_extra

_load_lock = threading.Lock()


def get_encoder_runtime(location: str, version: int) -> EncoderRuntime:
    """Return the cached runtime for an absolute path or a hub name. A modified file is reloaded.

    `version` is that of `Processing`.
    """
    with _load_lock:
        modified_ns = os.stat(location).st_mtime_ns if os.path.isabs(location) else 0
        return _load_runtime(location, version, modified_ns)


@lru_cache(maxsize=2)
def _load_runtime(location: str, version: int, modified_ns: int) -> EncoderRuntime:
    """Load the model at `location`. `modified_ns` is only part of the cache key."""
    path = Path(location)
    if not path.is_file():
        with require_extra("transformers", "This encoder"):
            from earmark.features.runtimes.hub import load_hub_runtime

            return load_hub_runtime(location, version)
    with require_extra("encoders", "This encoder"), wrap_load_errors(location, "encoder"):
        if path.suffix.lower() == ".onnx":
            from earmark.features.runtimes.onnx import load_onnx_runtime

            return load_onnx_runtime(path)
        if path.suffix.lower() == ".tflite":
            from earmark.features.runtimes import birdnet, tflite

            digest = compute_file_digest(path).hex()
            if digest == BIRDNET_2_4.digest:
                return birdnet.load_birdnet_runtime(path, digest)
            return tflite.load_tflite_runtime(path, digest)
    raise EarmarkError(
        f'"{location}" is not an .onnx or .tflite file. '
        "For a Hugging Face model, pass its directory."
    )
