"""Results directories with synthetic scores."""

import numpy as np

from earmark import Event, Scores
from earmark.core.bands import FrequencyBand
from earmark.exporters.frame_scores import get_scores_path, tee_scores
from earmark.inference.postprocessing import Calibration, PostprocessingConfig, detect_events
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from earmark.storage.run import RunSettings

LABELS = ("a", "b", "c")
FRAMES_PER_S = 10


def write_run(directory, labels, recordings, threshold=0.5, **settings):
    """Store `recordings`, pairs of a `RecordingResult` and its candidates, as a finished run."""
    bands = (FrequencyBand(1, 2, 3),) * len(labels)
    thresholds = (threshold,) * len(labels)
    run = RunSettings("model", None, labels, bands, thresholds, finished=True, **settings)
    with open_results(directory, writable=True, new_run=run) as results:
        for recording, candidates in recordings:
            results.insert_recording(recording, candidates)
        results.save_run(run)
    return directory


def write_single_label_run(directory, probabilities, label="dog"):
    """Store 9 s recordings, each with one candidate whose confidence is from `probabilities`."""
    recordings = [
        (
            RecordingResult(f"/{name}", name, duration_s=9, probabilities=np.array([probability])),
            [Event(1, 2, label, probability)],
        )
        for name, probability in probabilities.items()
    ]
    return write_run(directory, (label,), recordings)


def draw_probabilities(rng, recording_count, separation):
    """Return probabilities whose logits are `separation` higher for dogs, and the tags."""
    has_dog = np.arange(recording_count) % 2 == 0
    probabilities = 1 / (1 + np.exp(-rng.normal(size=recording_count) - separation * has_dog))
    names = [f"site{index // 10}/{index}.wav" for index in range(recording_count)]
    tags = {name: ["dog"] * int(is_dog) for name, is_dog in zip(names, has_dog, strict=True)}
    return dict(zip(names, probabilities, strict=True)), tags


def write_frame_scores(directory, name, logits, labels, probabilities):
    """Write a recording's score table, and return its `RecordingResult`."""
    duration_s, path = len(logits) / FRAMES_PER_S, get_scores_path(directory, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        list(tee_scores([Scores(logits, labels, FRAMES_PER_S, 0, duration_s)], file))
    return RecordingResult(
        f"/{name}",
        name,
        duration_s=duration_s,
        scores_bytes=path.stat().st_size,
        probabilities=np.array(probabilities),
    )


def write_noisy_run(directory, seed, logit_step=0.0, copy_counts=(1,) * 12):
    """Store noisy scores for random events, with "b" raised during "a". Return the events."""
    identity = Calibration(1.0, (0.0,) * 3)
    config = PostprocessingConfig(2, 1, identity, identity, (0.0,) * 3)
    references, recordings = {}, []
    for index, copy_count in enumerate(copy_counts):
        logits, events = _draw_logits(np.random.default_rng([seed, index]))
        if logit_step:
            logits = np.round(logits / logit_step) * logit_step + 0.01
        scores = Scores(logits, LABELS, FRAMES_PER_S, 0, len(logits) / FRAMES_PER_S)
        detection = detect_events([scores], config)
        probabilities = list(detection.probabilities.values())
        for copy_index in range(copy_count):
            references[name := f"{index}-{copy_index}.wav"] = events
            recording = write_frame_scores(directory, name, logits, LABELS, probabilities)
            recordings.append((recording, detection.events))
    write_run(directory, LABELS, recordings, threshold=0.6)
    return references


def _draw_logits(rng):
    noise = rng.normal(size=(int(rng.integers(400, 600)), 3))
    logits, events = np.apply_along_axis(np.convolve, 0, noise, [0.5] * 5, "same") - 3.5, []
    for label_index in np.flatnonzero(rng.random(3) < 0.6):
        for onset_s in np.arange(1, 36, 6)[rng.random(6) < 0.7] + rng.random():
            offset_s = onset_s + rng.uniform(0.2, 4)
            events.append(Event(onset_s, offset_s, LABELS[label_index], 1))
            frames = slice(round(onset_s * FRAMES_PER_S), round(offset_s * FRAMES_PER_S))
            logits[frames, label_index] += rng.uniform(1, 7)
            logits[frames, 1] += (label_index == 0) * rng.uniform(0, 4)
    return logits, events
