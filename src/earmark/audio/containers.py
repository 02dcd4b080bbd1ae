"""Opens a local media file in FFmpeg, and selects its audio track."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import av
from av.audio.stream import AudioStream as AudioTrack
from av.container import InputContainer
from av.stream import Disposition

from earmark.audio.headers import FileHeader, read_file_header
from earmark.audio.proprietary import PROBLEMS_BY_SUFFIX
from earmark.audio.validation import check_channel_count
from earmark.utils.errors import AudioError

MAX_DIRECT_READ_BYTES = 2 << 20

# The demuxer options are set before the format is known, so some of them are always unused.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning)


class MediaFile(NamedTuple):
    path: Path
    container: InputContainer
    header: FileHeader


@contextmanager
def open_media_file(name: str, path: Path) -> Iterator[MediaFile]:
    """Open an audio or video file in FFmpeg, or raise `AudioError` for the recording `name`."""
    with ExitStack() as stack:
        try:
            if path.is_fifo() or path.is_char_device():  # opening it could block indefinitely
                raise AudioError(name, "a pipe or a device; use `earmark listen` for live input")
            file = stack.enter_context(path.open("rb"))
            if not file.peek(1):
                raise AudioError(name, "the file is empty")
            header = read_file_header(file)
            if problem := PROBLEMS_BY_SUFFIX.get(header.format_suffix or path.suffix.lower()):
                raise AudioError(name, problem)
            if can_read_directly(header):
                packet_bytes = 1024
            else:  # large packets make a long WAV file fast to read, but any WAV file slow to open
                packet_bytes = min(max(path.stat().st_size // 256, 1 << 14), 1 << 18)
            options = {
                "protocol_whitelist": "none",  # FFmpeg must not open files or URLs in a playlist
                "max_size": str(packet_bytes),
                "max_probe_packets": "1",  # otherwise opening a WAV file is slower than decoding it
                "ignore_length": str(int(header.length_understated)),
            }
            format_name = None
            if can_read_directly(header) and file.peek(4).startswith(b"RIFF"):
                format_name, options["probesize"] = "wav", "32"  # FFmpeg reads only the metadata
            container = av.open(
                file, "r", format_name, container_options=options, buffer_size=packet_bytes
            )
        except av.FFmpegError as error:
            raise AudioError(name, "not audio, or too damaged to open") from error
        except OSError as error:
            raise AudioError(name, f"cannot be opened: {error.strerror}") from error
        yield MediaFile(path, stack.enter_context(container), header)


def read_metadata(container: InputContainer) -> dict[str, str]:
    """Return the metadata by lower-case key, including the first audio track's, which Ogg uses."""
    sources = [track.metadata for track in container.streams.audio[:1]] + [container.metadata]
    return {
        key.lower(): value.encode(errors="replace").decode()
        for source in sources
        for key, value in source.items()
    }


def select_audio_track(name: str, container: InputContainer) -> AudioTrack:
    """Return the decodable audio track that is marked as the default, or else the first."""
    tracks = [track for track in container.streams.audio if track.cctx and track.cctx.rate]
    if not tracks:
        raise AudioError(name, "no audio track that can be decoded")
    if len(tracks) > 1:
        tracks.sort(key=lambda track: Disposition.default not in track.disposition)
    check_channel_count(name, tracks[0].cctx.channels)
    return tracks[0]


def can_read_directly(header: FileHeader) -> bool:
    """Return whether to bypass FFmpeg, which first probes a WAV's samples for other formats."""
    return 0 < len(header.pcm16_byte_range) <= MAX_DIRECT_READ_BYTES
