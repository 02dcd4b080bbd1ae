"""`earmark.enroll`: builds a group from one directory of media per person."""

import logging
import os
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from earmark.audio.discovery import is_hidden
from earmark.core.recording import Recording
from earmark.features.encoder_identity import save_encoder_path
from earmark.people.gallery import CLASSIFIERS, fit_gallery
from earmark.people.group import Group, create_extractor
from earmark.people.identification import NO_PERSON, UNKNOWN_PERSON
from earmark.people.observations import (
    DEFAULT_ENCODERS,
    FUSION_WINDOW_S,
    MODALITIES,
    ModalityExtractor,
    detect_modalities,
    extract_observations,
    find_media,
)
from earmark.utils.errors import AudioError, EarmarkError, check_choices
from earmark.utils.imports import require_extra
from earmark.utils.progress import show_progress
from earmark.utils.text import casefold_label, format_truncated_list
from earmark.utils.types import FloatArray, PathLike

logger = logging.getLogger("earmark")

MIN_PERSON_COUNT, MAX_PERSON_COUNT = 3, 500
# Per person and modality.
MIN_OBSERVATION_COUNT, RECOMMENDED_OBSERVATION_COUNT, MAX_OBSERVATION_COUNT = 3, 5, 60

_FeaturesByModality = Mapping[str, list[FloatArray]]


def enroll(
    folder: PathLike,
    *,
    voice: PathLike | None = None,
    face: PathLike | None = None,
    classifier: str = "cosine",
) -> Group:
    """Enroll one person for each subdirectory of `folder`.

    Args:
        folder: Each subdirectory has a person's name, and holds audio, video or photographs.
        voice: "plp", or a wav2vec2-like encoder: a name on the Hugging Face hub, or a directory.
        face: A DINOv2-like encoder: a name on the hub, or a directory.
        classifier: "cosine", or "pairwise" or "one-class" from Weinshall et al. 2008.
    """
    check_choices([classifier], CLASSIFIERS, "classifier")
    files_by_person = find_files_by_person(Path(folder))
    sources = {
        "voice": voice or DEFAULT_ENCODERS["voice"],
        "face": face or DEFAULT_ENCODERS["face"],
    }
    representations = {
        modality: os.path.abspath(source) if os.path.isdir(source) else str(source)
        for modality, source in sources.items()
    }
    extractors = {name: create_extractor(name, source) for name, source in representations.items()}
    features_by_person = {}
    with (
        require_extra("people", "Identifying people"),
        show_progress("Enrolling", len(files_by_person)) as advance_progress,
    ):
        for person, files in files_by_person.items():
            features_by_person[person] = extract_enrollment_features(files, extractors)
            advance_progress(1)

    people, galleries = tuple(features_by_person), {}
    for modality, enrolled_people in _select_enrolled_people(features_by_person).items():
        features = [features_by_person[person][modality] for person in enrolled_people]
        counts = [len(rows) for rows in features]
        person_indices = np.repeat([people.index(person) for person in enrolled_people], counts)
        galleries[modality] = fit_gallery(classifier, np.concatenate(features), person_indices)
        _warn_about_sparse_data(modality, people, dict(zip(enrolled_people, counts, strict=True)))
    digests = {name: digest for name in galleries if (digest := extractors[name].digest)}
    for modality, digest in digests.items():
        save_encoder_path(digest, representations[modality])
    representations = {modality: representations[modality] for modality in galleries}
    return Group(people, classifier, representations, galleries, digests)


def find_files_by_person(directory: Path) -> dict[str, list[Recording]]:
    if not directory.is_dir():
        raise EarmarkError(f'no directory "{directory}"')
    people = sorted(p.name for p in directory.iterdir() if p.is_dir() and not is_hidden(p.name))
    if not MIN_PERSON_COUNT <= len(people) <= MAX_PERSON_COUNT:
        raise EarmarkError(
            f'"{directory}" has subdirectories for {len(people)} people. It needs from '
            f"{MIN_PERSON_COUNT} to {MAX_PERSON_COUNT}, because the threshold is cross-validated "
            "with held-out people."
        )
    for person in people:
        if casefold_label(person) in (UNKNOWN_PERSON, NO_PERSON):
            raise EarmarkError(f'"{person}" is reserved for a verdict. Rename that subdirectory.')
    files_by_person: dict[str, list[Recording]] = {person: [] for person in people}
    skipped_files: list[Recording] = []
    for recording in find_media(directory):
        files_by_person.get(recording.name.split("/")[0], skipped_files).append(recording)
    if skipped_files:
        names = format_truncated_list([recording.name for recording in skipped_files])
        logger.warning("skipped, as they are not in a person's subdirectory: %s", names)
    return files_by_person


def extract_enrollment_features(
    files: Sequence[Recording], extractors: Mapping[str, ModalityExtractor]
) -> _FeaturesByModality:
    """Return up to `MAX_OBSERVATION_COUNT` feature vectors per modality for one person."""
    files_by_modality: dict[str, list[Recording]] = {modality: [] for modality in MODALITIES}
    for recording in files:
        try:
            for modality in detect_modalities(recording):
                files_by_modality[modality].append(recording)
        except AudioError as error:
            logger.warning("%s", error)
    return {
        modality: _sample_features(files_by_modality[modality], extractor, modality)
        for modality, extractor in extractors.items()
    }


def _sample_features(
    files: Sequence[Recording], extractor: ModalityExtractor, modality: str
) -> list[FloatArray]:
    """Sample evenly across `files`, as features vary more between files than within one."""
    file_count = min(len(files), MAX_OBSERVATION_COUNT)
    indices = np.linspace(0, len(files) - 1, file_count).round().astype(int)
    # The largest files come last, and take the quota that the smaller ones leave unused.
    selected_files = [files[index] for index in indices]
    selected_files.sort(key=lambda recording: os.path.getsize(str(recording.source)))
    features: list[FloatArray] = []
    for index, recording in enumerate(selected_files):
        problems: list[str] = []
        quota = (MAX_OBSERVATION_COUNT - len(features)) // (file_count - index)
        by_onset = groupby(
            extract_observations(extractor, recording, problems, errors=problems),
            lambda o: o.onset_s,
        )
        observations = [next(items) for _, items in islice(by_onset, quota)]  # the largest faces
        features += [observation.features for observation in observations]
        if not (observations or problems):
            problems.append(f"no {modality} detected")
        for problem in problems:
            logger.warning("%s: %s", recording.name, problem)
    return features


def _select_enrolled_people(
    features_by_person: Mapping[str, _FeaturesByModality],
) -> dict[str, list[str]]:
    """Return, by usable modality, the people with enough data. Raise if a person has none."""
    people_by_modality: dict[str, list[str]] = {modality: [] for modality in MODALITIES}
    for person, features in features_by_person.items():
        modalities = [name for name in MODALITIES if len(features[name]) >= MIN_OBSERVATION_COUNT]
        if not modalities:
            raise EarmarkError(
                f'too little data for "{person}": {len(features["voice"]) * FUSION_WINDOW_S} s of '
                f"speech and {len(features['face'])} face images. Each person needs "
                f"{MIN_OBSERVATION_COUNT * FUSION_WINDOW_S} s of speech, "
                f"or {MIN_OBSERVATION_COUNT} images."
            )
        for modality in modalities:
            people_by_modality[modality].append(person)
    people_by_usable_modality = {
        modality: people
        for modality, people in people_by_modality.items()
        if len(people) >= MIN_PERSON_COUNT
    }
    for modality, people in people_by_modality.items():
        for person in people:
            if not any(person in names for names in people_by_usable_modality.values()):
                raise EarmarkError(
                    f'"{person}" has enough data only in the modality "{modality}", which needs '
                    f"at least {MIN_PERSON_COUNT} people and has {len(people)}. Add more media."
                )
    return people_by_usable_modality


def _warn_about_sparse_data(
    modality: str, people: Sequence[str], observation_counts: Mapping[str, int]
) -> None:
    undersampled_people = [
        name for name, count in observation_counts.items() if count < RECOMMENDED_OBSERVATION_COUNT
    ]
    if undersampled_people:
        logger.warning(
            "so little %s data that unknown people may often be accepted: %s",
            modality,
            format_truncated_list(undersampled_people),
        )
    if unenrolled_people := [person for person in people if person not in observation_counts]:
        logger.warning(
            "too little %s data to enroll: %s", modality, format_truncated_list(unenrolled_people)
        )
