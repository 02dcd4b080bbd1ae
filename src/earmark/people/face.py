"""Face detection and face embeddings."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from earmark.core.recording import Recording
from earmark.features.backends import open_hub_model
from earmark.features.encoder_identity import compute_weights_digest
from earmark.people.images import GrayImage, iter_images
from earmark.people.observations import DEFAULT_ENCODERS, LoadedEncoder, Observation
from earmark.utils.types import FloatArray

FRAME_STEP_S = 1.0  # between the analyzed frames of a video
SEARCH_SIZE_PX = 480  # the longer side of the image that is searched
MIN_FACE_FRACTION = 0.06  # of the longer side
BORDER_FRACTION = 0.15  # padding, so that a face that fills the image is detected
MIN_NEIGHBOR_COUNT = 4  # overlapping detections that a face needs
MIN_FURTHER_FACE_NEIGHBOR_COUNT = 8  # for faces but the largest, which are more often spurious
HEAD_TO_FACE_RATIO = 1.3  # of the crop's width
ENCODER_INPUT_PX = 224
IMAGENET_MEAN, IMAGENET_STD = 0.45, 0.226  # the pixel normalization that the encoders expect


class _Pose(NamedTuple):
    cascade: str  # the name of OpenCV's Haar cascade
    roll_degrees: int = 0
    mirrored: bool = False


_POSES = (  # in the order in which they are tried
    _Pose("frontalface_alt2"),
    _Pose("frontalface_alt2", roll_degrees=-20),
    _Pose("frontalface_alt2", roll_degrees=20),
    _Pose("profileface"),
    _Pose("profileface", mirrored=True),
)


class FaceExtractor:
    """Embeds the faces in each image with the vision transformer `encoder_source`."""

    def __init__(self, encoder_source: str) -> None:
        self._encoder_source = encoder_source
        directory = Path(cv2.__file__).with_name("data")
        self._cascades = {
            name: cv2.CascadeClassifier(str(directory / f"haarcascade_{name}.xml"))
            for name in {pose.cascade for pose in _POSES}
        }

    @property
    def digest(self) -> str:
        return self._encoder.digest

    def iter_observations(self, recording: Recording, problems: list[str]) -> Iterator[Observation]:
        for time_s, image in iter_images(recording, FRAME_STEP_S):
            for head in self.iter_head_crops(image):
                yield Observation(time_s, time_s + FRAME_STEP_S, self._embed_head_crop(head))

    def iter_head_crops(self, image: GrayImage) -> Iterator[GrayImage]:
        """Yield the heads, largest first, in the first pose that the Viola-Jones detector finds."""
        height, width = image.shape
        scale = min(SEARCH_SIZE_PX / max(height, width), 2)
        padding_px = 2 * BORDER_FRACTION * scale * min(height, width)
        size_px = np.array([width, height]) * scale + padding_px
        min_face_px = round(MIN_FACE_FRACTION * scale * max(height, width))
        for pose in _POSES:
            rotation = cv2.getRotationMatrix2D((width / 2, height / 2), pose.roll_degrees, scale)
            transform = np.asarray(rotation, float)
            transform[:, 2] += (size_px - [width, height]) / 2
            view = _warp_image(image, transform, *size_px.astype(int).tolist())
            if pose.mirrored:
                view = view[:, ::-1].copy()
            boxes, neighbor_counts = self._cascades[pose.cascade].detectMultiScale2(
                view, 1.1, MIN_NEIGHBOR_COUNT, minSize=(min_face_px, min_face_px)
            )
            for left, top, face_px in _select_faces(boxes, neighbor_counts):
                corner_px = [view.shape[1] - left - face_px if pose.mirrored else left, top]
                head_transform = transform.copy()
                head_transform[:, 2] -= np.add(corner_px, face_px * (1 - HEAD_TO_FACE_RATIO) / 2)
                head_transform *= ENCODER_INPUT_PX / (HEAD_TO_FACE_RATIO * face_px)
                yield _warp_image(image, head_transform, ENCODER_INPUT_PX, ENCODER_INPUT_PX)
            if len(boxes):
                return

    @cached_property
    def _encoder(self) -> LoadedEncoder:
        with open_hub_model(
            self._encoder_source, "face encoder", DEFAULT_ENCODERS["face"]
        ) as model:
            digest = compute_weights_digest(model)
            network = model.network.requires_grad_(False)
            network(pixel_values=torch.zeros(1, 3, ENCODER_INPUT_PX, ENCODER_INPUT_PX))
        return LoadedEncoder(network, digest)

    def _embed_head_crop(self, head: GrayImage) -> FloatArray:
        """Return the mean token of `head` and its mirror image, as selfies are often mirrored."""
        pixels = torch.from_numpy((head.astype(np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD)
        batch = torch.stack([pixels, pixels.flip(1)])[:, None].expand(2, 3, -1, -1)
        return np.asarray(self._encoder.network(pixel_values=batch).last_hidden_state.mean((0, 1)))


def _select_faces(
    boxes: Sequence[Sequence[int]], neighbor_counts: Sequence[int]
) -> list[tuple[int, int, int]]:
    """Return each square box's (left, top, size), largest first, except nested and weak ones."""
    faces: list[tuple[int, int, int]] = []
    detections = sorted(zip(boxes, neighbor_counts, strict=True), key=lambda pair: -pair[0][2])
    for (left, top, size, _), neighbor_count in detections:
        is_nested = any(
            0 < left + size / 2 - x < width and 0 < top + size / 2 - y < width
            for x, y, width in faces
        )
        if not faces or (neighbor_count >= MIN_FURTHER_FACE_NEIGHBOR_COUNT and not is_nested):
            faces.append((left, top, size))
    return faces


def _warp_image(image: GrayImage, transform: FloatArray, width: int, height: int) -> GrayImage:
    """Apply an affine `transform`. `warpAffine` has no anti-aliasing, so blur to downscale."""
    if (scale := np.hypot(*transform[0, :2])) < 0.7:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), 0.4 / scale))
    return np.asarray(
        cv2.warpAffine(image, transform, (width, height), borderMode=cv2.BORDER_REPLICATE)
    )
