"""Converts positions in a file, as an audio editor shows them, to real times."""

from collections.abc import Callable

import numpy as np

from earmark.audio.decoding import open_stream, read_trigger_index
from earmark.audio.triggered import TRIGGERED_NAME_PATTERN
from earmark.core.recording import Recording
from earmark.utils.errors import AudioError


def create_silence_restorer(recording: Recording) -> Callable[[float], float]:
    """Return a function that adds, to a time in seconds, the silence omitted before it.

    Only a triggered recording omits any, so another file need not be readable.
    """
    try:
        index = read_trigger_index(recording)
    except AudioError:
        if TRIGGERED_NAME_PATTERN.search(recording.name):
            raise
        index = None
    if index is None:
        return lambda time_s: time_s
    with open_stream(recording) as stream:
        stored_starts_s = index.stored_starts / stream.rate_hz
        shifts_s = (index.starts - index.stored_starts) / stream.rate_hz
    return lambda time_s: (
        time_s + float(shifts_s[np.searchsorted(stored_starts_s, time_s, "right") - 1])
    )
