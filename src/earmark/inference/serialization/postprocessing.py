"""The codec of the post-processing configuration."""

from typing import NotRequired, TypedDict

from earmark.inference.postprocessing import ACTIVITY_LOGIT, Calibration, PostprocessingConfig
from earmark.inference.serialization.common import Number


class _CalibrationJson(TypedDict):
    slope: Number
    offsets: tuple[Number, ...]


class PostprocessingJson(TypedDict):
    hold_frames: int
    gap_frames: int
    event: _CalibrationJson
    recording: _CalibrationJson
    thresholds: tuple[Number, ...]
    by_peak: bool
    one_sound: tuple[int, ...]
    activity_logit: NotRequired[Number]  # from version 2


def encode_postprocessing(config: PostprocessingConfig) -> PostprocessingJson:
    event, recording = config.event_calibration, config.recording_calibration
    stored: PostprocessingJson = {
        "hold_frames": config.smoothing_frames,
        "gap_frames": config.max_gap_frames,
        "event": {"slope": event.slope, "offsets": event.offsets},
        "recording": {"slope": recording.slope, "offsets": recording.offsets},
        "thresholds": config.thresholds,
        "by_peak": config.use_max_pooling,
        "one_sound": config.exclusive_label_indices,
    }
    if config.activity_logit != ACTIVITY_LOGIT:
        stored["activity_logit"] = config.activity_logit
    return stored


def decode_postprocessing(stored: PostprocessingJson) -> PostprocessingConfig:
    event, recording = stored["event"], stored["recording"]
    return PostprocessingConfig(
        smoothing_frames=stored["hold_frames"],
        max_gap_frames=stored["gap_frames"],
        event_calibration=Calibration(event["slope"], event["offsets"]),
        recording_calibration=Calibration(recording["slope"], recording["offsets"]),
        thresholds=stored["thresholds"],
        use_max_pooling=stored["by_peak"],
        exclusive_label_indices=stored["one_sound"],
        activity_logit=stored.get("activity_logit", ACTIVITY_LOGIT),
    )
