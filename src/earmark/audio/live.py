"""Live audio from a pipe, a capture device, a network stream or an iterable of arrays."""

import os
import queue
import re
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from earmark.audio.containers import select_audio_track
from earmark.audio.decoding import open_stream
from earmark.audio.discovery import check_channel, check_sample_array
from earmark.audio.packets import decode_track
from earmark.audio.samples import convert_to_float32
from earmark.audio.validation import check_channel_count, validate_stream
from earmark.core.recording import AudioStream, Recording
from earmark.utils.errors import AudioError, EarmarkError, check_choices, format_option
from earmark.utils.types import FloatArray, PathLike

LiveSource = PathLike | Iterable[NDArray[Any]]

DEVICE_FORMATS = ("alsa", "oss", "avfoundation", "dshow")
URL_SCHEMES = ("http", "https", "rtsp", "rtsps", "rtmp", "rtmps", "rtp", "srt", "tcp", "udp")
RAW_SAMPLE_FORMATS = ("u8", "s16le", "s16be", "s24le", "s32le", "f32le")
NETWORK_TIMEOUT_S = 30
MAX_QUEUED_BLOCK_COUNT = 50
STOP_POLL_INTERVAL_S = 0.1
ALSA_CONFIG_DIRECTORY = "/usr/share/alsa"


@contextmanager
def open_live_stream(
    source: LiveSource,
    stop: threading.Event,
    *,
    raw: str | None = None,
    rate_hz: int | None = None,
    channels: int | None = None,
    channel: int | None = None,
) -> Iterator[AudioStream]:
    """Yield a stream that ends when `source` ends or `stop` is set.

    Args:
        source: A path, "-" for standard input, `<device format>:<device>`, a URL, or an iterable
            of arrays of shape (samples, channels).
        stop: Ends the stream when set.
        raw: For headerless input, one of `RAW_SAMPLE_FORMATS`.
        rate_hz: The sample rate of arrays, raw input or a device.
        channels: The channel count of raw input or a device.
        channel: The only channel to read, counted from 1.
    """
    check_channel(channel)
    if not isinstance(source, str | os.PathLike):
        if rate_hz is None or isinstance(source, np.ndarray):
            raise EarmarkError(
                "live array input requires an iterable of arrays of shape (samples, channels), "
                f"and {format_option('rate_hz')}"
            )
        blocks = _iter_blocks_until_stopped(_convert_arrays(source), stop)
        yield validate_stream(AudioStream("array stream", rate_hz, blocks, live=True), channel)
        return
    address = os.fspath(source)
    name = _format_source_name(address)
    if os.path.isfile(address) and not raw:
        with open_stream(Recording(name, address, channel)) as file_stream:
            file_stream.live = True
            file_stream.blocks = _iter_blocks_until_stopped(file_stream.blocks, stop)
            yield file_stream
        return

    def read_source() -> Iterator[AudioStream | FloatArray]:
        """Yield the stream, then its blocks. Opening can block, so it runs on the thread too."""
        with _open_live_container(name, address, raw, rate_hz, channels) as container:
            track = select_audio_track(name, container)
            stream = AudioStream(name, track.cctx.rate, iter(()), live=True)
            yield stream
            yield from decode_track(container, track, stream)

    with _read_in_thread(read_source, stop) as items:
        stream = next(items, None)
        if not isinstance(stream, AudioStream):
            raise AudioError(name, "stopped before any audio was received")
        stream.blocks = (item for item in items if not isinstance(item, AudioStream))
        yield validate_stream(stream, channel)


def _convert_arrays(arrays: Iterable[NDArray[Any]]) -> Iterator[FloatArray]:
    """Return float32 blocks of shape (samples, channels) for the non-empty `arrays`."""

    def convert_array(array: NDArray[Any]) -> FloatArray:
        check_sample_array(array)
        return convert_to_float32(array).reshape(len(array), -1)

    return (convert_array(np.asarray(array)) for array in arrays if len(array))


def _iter_blocks_until_stopped(
    blocks: Iterator[FloatArray], stop: threading.Event
) -> Iterator[FloatArray]:
    while not stop.is_set() and (block := next(blocks, None)) is not None:
        yield block


def _format_source_name(address: str) -> str:
    """Return a name for messages, without a URL's credentials or query string."""
    if "://" in address:
        return re.sub(r"(?<=://).*@|\?.*", "", address)
    return "standard input" if address == "-" else address


@contextmanager
def _read_in_thread[Item](
    read_items: Callable[[], Iterator[Item]], stop: threading.Event
) -> Iterator[Iterator[Item]]:
    """Run `read_items` on a daemon thread, and yield an iterator that ends once `stop` is set.

    A device is then read while the consumer is busy, and a blocked read cannot delay stopping.
    """
    # None is the end-of-stream sentinel.
    buffer: queue.Queue[Item | Exception | None] = queue.Queue(MAX_QUEUED_BLOCK_COUNT)
    closed = threading.Event()

    def produce_items() -> None:
        try:
            for item in read_items():
                if closed.is_set():
                    return
                buffer.put(item)
            buffer.put(None)
        except Exception as error:
            buffer.put(error)

    def consume_items() -> Iterator[Item]:
        while not stop.is_set():
            try:
                item = buffer.get(timeout=STOP_POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item

    threading.Thread(target=produce_items, daemon=True).start()
    try:
        yield consume_items()
    finally:
        closed.set()
        while not buffer.empty():  # unblocks the producer, which then closes its source
            buffer.get()


@contextmanager
def _open_live_container(
    name: str, address: str, raw: str | None, rate_hz: int | None, channel_count: int | None
) -> Iterator[InputContainer]:
    options = _build_demuxer_options(name, raw, rate_hz, channel_count)
    scheme, _, remainder = address.partition(":")
    target: str | BinaryIO = address
    input_format = raw
    timeout_s = None
    with ExitStack() as stack:
        try:
            if address == "-" or os.path.exists(address):
                file = stack.enter_context(open(os.dup(0) if address == "-" else address, "rb", 0))
                # A WAV header that was written to a pipe has no valid length.
                options["ignore_length"] = str(int(not file.seekable()))
                target = file
            elif scheme in DEVICE_FORMATS:
                if scheme not in av.formats_available:
                    raise AudioError(name, f"this system has no {scheme} devices")
                # PyAV's bundled ALSA defaults to the configuration path of its build machine.
                os.environ.setdefault("ALSA_CONFIG_DIR", ALSA_CONFIG_DIRECTORY)
                target, input_format = remainder, scheme
            elif scheme in URL_SCHEMES and remainder.startswith("//"):
                options |= _build_network_options()
                timeout_s = NETWORK_TIMEOUT_S
            else:
                raise AudioError(
                    name, "not an existing file or pipe, a capture device or a stream URL"
                )
            container = av.open(
                target, "r", input_format, container_options=options, timeout=timeout_s
            )
        except av.InvalidDataError as error:
            raise AudioError(
                name,
                "not audio in a streamable format. "
                f"For headerless samples, set {format_option('raw')}.",
            ) from error
        except (av.FFmpegError, OSError) as error:
            raise AudioError(name, f"cannot be opened: {error.strerror}") from error
        yield stack.enter_context(container)


def _build_demuxer_options(
    name: str, raw: str | None, rate_hz: int | None, channel_count: int | None
) -> dict[str, str]:
    """Validate the input format, and return FFmpeg options for low latency and no network."""
    options = {
        "analyzeduration": "500000",  # microseconds; the default is five seconds
        "max_probe_packets": "1",
        "max_size": "4096",
        "protocol_whitelist": "none",
    }
    if raw:
        check_choices([raw], RAW_SAMPLE_FORMATS, "sample format")
        if not rate_hz:
            raise EarmarkError(
                f"raw samples require a sample rate: set {format_option('rate_hz')}, such as 48000"
            )
    if rate_hz:
        options["sample_rate"] = str(rate_hz)
    if channel_count:
        check_channel_count(name, channel_count)
        options |= {"channels": str(channel_count), "ch_layout": f"{channel_count}C"}
    return options


def _build_network_options() -> dict[str, str]:
    options = {
        "protocol_whitelist": ",".join([*URL_SCHEMES, "tls", "crypto", "httpproxy"]),
        "tls_verify": "1",
        "ignore_length": "1",
    }
    if ca_file := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = ca_file
    return options
