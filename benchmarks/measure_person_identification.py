#!/usr/bin/env python3
"""Measure open-set person identification with every voice representation and classifier.

    measure_person_identification.py DATA IMAGE

Prints one JSON line per condition, and plots Figure 3 of Weinshall et al. 2008 to IMAGE. The faces
and the voices are of different people, so the audio-visual pairs are synthetic.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import read_rows
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve

from earmark.people.enrollment import extract_enrollment_features, find_files_by_person
from earmark.people.gallery import CLASSIFIERS, fit_gallery
from earmark.people.group import Group, create_extractor
from earmark.people.identification import UNKNOWN_PERSON, PersonVerdict, fuse_observations
from earmark.people.observations import DEFAULT_ENCODERS, Observation, find_media

GROUP_COUNT = 20  # random groups per condition
GROUP_SIZE = 6
PAIR_COUNT = 100  # impostor pairs per group; the number of genuine pairs is about the same
FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)

type _Probe = list[Observation]  # one test file's observations
type _ProbesByPerson = dict[str, list[_Probe]]
type _Metrics = dict[str, Any]  # scalars, and the array "roc"


class _Voices(NamedTuple):
    enrollment_features: dict[str, list[np.ndarray]]  # by speaker
    probes: _ProbesByPerson  # the impostors' probes have the key `UNKNOWN_PERSON`


class _Trial(NamedTuple):
    true_person: str
    verdict: PersonVerdict


def _extract_faces(faces_directory: Path) -> _ProbesByPerson:
    extractor, probes = create_extractor("face", DEFAULT_ENCODERS["face"]), defaultdict(list)
    for recording in find_media(faces_directory):
        person = recording.name.split("/")[0]
        probes[person].append(list(extractor.iter_observations(recording, [])))
    return probes


def _extract_voices(speech_directory: Path, representation: str) -> _Voices:
    extractor = create_extractor("voice", representation)
    enrollment_features = {
        speaker: extract_enrollment_features(files, {"voice": extractor})["voice"]
        for speaker, files in find_files_by_person(speech_directory / "read").items()
    }
    speakers = {
        row["filename"]: row["person"] for row in read_rows(speech_directory / "voices.tsv")
    }
    probes = defaultdict(list)
    for recording in find_media(speech_directory / "voices"):
        probes[speakers[recording.name]].append(list(extractor.iter_observations(recording, [])))
    return _Voices(enrollment_features, probes)


def _build_group(
    classifier: str, people: Sequence[str], **features_by_modality: list[list[np.ndarray]]
) -> Group:
    """Enroll `people`. Each modality lists its feature vectors in the order of `people`."""
    galleries = {}
    for modality, features in features_by_modality.items():
        person_indices = np.repeat(range(len(features)), [len(rows) for rows in features])
        galleries[modality] = fit_gallery(classifier, np.concatenate(features), person_indices)
    return Group(tuple(people), classifier, {}, galleries)


def _run_trial(group: Group, true_person: str, **probes_by_modality: _Probe) -> _Trial:
    """Identify the person in the probes by fusing the modalities' scores.

    Without observations, the unknown score is 0, which is a false negative for an impostor.
    """
    scored_observations = []
    for modality, probe in probes_by_modality.items():
        if probe:
            scored_observations += group.score_observations(modality, probe)
    verdict = fuse_observations(scored_observations, group.people, group.galleries)
    return _Trial(true_person, verdict)


def _compute_metrics(trials: list[_Trial]) -> _Metrics:
    true_people = np.array([trial.true_person for trial in trials])
    predicted_people = np.array([trial.verdict.person for trial in trials])
    scores = [trial.verdict.unknown_score for trial in trials]
    is_impostor = true_people == UNKNOWN_PERSON
    is_correct = predicted_people == true_people
    fpr, tpr, _ = roc_curve(is_impostor, scores)
    return {
        "auc": roc_auc_score(is_impostor, scores),
        "identification_rate": is_correct[~is_impostor].mean(),
        "impostor_rejection_rate": is_correct[is_impostor].mean(),
        "roc": np.interp(FALSE_POSITIVE_RATES, fpr, tpr),
    }


def _evaluate_all_speakers(classifier: str, voices: _Voices) -> _Metrics:
    features = voices.enrollment_features
    group = _build_group(classifier, list(features), voice=list(features.values()))
    return _compute_metrics(
        [
            _run_trial(group, speaker, voice=probe)
            for speaker, probes in voices.probes.items()
            for probe in probes
        ]
    )


def _evaluate_random_group(
    classifier: str, voices: _Voices, faces: _ProbesByPerson, rng: np.random.Generator
) -> dict[str, _Metrics]:
    """Enroll `GROUP_SIZE` people, each with half of their photographs and a random speaker's voice.

    The other faces and the unenrolled speakers are the impostors.
    """
    speakers = rng.permutation(sorted(voices.enrollment_features.keys() & voices.probes.keys()))
    subjects = rng.permutation(sorted(faces))
    people = [str(index) for index in range(GROUP_SIZE)]
    voice_features, face_features = [], []
    voice_probes: _ProbesByPerson = {}
    face_probes: _ProbesByPerson = {}
    for index, person in enumerate(people):
        photos = faces[subjects[index]]
        enrollment_indices, probe_indices = np.array_split(rng.permutation(len(photos)), 2)
        face_features.append([face.features for i in enrollment_indices for face in photos[i]])
        face_probes[person] = [photos[i] for i in probe_indices]
        voice_features.append(voices.enrollment_features[speakers[index]])
        voice_probes[person] = voices.probes[speakers[index]]
    face_probes[UNKNOWN_PERSON] = [photo for name in subjects[GROUP_SIZE:] for photo in faces[name]]
    voice_probes[UNKNOWN_PERSON] = voices.probes[UNKNOWN_PERSON]
    group = _build_group(classifier, people, voice=voice_features, face=face_features)

    trials: defaultdict[str, list[_Trial]] = defaultdict(list)
    for person, photos in face_probes.items():
        trials["faces"] += [_run_trial(group, person, face=photo) for photo in photos]
        clips = voice_probes[person]
        for _ in range(PAIR_COUNT if person == UNKNOWN_PERSON else PAIR_COUNT // GROUP_SIZE):
            clip, photo = clips[rng.integers(len(clips))], photos[rng.integers(len(photos))]
            trials["pairs, audio"].append(_run_trial(group, person, voice=clip))
            trials["pairs, visual"].append(_run_trial(group, person, face=photo))
            trials["pairs, audio-visual"].append(_run_trial(group, person, voice=clip, face=photo))
    return {condition: _compute_metrics(trials[condition]) for condition in trials}


def _evaluate_classifier(
    classifier: str, voices: _Voices, faces: _ProbesByPerson
) -> dict[str, _Metrics]:
    """Return the metrics by condition. All but "voices" are means over `GROUP_COUNT` groups."""
    rng = np.random.default_rng(0)
    results = [_evaluate_random_group(classifier, voices, faces, rng) for _ in range(GROUP_COUNT)]
    metrics_by_condition = {"voices": _evaluate_all_speakers(classifier, voices)}
    for condition, metrics in results[0].items():
        metrics_by_condition[condition] = {
            key: np.mean([result[condition][key] for result in results], axis=0) for key in metrics
        }
    return metrics_by_condition


def _plot_roc_curves(curves: dict[tuple[str, str, str], np.ndarray], image_path: Path) -> None:
    """Plot `curves`, which is keyed by (voice representation, classifier, condition)."""
    figure = Figure((9, 4.5), dpi=100, layout="constrained")
    panels = (
        ("The paper's: PLP, pairwise", "plp", "pairwise"),
        ("The default", DEFAULT_ENCODERS["voice"], "cosine"),
    )
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, representation, classifier) in zip(all_axes, panels, strict=True):
        for index, name in enumerate(("audio", "visual", "audio-visual")):
            curve = curves[representation, classifier, f"pairs, {name}"]
            axes.plot(FALSE_POSITIVE_RATES, curve, f"C{index}", label=name)
        for index, name in enumerate(("audio", "visual")):
            curve = curves[representation, "one-class", f"pairs, {name}"]
            axes.plot(FALSE_POSITIVE_RATES, curve, f"C{index}--", label=f"{name} (one-class SVM)")
        axes.set(
            title=title,
            xlabel="false positive rate (enrolled people)",
            ylabel="true positive rate (unknown people)",
        )
        axes.legend(loc="lower right")
    figure.savefig(image_path)


def main(data_directory: Path, image_path: Path) -> None:
    faces, curves = _extract_faces(data_directory / "faces"), {}
    for representation in "plp", DEFAULT_ENCODERS["voice"]:
        voices = _extract_voices(data_directory / "speech", representation)
        for classifier in CLASSIFIERS:
            for condition, metrics in _evaluate_classifier(classifier, voices, faces).items():
                curves[representation, classifier, condition] = metrics.pop("roc")
                rounded_metrics = {key: round(float(value), 3) for key, value in metrics.items()}
                name = f"{condition}: {representation}, {classifier}"
                print(json.dumps({"run": name, **rounded_metrics}), flush=True)
    _plot_roc_curves(curves, image_path)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
