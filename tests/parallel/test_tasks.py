import logging

import numpy as np
import pytest
import soundfile

from earmark.audio.discovery import create_recording
from earmark.datasets.synthetic import RATE_HZ
from earmark.parallel.tasks import TaskOutcome, run_task


def count_samples(recording, stream, mapper):
    return sum(map(len, stream.blocks))


def test_internal_error_becomes_problem_and_logs_traceback(caplog):
    def raise_key_error(recording, stream, mapper):
        raise KeyError("label")

    recording = create_recording(np.zeros(100), RATE_HZ)
    with caplog.at_level(logging.DEBUG, "earmark"):
        outcome = run_task(raise_key_error, recording)
    assert outcome == TaskOutcome(recording, None, ("internal error: KeyError('label')",))
    assert [record.levelno for record in caplog.records] == [logging.DEBUG]
    assert "in raise_key_error" in caplog.text


@pytest.mark.parametrize("damaged", [False, True])
def test_outcome_reports_problem_of_damaged_recording(scene, tmp_path, damaged):
    path = tmp_path / "a.flac"
    soundfile.write(path, scene.samples, RATE_HZ)
    if damaged:
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 5] + data[len(data) // 4 :])
    outcome = run_task(count_samples, create_recording(path, None))
    assert outcome.result == len(scene.samples)
    assert len(outcome.problems) == int(damaged)
