"""Locates the samples and the metadata chunks of a WAV file, also if its header is wrong.

All sizes and offsets are in bytes.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

CHUNK_HEADER = struct.Struct("<4sI")
FIRST_CHUNK_OFFSET = 12
UNKNOWN_SIZE = 0xFFFFFFFF  # written by streaming encoders, and in RF64
MAX_CHUNK_COUNT = 256
MAX_METADATA_BYTES = 1 << 20
MAX_PADDING_BYTES = 4096  # some writers fill the last sector with zeros
CHUNK_ID_PATTERN = re.compile(rb"[!-~][ -~]{3}")
KNOWN_CHUNK_PATTERN = re.compile(
    rb"LIST|guan|wamd|bext|iXML|axml|_PMX|id3 |ID3 |cue |smpl|JUNK|junk|PAD |FLLR|cart|DISP|PEAK"
)
# ID3 and APE tags, which some editors append without a chunk header.
APPENDED_TAG_PATTERN = re.compile(rb"ID3[\2-\4]\0|APETAGEX")
ID3V1_TAG_BYTES = 128


class Chunk(NamedTuple):
    id: bytes
    start: int  # of the content
    size: int


@dataclass(frozen=True)
class WavLayout:
    """The structure of a WAV file.

    Attributes:
        chunks: The chunks other than the samples, by ID.
        data_range: The offsets of the samples that the file really contains.
        declared_size: The size of the samples according to the header; None if it states none.
    """

    chunks: dict[bytes, Chunk]
    data_range: range
    declared_size: int | None


def read_wav_layout(file: BinaryIO, file_size: int) -> WavLayout:
    """Return the layout. Where the declared size is wrong, the samples end at the next chunk."""
    chunks: dict[bytes, Chunk] = {}
    for chunk in _iter_chunks(file, FIRST_CHUNK_OFFSET):
        chunks[chunk.id] = chunk
        if chunk.id == b"data":
            break
    if not (data := chunks.pop(b"data", None)):
        return WavLayout(chunks, range(0), None)
    declared_size = None if data.size == UNKNOWN_SIZE else data.size
    if declared_size is None and b"ds64" in chunks:
        declared_size = int.from_bytes(read_chunk(file, chunks[b"ds64"])[8:16], "little")
    stop = data.start + (file_size if declared_size is None else declared_size)
    if stop == file_size:
        return WavLayout(chunks, range(data.start, stop), declared_size)
    if stop > file_size or not _is_metadata_at(file, stop, file_size):
        stop = _find_trailing_metadata(file, data.start, file_size)
    chunks |= {chunk.id: chunk for chunk in _iter_chunks(file, stop)}
    return WavLayout(chunks, range(data.start, stop), declared_size)


def read_chunk(file: BinaryIO, chunk: Chunk | None) -> bytes:
    """Return up to `MAX_METADATA_BYTES` of the content, or no bytes if `chunk` is None."""
    if chunk is None:
        return b""
    file.seek(chunk.start)
    return file.read(min(chunk.size, MAX_METADATA_BYTES))


def _iter_chunks(file: BinaryIO, offset: int) -> Iterator[Chunk]:
    """Yield consecutive chunks from `offset`, up to the first invalid ID."""
    for _ in range(MAX_CHUNK_COUNT):
        file.seek(offset)
        data = file.read(CHUNK_HEADER.size + 1)
        # A chunk of odd size is followed by a pad byte, which some writers omit.
        pad_size = int(not CHUNK_ID_PATTERN.match(data))
        if len(data) < pad_size + CHUNK_HEADER.size or not CHUNK_ID_PATTERN.match(data, pad_size):
            return
        chunk_id, size = CHUNK_HEADER.unpack_from(data, pad_size)
        chunk = Chunk(chunk_id, offset + pad_size + CHUNK_HEADER.size, size)
        yield chunk
        offset = chunk.start + size


def _is_metadata_at(file: BinaryIO, offset: int, file_size: int) -> bool:
    """Return whether the bytes from `offset` to the end of the file contain no samples.

    Samples can resemble one chunk header, so unknown chunks must extend to the end of the file.
    """
    for chunk in _iter_chunks(file, offset):
        if KNOWN_CHUNK_PATTERN.fullmatch(chunk.id):
            return True
        if chunk.start + chunk.size > file_size:
            break
        offset = chunk.start + chunk.size
    file.seek(offset)
    tail = file.read(MAX_PADDING_BYTES + 1)
    content = tail.lstrip(b"\0")
    return (
        len(tail) <= CHUNK_HEADER.size
        or (not content and len(tail) <= MAX_PADDING_BYTES)
        or APPENDED_TAG_PATTERN.match(content) is not None
        or (content.startswith(b"TAG") and len(content) == ID3V1_TAG_BYTES)
    )


def _find_trailing_metadata(file: BinaryIO, data_start: int, file_size: int) -> int:
    """Return the offset of the known chunk from which chunks fill the file, or else `file_size`."""
    tail_start = max(data_start, file_size - MAX_METADATA_BYTES)
    file.seek(tail_start)
    matches = KNOWN_CHUNK_PATTERN.finditer(file.read())
    for _, match in zip(range(MAX_CHUNK_COUNT), matches, strict=False):
        offset = tail_start + match.start()
        ends = (chunk.start + chunk.size for chunk in _iter_chunks(file, offset))
        if any(file_size - 1 <= end <= file_size for end in ends):
            return offset
    return file_size
