"""A group of enrolled people: checking media against it, and its file format."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from earmark.core.recording import Recording
from earmark.features.backends import HUB_NAME_PATTERN, resolve_model_location
from earmark.features.encoder_identity import find_encoder_path, get_encoder_name, save_encoder_path
from earmark.io.archive import decode_array, encode_arrays, read_archive, write_archive
from earmark.people.gallery import CLASSIFIERS, Gallery
from earmark.people.identification import (
    Checked,
    ScoredObservation,
    check_verdict_paths,
    write_verdicts,
)
from earmark.people.observations import (
    DEFAULT_ENCODERS,
    FUSION_WINDOW_S,
    ModalityExtractor,
    Observation,
    detect_modalities,
    extract_observations,
    find_media,
)
from earmark.people.presence import find_present_people
from earmark.utils.errors import AudioError, EarmarkError, format_option
from earmark.utils.imports import require_extra
from earmark.utils.progress import show_progress
from earmark.utils.types import PathLike

OBSERVATION_BATCH_SIZE = 256
GROUP_FILE_MODE = 0o600  # the file has names and biometric features


class _GroupSchema(TypedDict):
    """Version 2 of `group.json`. Each modality also has four `.npy` members."""

    people: list[str]
    classifier: str
    representations: dict[str, str]  # names; in version 1, a local encoder's is its absolute path
    digests: NotRequired[dict[str, str]]  # absent in version 1


def create_extractor(modality: str, representation: str) -> ModalityExtractor:
    with require_extra("people", "Identifying people"):
        if modality == "voice":
            from earmark.people.voice import VoiceExtractor

            return VoiceExtractor(representation)
        from earmark.people.face import FaceExtractor

        return FaceExtractor(representation)


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    """Enrolled people, from `earmark.enroll` or `earmark.load_group`.

    Attributes:
        people: The enrolled names.
        classifier: "cosine", "pairwise" or "one-class".
        representations: By modality, the name or directory of the encoder, or "plp".
        galleries: By modality, the enrolled features.
        digests: By modality, the SHA-256 of the encoder's weights, if it is known.
    """

    people: tuple[str, ...]
    classifier: str
    representations: Mapping[str, str]
    galleries: Mapping[str, Gallery]
    digests: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Group(people={self.people})"

    def check(self, media: PathLike | Sequence[PathLike], table: PathLike | None = None) -> Checked:
        """Find which of `people` are in each file and for how long, and whether others are.

        Args:
            media: Audio files, videos and photographs, or directories of them.
            table: A .tsv or .csv file to write the verdicts to. Timelines are written beside it.
        """
        if table is not None:
            check_verdict_paths(Path(table))
        recordings, result = find_media(media), Checked({}, {}, {}, {})
        with (
            require_extra("people", "Identifying people"),
            show_progress("Checking", len(recordings)) as advance_progress,
        ):
            for recording in recordings:
                name, problems, errors = recording.name, list[str](), list[str]()
                observations = sorted(self._score_recording(recording, problems, errors))
                if problems or errors:
                    result.problems[name] = "; ".join(problems + errors)
                presence = find_present_people(observations, self.people, self.galleries)
                if observations or not errors:  # an unreadable file gets no verdict
                    result.verdicts[name] = presence.verdict
                    result.seconds_by_person[name] = presence.seconds_by_person
                if observations and observations[-1].onset_s >= FUSION_WINDOW_S:
                    result.timelines[name] = presence.timeline
                advance_progress(1)
        if table is not None:
            write_verdicts(Path(table), result)
        return result

    def count_observations(self) -> dict[str, Counter[str]]:
        """Return, by modality, the number of enrolled observations of each person."""
        return {
            modality: Counter(self.people[index] for index in gallery.person_indices)
            for modality, gallery in self.galleries.items()
        }

    def score_observations(
        self, modality: str, observations: Sequence[Observation]
    ) -> list[ScoredObservation]:
        """Return each observation with its nearest enrolled person and its normalized margin."""
        gallery = self.galleries[modality]
        features = np.array([observation.features for observation in observations])
        if features.shape[1] != gallery.features.shape[1]:
            raise EarmarkError(
                f'the encoder "{self.representations[modality]}" has changed since the group was '
                "enrolled. Enroll the group again."
            )
        person_indices, margins = gallery.classify_features(features)
        rows = zip(observations, person_indices.tolist(), margins.tolist(), strict=True)
        return [
            ScoredObservation(item.onset_s, item.offset_s, modality, person_index, margin)
            for item, person_index, margin in rows
        ]

    def save(self, path: PathLike) -> None:
        """Write the group file. It replaces no file except another group.

        Only its owner can read a new file. No encoder's path is stored.
        """
        metadata: _GroupSchema = {
            "people": list(self.people),
            "classifier": self.classifier,
            "representations": {
                modality: get_encoder_name(location)
                for modality, location in self.representations.items()
            },
            "digests": dict(self.digests),
        }
        members: dict[str, bytes] = {}
        for modality, gallery in self.galleries.items():
            members |= encode_arrays(
                modality,
                {
                    "features": gallery.features,
                    "people": gallery.person_indices,
                    "threshold": gallery.threshold,
                    "spread": gallery.impostor_std,
                },
            )
        write_archive(Path(path), "group", metadata, members, mode=GROUP_FILE_MODE)

    @cached_property
    def _extractors(self) -> dict[str, ModalityExtractor]:
        return {
            modality: create_extractor(modality, representation)
            for modality, representation in self.representations.items()
        }

    def _check_encoder_available(self, modality: str) -> None:
        location = self.representations[modality]
        is_available = os.path.exists(location) or HUB_NAME_PATTERN.fullmatch(location)
        if modality in self.digests and not is_available:
            raise EarmarkError(
                f'this group requires the {modality} encoder "{location}". '
                f"Pass its path as {format_option(modality)}."
            )

    def _check_encoder_digest(self, modality: str) -> None:
        """Raise unless the encoder is that of the enrollment, and otherwise record its path."""
        location, expected = self.representations[modality], self.digests.get(modality)
        if expected:
            if self._extractors[modality].digest != expected:
                raise EarmarkError(
                    f'"{location}" is not the {modality} encoder that this group was enrolled with '
                    f"(SHA-256 {expected[:12]}). Pass that encoder as {format_option(modality)}, "
                    "or enroll the group again."
                )
            save_encoder_path(expected, location)

    def _score_recording(
        self, recording: Recording, problems: list[str], errors: list[str]
    ) -> Iterator[ScoredObservation]:
        try:
            modalities = detect_modalities(recording)
        except AudioError as error:
            errors.append(error.problem)
            return
        enrolled_modalities = [modality for modality in modalities if modality in self._extractors]
        if not enrolled_modalities:
            errors.append(f"the group has no enrolled {modalities[0]}")
        for modality in enrolled_modalities:
            self._check_encoder_available(modality)
            observations = extract_observations(
                self._extractors[modality], recording, problems, errors
            )
            for batch in batched(observations, OBSERVATION_BATCH_SIZE, strict=False):
                self._check_encoder_digest(modality)  # not earlier: it may cause a download
                yield from self.score_observations(modality, batch)


def load_group(
    path: PathLike, *, voice: PathLike | None = None, face: PathLike | None = None
) -> Group:
    """Read a file that `Group.save` wrote.

    Args:
        path: The group file.
        voice, face: The location of the encoder that the group was enrolled with. By default, its
            last path on this machine, or else its name on the hub.
    """
    sources = {"voice": voice, "face": face}
    with read_archive(Path(path), "group", _GroupSchema) as (metadata, members):
        classifier, representations = metadata["classifier"], metadata["representations"]
        if classifier not in CLASSIFIERS:
            raise EarmarkError(
                f'"{path}" uses the classifier "{classifier}" of a newer earmark. Upgrade earmark.'
            )
        galleries = {
            modality: Gallery(
                classifier,
                features=decode_array(members, modality, "features"),
                person_indices=decode_array(members, modality, "people"),
                threshold=decode_array(members, modality, "threshold").item(),
                impostor_std=decode_array(members, modality, "spread").item(),
            )
            for modality in representations
        }
        digests = metadata.get("digests", {})
        for modality, digest in digests.items():
            representations[modality] = find_encoder_path(digest) or representations[modality]
        for modality in representations:
            if source := sources[modality]:
                representations[modality] = resolve_model_location(
                    source, f"{modality} encoder", DEFAULT_ENCODERS[modality]
                )
        return Group(tuple(metadata["people"]), classifier, representations, galleries, digests)
