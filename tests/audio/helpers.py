import math
import struct
from dataclasses import replace

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.core.recording import Recording


def read_stream(path, excerpt=None):
    """Return the file's samples and the exhausted stream."""
    with open_stream(Recording(path.name, str(path), excerpt=excerpt)) as stream:
        return np.concatenate(list(stream.blocks)), stream


def select_events(detection, start_s=-math.inf, end_s=math.inf):
    """Return the events whose onset is between `start_s` and `end_s`."""
    return [event for event in detection.events if start_s < event.onset_s < end_s]


def shift_events(events, shift_s):
    return [replace(e, onset_s=e.onset_s + shift_s, offset_s=e.offset_s + shift_s) for e in events]


def encode_chunk(chunk_id, content):
    return chunk_id + len(content).to_bytes(4, "little") + content + bytes(len(content) % 2)


def write_pcm16_wav(path, samples, rate_hz, leading=b"", trailing=b"", declared_size=None):
    """Write mono int16 `samples`, with the bytes `leading` and `trailing` around the data chunk."""
    data = np.asarray(samples, "<i2").tobytes()
    size = len(data) if declared_size is None else declared_size
    format_chunk = encode_chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, rate_hz, 2 * rate_hz, 2, 16))
    body = b"WAVE" + format_chunk + leading + b"data" + struct.pack("<I", size) + data + trailing
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


def convert_to_int16(samples):
    return np.round(samples * 32767).astype(np.int16)
