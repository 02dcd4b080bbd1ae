"""Opens a recording as a validated stream of sample blocks."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream as AudioTrack

from earmark.audio.containers import (
    MediaFile,
    can_read_directly,
    open_media_file,
    read_metadata,
    select_audio_track,
)
from earmark.audio.packets import (
    DECODER_PREROLL_S,
    ELEMENTARY_FORMATS,
    MAX_JITTER_S,
    MAX_TIMESTAMP_GAP_S,
    decode_track,
)
from earmark.audio.recorder_metadata import get_recorder_name, get_time_expansion
from earmark.audio.samples import iter_sample_blocks, iter_silent_blocks, slice_blocks
from earmark.audio.timestamps import find_start_time
from earmark.audio.triggered import (
    TRIGGER_COMMENT_PATTERN,
    TRIGGERED_NAME_PATTERN,
    TriggerIndex,
    build_trigger_index,
)
from earmark.audio.validation import compute_real_rate, validate_stream
from earmark.core.recording import AudioStream, Recording, Waveform
from earmark.utils.errors import AudioError
from earmark.utils.progress import ProgressCallback
from earmark.utils.types import FloatArray, IntArray

DURATION_TOLERANCE_S = 0.5  # lossy formats declare only an approximate duration
MAX_TRIGGERED_DURATION_H = 24
# FFmpeg estimates the duration of these formats from the bit rate.
ESTIMATED_DURATION_FORMATS = ELEMENTARY_FORMATS | {"mpeg", "mpegts"}


@contextmanager
def open_stream(recording: Recording) -> Iterator[AudioStream]:
    """Yield the recording's audio.

    Raises `AudioError` if no audio can be read. Partial failures go to `AudioStream.problems`.
    """
    with ExitStack() as stack:
        name, source = recording.name, recording.source
        if isinstance(source, Waveform):
            time_expansion = recording.time_expansion or 1
            stream = AudioStream(
                name,
                compute_real_rate(name, source.rate_hz, time_expansion),
                iter_sample_blocks(source.samples),
                len(source.samples) / source.rate_hz / time_expansion,
                time_expansion=time_expansion,
            )
        else:
            file = stack.enter_context(open_media_file(name, Path(source)))
            stream = _create_file_stream(recording, file)
        yield validate_stream(stream, recording.channel)


@contextmanager
def open_stream_with_progress(
    recording: Recording, advance_progress: ProgressCallback
) -> Iterator[AudioStream]:
    """Like `open_stream`, but pass each block's fraction of the duration to `advance_progress`.

    The fractions sum to 1 on exit, even after an error or if the duration is unknown.
    """
    reported_fraction = 0.0

    def report_blocks(stream: AudioStream, blocks: Iterator[FloatArray]) -> Iterator[FloatArray]:
        nonlocal reported_fraction
        for block in blocks:
            fraction = min(stream.position_s / stream.expected_duration_s, 1)
            advance_progress(fraction - reported_fraction)
            reported_fraction = fraction
            yield block

    try:
        with open_stream(recording) as stream:
            if stream.expected_duration_s:
                stream.blocks = report_blocks(stream, stream.blocks)
            yield stream
    finally:
        advance_progress(1 - reported_fraction)


def read_duration_s(recording: Recording) -> float:
    """Return the declared duration, or else the decoded one, or 0 if the file cannot be read."""
    try:
        with open_stream(recording) as stream:
            return stream.expected_duration_s or sum(map(len, stream.blocks)) / stream.rate_hz
    except AudioError:
        return 0.0


def read_trigger_index(recording: Recording) -> TriggerIndex | None:
    """Return the index of the silences that a triggered file omits, or None if it omits none."""
    if isinstance(recording.source, Waveform):
        return None
    with open_media_file(recording.name, Path(recording.source)) as file:
        track = select_audio_track(recording.name, file.container)
        stream = AudioStream(recording.name, track.cctx.rate, iter(()))
        return _prepare_triggered_stream(stream, file, track)


def _create_file_stream(recording: Recording, file: MediaFile) -> AudioStream:
    """Return an unvalidated stream of the whole file, or of `recording.excerpt`."""
    name, excerpt, (path, container, header) = recording.name, recording.excerpt, file
    track = select_audio_track(name, container)
    metadata = read_metadata(container)
    time_expansion = recording.time_expansion or get_time_expansion(header.guano, track.cctx.rate)
    container_duration_s = (container.duration or 0) / av.time_base / time_expansion
    declared_duration_s = float((track.duration or 0) * (track.time_base or 0)) / time_expansion
    if not declared_duration_s and len(container.streams) == 1:
        declared_duration_s = container_duration_s
    start_time = find_start_time(
        str(path),
        metadata.get("comment", ""),
        header.guano,
        header.bext_timestamp,
        recording.timestamp_format,
    )
    stream = AudioStream(
        name,
        compute_real_rate(name, track.cctx.rate, time_expansion),
        blocks=iter(()),
        expected_duration_s=declared_duration_s or container_duration_s,
        start=start_time.time,
        unset_clock_time=start_time.unset_clock_time,
        recorder=get_recorder_name(header.guano, metadata.get("artist", "")),
        time_expansion=time_expansion,
    )
    read_blocks = partial(
        _iter_stored_blocks, file, track, stream, can_seek=not (excerpt and excerpt.damaged)
    )
    if trigger_index := _prepare_triggered_stream(stream, file, track):
        read_blocks = partial(trigger_index.iter_expanded_blocks, read_blocks)

    def iter_all_blocks() -> Iterator[FloatArray]:
        yield from read_blocks(0)
        _report_length_mismatch(stream, file, track, declared_duration_s)

    if excerpt:
        start, stop = round(excerpt.start_s * stream.rate_hz), round(excerpt.end_s * stream.rate_hz)
        stream.blocks = slice_blocks(read_blocks(start), 0, stop - start)
        stream.expected_duration_s = excerpt.end_s - excerpt.start_s
    else:
        stream.blocks = iter_all_blocks()
    return stream


def _iter_stored_blocks(
    file: MediaFile, track: AudioTrack, stream: AudioStream, start: int, *, can_seek: bool = True
) -> Iterator[FloatArray]:
    """Yield the file's samples from index `start`."""
    rate_hz, channel_count = track.cctx.rate, track.cctx.channels
    if can_read_directly(file.header):
        with suppress(OSError):  # FFmpeg then decodes the readable part and reports the error
            yield from iter_sample_blocks(_read_pcm16_samples(file, channel_count)[start:])
            return
    stop = math.inf if file.header.max_sample_count is None else file.header.max_sample_count
    delay_s = _get_audio_delay_s(file, track)
    seek_s = start / rate_hz - delay_s  # in playback time, with any time expansion
    if can_seek and seek_s >= 2 * DECODER_PREROLL_S:
        yield from slice_blocks(
            decode_track(file.container, track, stream, seek_s), 0, stop - start
        )
    else:
        delay = iter_silent_blocks(round(delay_s * rate_hz), channel_count)
        yield from slice_blocks(
            chain(delay, decode_track(file.container, track, stream)), start, stop
        )


def _prepare_triggered_stream(
    stream: AudioStream, file: MediaFile, track: AudioTrack
) -> TriggerIndex | None:
    """Update `stream` if an AudioMoth recorded it with a trigger, and return any trigger index."""
    has_triggered_name = TRIGGERED_NAME_PATTERN.search(file.path.name)
    stream.triggered = bool(
        has_triggered_name
        or TRIGGER_COMMENT_PATTERN.search(read_metadata(file.container).get("comment", ""))
        or TRIGGERED_NAME_PATTERN.search(file.header.guano.get("Original Filename", ""))
    )
    if not stream.triggered:
        return None
    if track.cctx.channels > 1 or not track.cctx.codec.lossless:
        if has_triggered_name:
            stream.start = None
            stream.problems.append(
                "converting this triggered recording lost the lengths of its silences, so times "
                "are too early and have no clock time; use the original T.WAV file"
            )
        return None
    status = file.path.stat()
    index = _scan_triggered_file(stream.name, file.path, (status.st_size, status.st_mtime_ns))
    if index:
        stream.expected_duration_s = int(index.stops[-1]) / stream.rate_hz
        if (duration_h := stream.expected_duration_s / 3600) > MAX_TRIGGERED_DURATION_H:
            raise AudioError(
                stream.name,
                f"a triggered recording of {duration_h:.0f} hours; "
                f"the limit is {MAX_TRIGGERED_DURATION_H}",
            )
    return index


@lru_cache(maxsize=32)
def _scan_triggered_file(name: str, path: Path, version: tuple[int, int]) -> TriggerIndex | None:
    """Read the whole file. The result is cached for later excerpts, until `version` changes."""
    with open_media_file(name, path) as file:
        track = select_audio_track(name, file.container)
        stream = AudioStream(name, track.cctx.rate, iter(()))
        index = build_trigger_index(_iter_stored_blocks(file, track, stream, 0))
    if stream.io_failed:  # an incomplete index must not be cached
        raise AudioError(name, "; ".join(stream.problems))
    return index


def _report_length_mismatch(
    stream: AudioStream, file: MediaFile, track: AudioTrack, declared_duration_s: float
) -> None:
    """Add a problem to the exhausted `stream` if its length differs from the declared one."""
    if file.header.length_understated:
        stream.problems.append(
            "partly read: the header understates the length; decoded to the end of the file"
        )
        return
    is_too_short = (
        file.header.truncated
        or file.header.length_overstated
        or (
            file.container.format.name not in ESTIMATED_DURATION_FORMATS
            and stream.position_s < declared_duration_s - DURATION_TOLERANCE_S
        )
    )
    if not is_too_short or stream.damaged or stream.decoding_failed:  # those are already reported
        return
    if file.header.length_overstated or _is_complete_flac(file, track, stream.read_sample_count):
        stream.problems.append(
            f"the header overstates the length; all {stream.position_s:.1f} s were read"
        )
    else:
        stream.problems.append(f"partly read: the file is truncated at {stream.position_s:.1f} s")


def _is_complete_flac(file: MediaFile, track: AudioTrack, sample_count: int) -> bool:
    """Return whether the encoder finished a FLAC file that is shorter than it declares.

    Only the last frame of a file may be short. A firmware fault declares twice the length.
    """
    if file.container.format.name != "flac":
        return False
    max_frame_samples = int.from_bytes((track.cctx.extradata or b"")[2:4])  # in STREAMINFO
    return sample_count % max(max_frame_samples, 1) > 0 or track.duration == 2 * sample_count


def _get_audio_delay_s(file: MediaFile, track: AudioTrack) -> float:
    """Return the silence to prepend to a video's audio, so that times match a media player's."""
    track_start_s = float((track.start_time or 0) * (track.time_base or 0))
    delay_s = track_start_s - (file.container.start_time or 0) / av.time_base
    return (
        min(delay_s, MAX_TIMESTAMP_GAP_S)
        if file.container.streams.video and delay_s > MAX_JITTER_S
        else 0
    )


def _read_pcm16_samples(file: MediaFile, channel_count: int) -> IntArray:
    byte_range = file.header.pcm16_byte_range
    with file.path.open("rb") as binary_file:
        binary_file.seek(byte_range.start)
        data = binary_file.read(len(byte_range))
    return np.ndarray((len(data) // (2 * channel_count), channel_count), "<i2", data)
