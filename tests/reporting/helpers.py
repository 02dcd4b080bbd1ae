"""Builders of results directories with known recordings, events and answers."""

import zlib
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

import earmark
from earmark import Event
from earmark.core.answers import Answer
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from tests.storage.helpers import make_run


@dataclass(frozen=True)
class RecordingSpec:
    name: str
    start: str | None
    duration_minutes: float
    event_intervals_s: tuple | list = ()  # of the first label
    rate_hz: int = 192_000
    digest: str = ""  # by default, unique
    recorder: str = ""
    gaps_s: tuple = ()
    probabilities: tuple = ()  # by default, unique and near 0.5


def write_results(directory, *specs, labels=("owl", "bat")):
    """Write a results directory. Each recording also has a subthreshold `labels[1]` candidate."""
    run = make_run(labels, formats=("tsv",))
    with open_results(directory, writable=True, new_run=run) as results:
        for spec in specs:
            unique_probabilities = 0.5, 0.4 + zlib.crc32(spec.name.encode()) / 2**36
            recording = RecordingResult(
                f"/audio/{spec.name}",
                spec.name,
                digest=spec.digest or spec.name,
                duration_s=spec.duration_minutes * 60,
                rate_hz=spec.rate_hz,
                start=spec.start and datetime.fromisoformat(spec.start),
                recorder=spec.recorder,
                gaps_s=spec.gaps_s,
                probabilities=np.array(spec.probabilities or unique_probabilities),
            )
            events = [Event(*interval_s, labels[0], 0.9) for interval_s in spec.event_intervals_s]
            results.insert_recording(recording, [Event(0, 1, labels[1], 0.4), *events])
        results.save_run(results.run)
    return directory


def add_answer(directory, name, interval_s, verdict, label="owl", queue=""):
    """Answer the owl in `interval_s`. With the verdict "yes", it gets the `label`."""
    candidate = Event(*interval_s, "owl", 0.9)
    confirmed_event = replace(candidate, label=label) if verdict == "yes" else None
    with open_results(directory) as results:
        (recording,) = results.list_recordings_by_name(name)
        answer = Answer(candidate, verdict, confirmed_event, queue=queue)
        results.answers.insert_answers([(recording.key, answer)])


def list_rows(directory, label="owl", **options):
    """Return (site, date, minutes analysed, events, minutes with detection) rows for `label`."""
    return [
        (row.site, str(row.date), row.minutes_analysed, row.events, row.minutes_with_detection)
        for row in earmark.summarize(directory, **options).lines
        if row.label == label
    ]
