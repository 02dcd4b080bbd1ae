"""Decodes photographs and video frames to grayscale images."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pi_heif
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image, ImageOps

from earmark.audio.containers import open_media_file
from earmark.core.recording import Recording
from earmark.utils.errors import AudioError

GrayImage = NDArray[np.uint8]  # (height, width)

PHOTO_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()
)
MAX_SIDE_PX = 1280  # larger images are scaled down
DEFAULT_FRAME_RATE_HZ = 25  # for a video that states none


class MediaTracks(NamedTuple):
    has_audio: bool
    has_images: bool


def probe_tracks(recording: Recording) -> MediaTracks:
    path = Path(str(recording.source))
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return MediaTracks(has_audio=False, has_images=True)
    with open_media_file(recording.name, path) as file:
        container = file.container
        return MediaTracks(bool(container.streams.audio), bool(_list_video_tracks(container)))


def iter_images(recording: Recording, step_s: float) -> Iterator[tuple[float, GrayImage]]:
    """Yield (playback time in seconds, upright image): a photograph, or a frame every `step_s`."""
    path = Path(str(recording.source))
    if path.suffix.lower() in PHOTO_SUFFIXES:
        yield 0.0, _read_photograph(recording.name, path)
    else:
        yield from _iter_video_frames(recording.name, path, step_s)


def _list_video_tracks(container: InputContainer) -> list[VideoStream]:
    """Return the decodable video tracks, excluding cover art."""
    tracks = (track for track in container.streams.video if track.cctx)
    return [track for track in tracks if not track.disposition & Disposition.attached_pic]


def _read_photograph(name: str, path: Path) -> GrayImage:
    """Decode with Pillow: FFmpeg returns only one tile of a HEIF image, and hides truncation."""
    pi_heif.register_heif_opener()
    try:
        with Image.open(path) as image:
            image.draft("L", (MAX_SIDE_PX, MAX_SIDE_PX))
            gray = ImageOps.exif_transpose(image).convert("F")
    except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
        raise AudioError(name, "not an image, or a damaged one") from error
    gray.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
    values = np.asarray(gray).clip(min=0)
    pixels: GrayImage = (values * (255 / max(values.max(), 255))).astype(np.uint8)  # any bit depth
    return pixels


def _iter_video_frames(name: str, path: Path, step_s: float) -> Iterator[tuple[float, GrayImage]]:
    with open_media_file(name, path) as file:
        container = file.container
        track = _list_video_tracks(container)[0]
        track.cctx.thread_type = "AUTO"
        start_s, next_time_s = (container.start_time or 0) / av.time_base, 0.0
        try:
            for index, frame in enumerate(container.decode(track)):
                nominal_time_s = index / float(track.guessed_rate or DEFAULT_FRAME_RATE_HZ)
                time_s = nominal_time_s if frame.time is None else frame.time - start_s
                if time_s >= next_time_s or index == 0:
                    next_time_s = (max(time_s, 0) // step_s + 1) * step_s
                    yield float(max(time_s, 0)), _convert_frame(frame, track)
        except av.FFmpegError as error:
            raise AudioError(name, f"the video is damaged at {next_time_s:g} s") from error
        if not next_time_s:
            raise AudioError(name, "no video frame can be decoded")


def _convert_frame(frame: av.VideoFrame, track: VideoStream) -> GrayImage:
    """Return `frame` upright, with square pixels, and scaled down to `MAX_SIDE_PX`."""
    scale = min(MAX_SIDE_PX / max(frame.width, frame.height), 1)
    display_size = frame.width * (track.sample_aspect_ratio or 1), frame.height
    width, height = (max(round(side * scale), 1) for side in display_size)
    pixels = frame.reformat(width, height, "gray", interpolation="AREA").to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)
