"""Builders and readers of results directories."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from earmark import EarmarkError
from earmark.core.bands import FrequencyBand
from earmark.datasets.synthetic import make_scene
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.storage.results import open_results
from earmark.storage.run import RunSettings
from tests.helpers import read_tsv

REVIEWED_FILENAME = "20240501_050000.wav"
REVIEW_REMARKS = ["added", "confirmed", "corrected", "corrected"]  # of a `ReviewedRun`


def make_run(labels=("owl", "bat"), **settings):
    """Return the settings of a finished run with one audible and one ultrasonic label."""
    bands_hz = FrequencyBand(300, 500, 900), FrequencyBand(30_000, 40_000, 50_000)
    return replace(RunSettings("m", None, labels, bands_hz, (0.5, 0.5), finished=True), **settings)


def count_stored_recordings(directory):
    """Return the number of analysed recordings, which is 0 until the database is initialized."""
    try:
        with open_results(directory) as results:
            return len(results.list_recording_durations())
    except EarmarkError:
        return 0


def copy_test_recordings(demo_directory, directory, recording_count):
    directory.mkdir(parents=True)
    for path in sorted((demo_directory / "test").iterdir())[:recording_count]:
        shutil.copy(path, directory)
    return directory


@dataclass(frozen=True)
class ReviewedRun:
    """A run with five answers about `REVIEWED_FILENAME`, which are not yet exported."""

    audio_directory: Path
    directory: Path
    service: ReviewService
    original_events: pd.DataFrame
    items: list  # rejected, confirmed, relabelled and shifted; the fifth answer adds a bark


def create_reviewed_run(model, demo_directory, parent_directory, other_recording_count=1):
    audio_directory, directory = parent_directory / "in", parent_directory / "out"
    copy_test_recordings(demo_directory, audio_directory, other_recording_count)
    make_scene(np.random.default_rng(3), 30, 5).write_wav(audio_directory / REVIEWED_FILENAME)
    model.detect_all(audio_directory, directory, formats="raven,audacity")
    service, original_events = ReviewService(directory), read_tsv(directory / "events.tsv")
    items = service.get_queue("surest", QueueFilter(filename="_0500"), 4)
    rejected, confirmed, relabelled, shifted = items
    service.submit_answer(rejected.key, "no")
    service.submit_answer(confirmed.key, "yes")
    service.submit_answer(relabelled.key, "yes", replace(relabelled.event, label="=New  one"))
    later_onset_s = shifted.event.onset_s + 0.05
    service.submit_answer(shifted.key, "yes", replace(shifted.event, onset_s=later_onset_s))
    service.add_event((rejected.handle, 29.5, 99.0, "BARK"))
    return ReviewedRun(audio_directory, directory, service, original_events, items)


def read_review_remarks(directory):
    remarks = read_tsv(directory / "events.tsv").remark
    return sorted(remarks[remarks.isin(REVIEW_REMARKS)])
