"""`earmark.embed`: the backbone's frame-level embeddings, and the choice of their front end."""

from dataclasses import dataclass

import numpy as np

from earmark.audio.decoding import open_stream
from earmark.audio.discovery import AudioInput, create_recording
from earmark.backbone.scorer import load_backbone_scorer
from earmark.features.front_end_selection import DEFAULT_FRAMES_PER_S, build_front_end
from earmark.features.mel import FrontEnd
from earmark.inference.scorers.base import SILENCE_LOGIT
from earmark.utils.arrays import normalize_rows, sigmoid
from earmark.utils.errors import EarmarkError, check_range, format_option
from earmark.utils.threads import create_thread_mapper
from earmark.utils.types import FloatArray

MAX_DEFAULT_HIGH_HZ = 160_000
MIN_HIGH_HZ, MAX_HIGH_HZ = 50, 500_000
MIN_FRAMES_PER_S, MAX_FRAMES_PER_S = 50, 800
MIN_HIGH_HZ_BY_FRAME_RATE = {400: 60_000, 200: 30_000, 100: 7_500}
MIN_FRAME_WEIGHT = 0.05  # a stationary sound has little activity, but must still be represented


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The backbone's description of each frame of a recording.

    Only embeddings with equal `band_hz` and `frames_per_s`, from one release, are comparable.

    Attributes:
        vectors: Shape (frames, dimensions), with unit norm; zero in digital silence.
        activity: Shape (frames,): the probability that a transient sound is audible.
        frames_per_s: The frame rate. Frame i starts at i / frames_per_s seconds.
        band_hz: The lowest and highest analysed frequency.
        problems: Warnings about the recording, such as audio that could not be decoded.
    """

    vectors: FloatArray
    activity: FloatArray
    frames_per_s: int
    band_hz: tuple[float, float]
    problems: tuple[str, ...] = ()

    @property
    def times_s(self) -> FloatArray:
        """The start of each frame."""
        return np.arange(len(self.vectors)) / self.frames_per_s

    def pool(self, start_s: float = 0.0, end_s: float = np.inf) -> FloatArray:
        """Return the unit-norm, activity-weighted mean of the frames that overlap an interval."""
        is_inside = (self.times_s + 1 / self.frames_per_s > start_s) & (self.times_s < end_s)
        if not is_inside.any():
            raise EarmarkError(f"no frame is between start_s={start_s} and end_s={end_s}")
        weights = self.activity[is_inside] + MIN_FRAME_WEIGHT
        return normalize_rows(weights @ self.vectors[is_inside])


def embed(
    audio: AudioInput,
    rate_hz: int | None = None,
    *,
    band_hz: tuple[float, float] | None = None,
    frames_per_s: int | None = None,
    channel: int | None = None,
    time_expansion: float | None = None,
) -> Embeddings:
    """Compute the built-in backbone's embeddings of one recording.

    Args:
        audio: A file's path, or an array of one or two axes, of which the longer is time.
        rate_hz: The sample rate of an array.
        band_hz: The lowest and highest frequency to analyse. By default, all that the audio has,
            so set it to compare recordings with different sample rates.
        frames_per_s: The frame rate, from 50 to 800. By default 100, or more for ultrasound.
        channel: As in `Model.detect`.
        time_expansion: As in `Model.detect`.

    Returns:
        The embeddings of all frames, in memory.
    """
    recording = create_recording(audio, rate_hz, channel, time_expansion=time_expansion)
    with create_thread_mapper() as mapper, open_stream(recording) as stream:
        front_end = choose_front_end(stream.rate_hz, band_hz, frames_per_s)
        blocks = load_backbone_scorer(front_end).iter_logits(stream, mapper, 1)
        outputs = np.concatenate(list(blocks))
    vectors = normalize_rows(outputs[:, 1:])
    vectors[outputs[:, 0] == SILENCE_LOGIT] = 0
    return Embeddings(
        vectors,
        sigmoid(outputs[:, 0]),
        front_end.frames_per_s,
        (front_end.low_hz, front_end.high_hz),
        tuple(stream.problems),
    )


def choose_front_end(
    rate_hz: int, band_hz: tuple[float, float] | None = None, frames_per_s: int | None = None
) -> FrontEnd:
    """Return the backbone's front end for audio at `rate_hz`, after validating the options."""
    low_hz, high_hz = band_hz or (0, min(rate_hz / 2, MAX_DEFAULT_HIGH_HZ))
    if band_hz and not (0 <= low_hz < high_hz and MIN_HIGH_HZ <= high_hz <= MAX_HIGH_HZ):
        raise EarmarkError(
            f"{format_option('band_hz')} must be a low and a high frequency in Hz, the latter from "
            f"{MIN_HIGH_HZ} to {MAX_HIGH_HZ:,}, not {low_hz:g} and {high_hz:g}"
        )
    check_range("frames_per_s", frames_per_s, MIN_FRAMES_PER_S, MAX_FRAMES_PER_S)
    frame_rates = (rate for rate, min_hz in MIN_HIGH_HZ_BY_FRAME_RATE.items() if high_hz >= min_hz)
    frames_per_s = frames_per_s or next(frame_rates, DEFAULT_FRAMES_PER_S)
    return build_front_end(low_hz, high_hz, int(frames_per_s))
