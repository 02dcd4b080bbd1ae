"""The schemas and codecs that several scorers share."""

from typing import TypedDict

from earmark.features.mel import FrontEnd
from earmark.io.archive import Members, decode_array, encode_arrays
from earmark.mil.linear_model import LinearModel

Number = int | float  # with `float` alone, msgspec would convert a stored integer


class MethodJson(TypedDict):
    method: str


class FrontEndJson(TypedDict):
    low_hz: Number
    high_hz: Number
    frames_per_s: int
    window_s: Number
    bands: int


def encode_front_end(front_end: FrontEnd) -> FrontEndJson:
    return {
        "low_hz": front_end.low_hz,
        "high_hz": front_end.high_hz,
        "frames_per_s": front_end.frames_per_s,
        "window_s": front_end.window_s,
        "bands": front_end.band_count,
    }


def decode_front_end(stored: FrontEndJson) -> FrontEnd:
    return FrontEnd(
        low_hz=stored["low_hz"],
        high_hz=stored["high_hz"],
        frames_per_s=stored["frames_per_s"],
        window_s=stored["window_s"],
        band_count=stored["bands"],
    )


def encode_linear_model(model: LinearModel) -> Members:
    return encode_arrays("head", {"weights": model.weights, "bias": model.bias})


def decode_linear_model(members: Members) -> LinearModel:
    return LinearModel(
        weights=decode_array(members, "head", "weights"), bias=decode_array(members, "head", "bias")
    )
