"""The settings that determine an index's embeddings, and their JSON schema."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import msgspec

from earmark.backbone.scorer import get_backbone_digest
from earmark.features.front_end_selection import SELECTED_BAND_COUNT
from earmark.features.mel import FrontEnd
from earmark.inference.serialization.encoder import EncoderJson
from earmark.search.chunks import Layout
from earmark.storage.index import open_index_database
from earmark.utils.errors import EarmarkError


@dataclass(frozen=True)
class IndexSettings:
    """The front end, the sizes of the embeddings, and any encoder's identity."""

    front_end: FrontEnd
    layout: Layout
    encoder: EncoderJson | None

    @property
    def fingerprint(self) -> str:
        """A digest that differs between indexes whose embeddings are not comparable."""
        return hashlib.sha256(encode_settings(self).encode()).hexdigest()


class _SettingsJson(TypedDict):
    backbone: str
    low_hz: int
    high_hz: int
    frames_per_s: int
    window_s: float
    embedding_size: int
    encoder_size: int
    encoder: EncoderJson | None


def encode_settings(settings: IndexSettings) -> str:
    stored: _SettingsJson = {
        "backbone": get_backbone_digest(),
        "low_hz": round(settings.front_end.low_hz),
        "high_hz": round(settings.front_end.high_hz),
        "frames_per_s": settings.front_end.frames_per_s,
        "window_s": settings.front_end.window_s,
        "embedding_size": settings.layout.embedding_size,
        "encoder_size": settings.layout.encoder_size,
        "encoder": settings.encoder,
    }
    return json.dumps(stored, sort_keys=True)


def read_settings(directory: Path) -> IndexSettings | None:
    """Return the settings of the index in `directory`, or None if there is none."""
    with open_index_database(directory) as database:
        text = database.read_settings() if database else None
    if text is None:
        return None
    try:
        stored = msgspec.convert(json.loads(text), _SettingsJson)
        front_end = FrontEnd(
            stored["low_hz"],
            stored["high_hz"],
            stored["frames_per_s"],
            stored["window_s"],
            SELECTED_BAND_COUNT,
        )
    except ValueError as error:
        raise EarmarkError(
            f'the index "{directory}" has invalid settings ({error}). Restore it from a copy.'
        ) from error
    if stored["backbone"] != get_backbone_digest():
        raise EarmarkError(
            f'the index "{directory}" is from another backbone (SHA-256 {stored["backbone"][:12]}, '
            f"not {get_backbone_digest()[:12]}). Run `earmark index` with a new output directory."
        )
    layout = Layout(stored["embedding_size"], stored["encoder_size"])
    return IndexSettings(front_end, layout, stored["encoder"])
