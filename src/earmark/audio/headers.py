"""Parses what FFmpeg does not report: truncation, recorders' metadata and the location of PCM data.

All sizes and offsets are in bytes.
"""

import os
import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

from earmark.audio.recorder_metadata import parse_bext_timestamp, parse_guano, parse_wamd
from earmark.audio.wav_chunks import read_chunk, read_wav_layout

WAV_FORMAT = struct.Struct("<HH8xHH")  # format tag, channels, block alignment, bits per sample
WAV_PCM_FORMAT_TAG, W4V_FORMAT_TAG = 1, 0x5741
MAX_OGG_PAGE_BYTES = 65_307
OGG_PAGE_HEADER_BYTES = 27  # its last byte is the length of the segment table that follows
OGG_END_OF_STREAM_FLAG = 4
ID3_HEADER_PATTERN = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})", re.DOTALL)
XING_HEADER_PATTERN = re.compile(rb"\xff.{3,40}(?:Xing|Info)\0\0\0[\3\7\13\17].{4}(.{4})", re.S)
MP3_SIZE_TOLERANCE_BYTES = 4096  # encoders differ on whether the declared size includes tags


@dataclass(frozen=True)
class FileHeader:
    """The result of checking a file against its header.

    Attributes:
        truncated: The file ends before its declared end.
        length_overstated: The file is complete, but has fewer samples than it declares.
        length_understated: Audio continues after the declared end.
        guano: The GUANO metadata fields, and their equivalents in a `wamd` chunk.
        bext_timestamp: The origination time of a Broadcast Wave file, in ISO 8601.
        pcm16_byte_range: The samples' offsets in an intact 16-bit PCM WAV file; otherwise empty.
        max_sample_count: Set if FFmpeg would decode the chunks after the samples as audio.
        format_suffix: ".wav", ".w4v" or ".wac" if the content has that format; otherwise "".
    """

    truncated: bool = False
    length_overstated: bool = False
    length_understated: bool = False
    guano: dict[str, str] = field(default_factory=dict)
    bext_timestamp: str = ""
    pcm16_byte_range: range = range(0)
    max_sample_count: int | None = None
    format_suffix: str = ""


def read_file_header(file: BinaryIO) -> FileHeader:
    """Parse a WAV, RF64, Wave64, Ogg or MP3 header, and rewind `file`.

    Any other format gives the default `FileHeader`.
    """
    file_size = os.fstat(file.fileno()).st_size
    try:
        prefix = file.read(24)
        if prefix[:4] in (b"RIFF", b"RF64", b"BW64") and prefix[8:12] == b"WAVE":
            return _read_wav_header(file, file_size, int.from_bytes(prefix[4:8], "little"))
        if prefix[:4] == b"WAac":
            return FileHeader(format_suffix=".wac")
        if prefix[:4] == b"riff":  # Wave64
            return FileHeader(truncated=int.from_bytes(prefix[16:], "little") > file_size + 8)
        if prefix[:4] == b"OggS":
            return FileHeader(truncated=not _has_final_ogg_page(file, file_size))
        declared_size = _read_declared_mp3_size(file, find_id3_tag_end(prefix[:10]))
        return FileHeader(truncated=declared_size > file_size + MP3_SIZE_TOLERANCE_BYTES)
    finally:
        file.seek(0)


def find_id3_tag_end(data: bytes) -> int:
    """Return the end offset of the first ID3v2 tag that starts in `data`, or 0 if there is none."""
    match = ID3_HEADER_PATTERN.search(data)
    if not match:
        return 0
    # The size is a synchsafe integer: big-endian, with 7 bits per byte.
    return match.end() + sum(byte << 7 * index for index, byte in enumerate(reversed(match[1])))


def _read_wav_header(file: BinaryIO, file_size: int, riff_size: int) -> FileHeader:
    layout = read_wav_layout(file, file_size)
    format_chunk, guano, wamd, bext = (
        read_chunk(file, layout.chunks.get(name)) for name in (b"fmt ", b"guan", b"wamd", b"bext")
    )
    format_tag, channel_count, block_alignment, sample_bits = WAV_FORMAT.unpack_from(
        format_chunk.ljust(WAV_FORMAT.size, b"\0")
    )
    data_size, declared_size = len(layout.data_range), layout.declared_size
    is_uncompressed = 0 < 8 * block_alignment == channel_count * sample_bits
    is_pcm16 = is_uncompressed and (format_tag, sample_bits) == (WAV_PCM_FORMAT_TAG, 16)
    is_intact = data_size == declared_size
    overruns_samples = is_uncompressed and not is_intact and 0 < layout.data_range.stop < file_size
    is_too_short = declared_size is not None and declared_size > data_size
    is_complete = riff_size + 8 == file_size or layout.data_range.stop < file_size
    return FileHeader(
        truncated=is_too_short and not is_complete,
        length_overstated=is_too_short and is_complete,
        length_understated=declared_size is not None and declared_size < data_size,
        guano=parse_wamd(wamd) | parse_guano(guano),
        bext_timestamp=parse_bext_timestamp(bext),
        pcm16_byte_range=layout.data_range if is_pcm16 and is_intact else range(0),
        max_sample_count=data_size // block_alignment if overruns_samples else None,
        format_suffix=".w4v" if format_tag == W4V_FORMAT_TAG else ".wav",
    )


def _has_final_ogg_page(file: BinaryIO, file_size: int) -> bool:
    """Return whether the file ends with a complete page that has the end-of-stream flag."""
    file.seek(max(file_size - 2 * MAX_OGG_PAGE_BYTES, 0))
    tail = file.read()
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < OGG_PAGE_HEADER_BYTES or not page[5] & OGG_END_OF_STREAM_FLAG:
        return False
    body_offset = OGG_PAGE_HEADER_BYTES + page[OGG_PAGE_HEADER_BYTES - 1]
    return len(page) >= body_offset + sum(page[OGG_PAGE_HEADER_BYTES:body_offset])


def _read_declared_mp3_size(file: BinaryIO, first_frame_offset: int) -> int:
    """Return the byte count in the Xing header, which most encoders write, or 0 without one."""
    file.seek(first_frame_offset)
    match = XING_HEADER_PATTERN.match(file.read(64))
    return int.from_bytes(match[1], "big") if match else 0
