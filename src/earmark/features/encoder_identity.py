"""Identifies a pretrained network by its name and digest, so that no stored file needs its path.

The user's cache directory has each digest's last path on this machine.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from earmark.features.backends import HUB_NAME_PATTERN, HubModel


def compute_weights_digest(model: HubModel) -> str:
    """Return the SHA-256 of the weights in hexadecimal. `model` must be unmodified, on the CPU."""
    hasher = hashlib.sha256()
    for key, weights in sorted(model.network.state_dict().items()):
        if key not in model.missing_keys:  # missing weights are random, and unused in inference
            hasher.update(weights.contiguous().numpy().tobytes())
    return hasher.hexdigest()


def get_encoder_name(location: str) -> str:
    """Return the last component of a POSIX or Windows path, or a name on the hub unchanged."""
    return location if HUB_NAME_PATTERN.fullmatch(location) else PureWindowsPath(location).name


def save_encoder_path(digest: str, location: str) -> None:
    """Record `location` for `find_encoder_path`, unless it is a name on the hub."""
    if os.path.isabs(location) and location != find_encoder_path(digest):
        cache_path = _get_cache_path(digest)
        with suppress(OSError):  # without the cache file, the user must pass the path again
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            cache_path.write_bytes(os.fsencode(location))


def find_encoder_path(digest: str) -> str | None:
    """Return the path that `save_encoder_path` last recorded for `digest`, if it still exists."""
    cache_path = _get_cache_path(digest)
    path = os.fsdecode(cache_path.read_bytes()) if os.path.isfile(cache_path) else ""
    return path if os.path.exists(path) else None


def _get_cache_path(digest: str) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("earmark") / "encoders" / digest
