"""Parses the metadata chunks that recorders write: GUANO, `wamd` and BWF's `bext`."""

import math
import re
import struct
from collections.abc import Mapping

WAMD_FIELD_HEADER = struct.Struct("<HI")  # ID, size in bytes
# Wildlife Acoustics' text fields, by ID, with their GUANO names.
WAMD_TEXT_FIELDS = {0x01: "Model", 0x02: "Serial", 0x05: "Timestamp", 0x0C: "Species Manual ID"}
WAMD_TIME_EXPANSION_ID = 0x0F
MAX_WAMD_FIELD_COUNT = 256

BEXT_ORIGINATOR, BEXT_TIMESTAMP = slice(256, 288), slice(320, 338)
BEXT_TIMESTAMP_PATTERN = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)(\d\d)\D(\d\d)\D(\d\d)")
# These programs write the time of the export, not that of the recording.
EDITOR_PATTERN = re.compile(
    "adobe|ardour|audacity|audition|cubase|izotope|logic|nuendo|pro ?tools|reaper|resolve"
    "|sound ?forge|studio one|wavelab",
    re.IGNORECASE,
)

MAX_SLOWED_RATE_HZ = 96_000  # a file with a higher rate may have been restored to real time
MAX_RECORDER_RATE_HZ = 1_000_000
# This model names each file after a species. See `earmark.datasets.sites`.
ECHO_METER_MODEL = "Echo Meter"


def parse_guano(chunk: bytes) -> dict[str, str]:
    """Return the fields that have a value."""
    fields = (line.partition(":") for line in _decode_text(chunk).split("\n"))
    return {name.strip(): value.strip() for name, _, value in fields if value.strip()}


def parse_wamd(chunk: bytes) -> dict[str, str]:
    """Return the fields that have a GUANO equivalent, under its name."""
    fields, offset = {}, 0
    for _ in range(MAX_WAMD_FIELD_COUNT):
        if offset + WAMD_FIELD_HEADER.size > len(chunk):
            break
        field_id, size = WAMD_FIELD_HEADER.unpack_from(chunk, offset)
        start = offset + WAMD_FIELD_HEADER.size
        offset = start + size
        if field_id == WAMD_TIME_EXPANSION_ID:
            fields["TE"] = str(int.from_bytes(chunk[start:offset][:2], "little"))
        elif field_id in WAMD_TEXT_FIELDS:
            fields[WAMD_TEXT_FIELDS[field_id]] = _decode_text(chunk[start:offset]).strip()
    return fields


def parse_bext_timestamp(chunk: bytes) -> str:
    """Return the origination time in ISO 8601, or "" if it is missing or an editor wrote it."""
    match = BEXT_TIMESTAMP_PATTERN.fullmatch(_decode_text(chunk[BEXT_TIMESTAMP]))
    if not match or EDITOR_PATTERN.search(_decode_text(chunk[BEXT_ORIGINATOR])):
        return ""
    return match.expand(r"\1-\2-\3T\4:\5:\6")


def get_time_expansion(guano: Mapping[str, str], rate_hz: int) -> float:
    """Return the factor `TE`, or 1 if it is invalid or `rate_hz` is already the real-time rate."""
    factor = _parse_positive_number(guano.get("TE", "")) or 1
    real_rate_hz = _parse_positive_number(guano.get("Samplerate", ""))
    is_real_time = rate_hz > MAX_SLOWED_RATE_HZ and (
        real_rate_hz == rate_hz if real_rate_hz else rate_hz * factor > MAX_RECORDER_RATE_HZ
    )
    return 1 if is_real_time else factor


def get_recorder_name(guano: Mapping[str, str], artist: str) -> str:
    """Return the serial number, after the model for an AudioMoth or an Echo Meter."""
    if artist.startswith("AudioMoth"):
        return artist
    serial = guano.get("Serial", "")
    if guano.get("Model", "").startswith(ECHO_METER_MODEL):
        return f"{ECHO_METER_MODEL} {serial}".strip()
    return serial


def _parse_positive_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def _decode_text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "")
