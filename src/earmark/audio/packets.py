"""Decodes a container's packets. Lost audio is replaced with silence, to preserve timing."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, cast

import av
from av.audio.stream import AudioStream as AudioTrack
from av.container import InputContainer

from earmark.audio.headers import find_id3_tag_end
from earmark.audio.samples import DECODE_BLOCK_SAMPLES, convert_to_float32, iter_silent_blocks
from earmark.core.recording import AudioStream
from earmark.utils.types import FloatArray

MAX_JITTER_S = 0.08  # a smaller jump in timestamps is not a gap
MAX_TIMESTAMP_GAP_S = 3600  # a larger jump is a corrupt timestamp
DECODER_PREROLL_S = 0.5  # a lossy decoder's output is wrong for some packets after a seek
ELEMENTARY_FORMATS = frozenset({"mp3", "aac", "ac3", "eac3", "amr"})  # these have no timestamps
MAX_ELEMENTARY_PACKET_BYTES = 8192  # FFmpeg prepends any non-audio bytes to the next packet

type _Packet = av.Packet[AudioTrack]
type _FrameOrGap = av.AudioFrame | float  # a gap is the duration of lost audio in seconds


class _FrameFormat(NamedTuple):
    rate_hz: int
    channel_count: int
    sample_format: str


class _CorruptStreamError(Exception):
    """No further audio can be decoded."""


def decode_track(
    container: InputContainer, track: AudioTrack, stream: AudioStream, seek_s: float | None = None
) -> Iterator[FloatArray]:
    """Yield blocks of shape (samples, channels), starting `seek_s` after the first sample if given.

    After the last block, gaps and errors are recorded in the fields of `stream`.
    """
    is_elementary = container.format.name in ELEMENTARY_FORMATS
    rate_hz, layout = track.cctx.rate, track.cctx.layout
    if seek_s is None:
        block_size = stream.get_block_size(DECODE_BLOCK_SAMPLES, rate_hz)
    else:
        block_size = DECODE_BLOCK_SAMPLES // 8
    failure = ""

    def iter_frames_until_error() -> Iterator[_FrameOrGap]:
        nonlocal failure
        try:
            if seek_s is not None:
                yield from _decode_after_seek(container, track, seek_s)
            elif is_elementary:
                yield from _decode_elementary_packets(container.demux(track))
            else:
                yield from _decode_timestamped_packets(container.demux(track))
        except _CorruptStreamError, av.FFmpegError:
            failure = "the audio is truncated or damaged"
        except OSError as error:
            failure = f"reading failed ({error.strerror})"
            stream.io_failed = True

    missing_count = 0
    position = stream.read_sample_count  # in samples; that field lags behind for a live stream
    for frame_format, group in groupby(iter_frames_until_error(), _get_frame_format):
        if frame_format is None:
            gap_count = round(sum(cast(Iterator[float], group)) * rate_hz)
            if gap_count:
                gap_start, position = position, position + gap_count
                stream.gaps_s.append((gap_start / stream.rate_hz, position / stream.rate_hz))
                missing_count += gap_count
                yield from iter_silent_blocks(gap_count, layout.nb_channels)
            continue
        frames = cast(Iterator[av.AudioFrame], group)
        # The format can change within concatenated files.
        if frame_format.rate_hz != rate_hz or frame_format.channel_count != layout.nb_channels:
            frames = _resample_frames(frames, av.AudioResampler("flt", layout, rate_hz))
        try:
            for frame in _merge_frames(frames, block_size):
                position += frame.samples
                yield _convert_audio_frame(frame)
        except av.FFmpegError, ValueError:
            failure = "sample format conversion failed"
            break
    if missing_s := missing_count / stream.rate_hz:
        stream.damaged = True
        stream.problems.append(_format_gap_problem(missing_s, is_estimate=is_elementary))
    if failure:
        stream.decoding_failed = True
        stream.problems.append(f"partly read: {failure} at {position / stream.rate_hz:.1f} s")


def _format_gap_problem(missing_s: float, *, is_estimate: bool) -> str:
    # "are missing" is a stored value: the results database has no other marker for `damaged`.
    problem = f"{missing_s:.2f} s are missing, and count as silence"
    if is_estimate:
        problem = f"at least {problem}; later times are estimates"
    return f"partly read: {problem}"


def _decode_timestamped_packets(packets: Iterable[_Packet]) -> Iterator[_FrameOrGap]:
    """Yield the frames, and the gaps between their timestamps."""
    expected_time_s = math.inf
    has_lost_packets = False
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            expected_time_s = min(expected_time_s, _get_packet_time_s(packet))
            has_lost_packets = True
            continue
        for frame in frames:
            time_s = expected_time_s if frame.time is None else frame.time
            gap_s = time_s - expected_time_s
            if gap_s > MAX_TIMESTAMP_GAP_S:
                raise _CorruptStreamError
            if gap_s > (0 if has_lost_packets else MAX_JITTER_S):
                yield gap_s
            expected_time_s = time_s + frame.samples / frame.rate
            has_lost_packets = False
            yield frame
    if has_lost_packets:
        raise _CorruptStreamError


def _decode_elementary_packets(packets: Iterable[_Packet]) -> Iterator[_FrameOrGap]:
    """Yield the frames, and for corrupt bytes a gap estimated from the mean bit rate so far."""
    decoded_s = 0.0
    decoded_bytes = corrupt_bytes = remaining_tag_bytes = 0
    for packet in packets:
        packet_bytes = packet.size
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames = None
        is_corrupt = frames is None or packet_bytes > MAX_ELEMENTARY_PACKET_BYTES
        if is_corrupt and remaining_tag_bytes <= 0:
            remaining_tag_bytes = _find_tag_end(bytes(packet))
        if remaining_tag_bytes > 0:  # a tag has no duration, though its cover art may decode
            remaining_tag_bytes -= packet_bytes
        elif is_corrupt:
            corrupt_bytes += packet_bytes
        elif frames:
            decoded_bytes += packet_bytes
            decoded_s += frames[0].samples / frames[0].rate
            if corrupt_bytes:
                yield min(corrupt_bytes / decoded_bytes * decoded_s, MAX_TIMESTAMP_GAP_S)
                corrupt_bytes = 0
            yield from frames
    if corrupt_bytes:
        raise _CorruptStreamError


def _decode_after_seek(
    container: InputContainer, track: AudioTrack, seek_s: float
) -> Iterator[_FrameOrGap]:
    """Yield frames and gaps from `seek_s` after the first sample, skipping earlier packets."""
    first_frame = next(_skip_gaps(_decode_timestamped_packets(container.demux(track))), None)
    target_s = seek_s + ((first_frame and first_frame.time) or 0)
    container.seek(int((target_s - DECODER_PREROLL_S) / float(track.time_base or 1)), stream=track)
    frames_and_gaps = _decode_timestamped_packets(container.demux(track))
    for frame in _skip_gaps(frames_and_gaps):
        skip_count = round((target_s - (frame.time or 0)) * frame.rate)
        if skip_count >= frame.samples:
            continue
        frame.pts = None
        fifo = av.AudioFifo()
        fifo.write(frame)
        if skip_count > 0:
            fifo.read(skip_count)
        elif skip_count < 0:
            yield -skip_count / frame.rate
        if remainder := fifo.read():
            yield remainder
        break
    yield from frames_and_gaps


def _skip_gaps(items: Iterable[_FrameOrGap]) -> Iterator[av.AudioFrame]:
    return (item for item in items if isinstance(item, av.AudioFrame))


def _get_packet_time_s(packet: _Packet) -> float:
    """Return the presentation time, or infinity if the packet has none."""
    if packet.pts is None or not packet.time_base:
        return math.inf
    return float(packet.pts * packet.time_base)


def _find_tag_end(data: bytes) -> int:
    """Return the end offset of a metadata tag between two concatenated MP3 files, or 0."""
    return find_id3_tag_end(data) or (len(data) if data.startswith((b"TAG", b"APETAGEX")) else 0)


def _get_frame_format(item: _FrameOrGap) -> _FrameFormat | None:
    if not isinstance(item, av.AudioFrame):
        return None
    return _FrameFormat(item.rate, item.layout.nb_channels, item.format.name)


def _resample_frames(
    frames: Iterable[av.AudioFrame], resampler: av.AudioResampler
) -> Iterator[av.AudioFrame]:
    for frame in frames:
        frame.pts = None
        yield from resampler.resample(frame)
    yield from resampler.resample(None)


def _merge_frames(frames: Iterable[av.AudioFrame], min_samples: int) -> Iterator[av.AudioFrame]:
    """Yield the same samples in frames of at least `min_samples`, except for the last frame."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # times come from counting samples
        if frame.samples >= min_samples and not fifo.samples:
            yield frame
            continue
        fifo.write(frame)
        if fifo.samples >= min_samples and (merged := fifo.read()):
            yield merged
    if fifo.samples and (merged := fifo.read()):
        yield merged


def _convert_audio_frame(frame: av.AudioFrame) -> FloatArray:
    """Return float32 (samples, channels).

    This uses NumPy, because initializing FFmpeg's converter takes as long as scoring a short file.
    """
    samples = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    return convert_to_float32(samples)
