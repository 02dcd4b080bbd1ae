"""The modalities, and the observations that their extractors find in media files."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from earmark.audio.discovery import MEDIA_SUFFIXES, find_recordings
from earmark.core.recording import Recording
from earmark.people.images import PHOTO_SUFFIXES, probe_tracks
from earmark.utils.errors import AudioError
from earmark.utils.types import FloatArray, PathLike

MODALITIES = ("voice", "face")
DEFAULT_ENCODERS = {"voice": "facebook/wav2vec2-base-960h", "face": "facebook/dinov2-small"}
FUSION_WINDOW_S = 3  # voice and face scores are fused within windows of this length


class Observation(NamedTuple):
    """The features of one detected speech segment or face."""

    onset_s: float
    offset_s: float
    features: FloatArray


class LoadedEncoder(NamedTuple):
    network: Any  # a PyTorch module
    digest: str


class ModalityExtractor(Protocol):
    @property
    def digest(self) -> str | None:
        """The SHA-256 of the encoder's weights, if there is an encoder. This loads the encoder."""

    def iter_observations(self, recording: Recording, problems: list[str]) -> Iterator[Observation]:
        """Yield observations in time order, each within one fusion window.

        The faces of one image have the same onset, and the largest is first.
        Decoding warnings are appended to `problems`.
        """


def find_media(paths: PathLike | Sequence[PathLike]) -> list[Recording]:
    """Return the audio files, videos and photographs at or below `paths`."""
    return find_recordings(paths, suffixes=MEDIA_SUFFIXES | PHOTO_SUFFIXES)


def detect_modalities(recording: Recording) -> list[str]:
    """Return "voice" if the file has audio, and "face" if it has images."""
    tracks = probe_tracks(recording)
    if not (tracks.has_audio or tracks.has_images):
        raise AudioError(recording.name, "no audio or video track")
    return ["voice"] * tracks.has_audio + ["face"] * tracks.has_images


def extract_observations(
    extractor: ModalityExtractor, recording: Recording, problems: list[str], errors: list[str]
) -> Iterator[Observation]:
    """Yield the observations up to any error. It goes to `errors`, and warnings to `problems`."""
    try:
        yield from extractor.iter_observations(recording, problems)
    except AudioError as error:
        errors.append(error.problem)
