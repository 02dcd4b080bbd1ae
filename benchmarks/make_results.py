#!/usr/bin/env python3
"""Write a results directory of random events, in which every recording is a symlink to AUDIO.

make_results.py MODEL AUDIO OUT RECORDING_COUNT EVENT_COUNT
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import earmark
from earmark.audio.decoding import open_stream
from earmark.audio.fingerprint import compute_fingerprint
from earmark.core.recording import Recording
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from earmark.storage.run import RunSettings

THRESHOLD = 0.3
FIRST_START_TIME = datetime(2024, 1, 1, tzinfo=UTC)


def make_results(
    model: earmark.Model,
    audio_path: Path,
    output_directory: Path,
    recording_count: int,
    event_count: int,
) -> None:
    """Write events of 1 s, in recordings whose start times are evenly spaced over a year."""
    source_recording = Recording("", str(audio_path))
    with open_stream(source_recording) as stream:
        duration_s, rate_hz = stream.expected_duration_s, stream.rate_hz
    fingerprint = compute_fingerprint(source_recording)
    assert fingerprint is not None
    run_settings = RunSettings(
        model_fingerprint="",
        channel=None,
        labels=model.labels,
        bands_hz=model.bands_hz,
        model_thresholds=(THRESHOLD,) * len(model.labels),
        finished=True,
    )
    rng, events_per_recording = np.random.default_rng(0), event_count // recording_count
    (output_directory / "audio").mkdir(parents=True)
    with open_results(output_directory, writable=True, new_run=run_settings) as results:
        for index in range(recording_count):
            path = output_directory / "audio" / f"{index:06}{audio_path.suffix}"
            path.symlink_to(audio_path)
            recording = RecordingResult(
                path=str(path),
                name=path.name,
                digest=fingerprint.digest,
                modified_ns=fingerprint.modified_ns,
                duration_s=duration_s,
                rate_hz=rate_hz,
                start=FIRST_START_TIME + timedelta(days=365 * index / recording_count),
                probabilities=rng.random(len(model.labels)),
            )
            onsets_s = rng.uniform(0, duration_s - 1, events_per_recording).tolist()
            labels = rng.choice(model.labels, events_per_recording)
            confidences = rng.uniform(THRESHOLD, 1, events_per_recording)
            events = [
                earmark.Event(onset_s, onset_s + 1, label, confidence)
                for onset_s, label, confidence in zip(onsets_s, labels, confidences, strict=True)
            ]
            results.insert_recording(recording, events)
        results.save_run(run_settings)
    earmark.export(output_directory)  # the last step of `detect`


def main(
    model_path: str, audio_path: str, output_directory: str, recording_count: str, event_count: str
) -> None:
    model = earmark.load(model_path)
    make_results(
        model, Path(audio_path), Path(output_directory), int(recording_count), int(event_count)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
