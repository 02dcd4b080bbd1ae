"""All tables of a results directory agree after random answers, undos and thresholds."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import compress

import numpy as np
import pytest

import earmark
from earmark import Event
from earmark.core.answers import CLUSTER_QUEUE, Answer
from earmark.storage import aggregates
from earmark.storage.records import RecordingResult
from earmark.storage.results import open_results
from tests.helpers import read_tsv
from tests.storage.helpers import make_run

LABELS = ("owl", "bat")
RECORDING_COUNT, DURATION_S, GAP_S = 6, 120.0, (110.0, 120.0)
CONFIRMED_REMARKS = ["confirmed", "corrected", "added"]


def write_random_results(directory, rng):
    """Write recordings that span midnight, and return each (key, candidate) pair."""
    run, candidates = make_run(LABELS, formats=("tsv", "raven")), []
    with open_results(directory, writable=True, new_run=run) as results:
        for index in range(RECORDING_COUNT):
            name = f"site{index % 2}/{index}.wav"
            events = [
                Event(onset_s, onset_s + 2.0, str(rng.choice(LABELS)), round(rng.random(), 3))
                for onset_s in range(0, 100, 10)
            ]
            recording = RecordingResult(
                f"/audio/{name}",
                name,
                digest=name,
                duration_s=DURATION_S,
                rate_hz=192_000,
                start=datetime(2024, 5, 1, 23, 59) + timedelta(days=index) if index else None,
                gaps_s=(GAP_S,),
                probabilities=np.full(2, 0.999),
            )
            results.insert_recording(recording, events)
            candidates += [(recording.key, event) for event in events]
        results.save_run(run)
    return candidates


def make_random_answer(candidate, rng):
    label = str(rng.choice([*LABELS, "fox"]))
    later_event = Event(
        candidate.onset_s + 1, candidate.offset_s + int(rng.integers(9)), label, 1.0
    )
    answers = [
        Answer(candidate, "no"),
        Answer(candidate, "skip"),
        Answer(candidate, "yes", candidate),
        Answer(candidate, "yes", later_event),
        Answer(candidate, "yes", replace(candidate, label=label), queue=CLUSTER_QUEUE),
        Answer(later_event, "yes", later_event, user_added=True),
        Answer(Event(0, 60, candidate.label, 1.0), "complete"),
    ]
    return answers[rng.integers(len(answers))]


def list_rows(table, *columns):
    return table[list(columns)].values.tolist()


def assert_summary_matches(directory, events):
    summary = read_tsv(directory / "summary.tsv", dtype=str)
    keys = [(row.filename[:5], row.clock_time[:10], row.event_label) for row in events.itertuples()]
    is_confirmed = events.remark.isin(CONFIRMED_REMARKS)
    counts, confirmed_counts = Counter(), Counter()
    for row in summary.itertuples():
        counts[row.site, row.date, row.label] += int(row.events or 0)
        confirmed_counts[row.site, row.date, row.label] += int(row.confirmed or 0)
    assert counts == Counter(keys)
    assert confirmed_counts == Counter(compress(keys, is_confirmed))
    minutes = summary.minutes_analysed[summary.label == "owl"].astype(float).sum()
    assert minutes == pytest.approx(RECORDING_COUNT * GAP_S[0] / 60, rel=1e-5)


def assert_raven_matches(directory, events, names):
    table = read_tsv(directory / "raven.selections.txt")
    assert list_rows(table, "Begin Time (s)", "Annotation") == [
        [names.index(row.filename) * DURATION_S + row.onset, row.event_label]
        for row in events.itertuples()
    ]
    for name, file_events in events.groupby("filename"):
        table = read_tsv(directory / f"raven/{name}.selections.txt")
        expected = list_rows(file_events, "onset", "offset", "event_label")
        assert list_rows(table, "Begin Time (s)", "End Time (s)", "Annotation") == expected


@pytest.mark.parametrize("seed", range(4))
def test_tables_agree_after_random_answers_and_thresholds(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("earmark.exporters.summary_files.render_plots", lambda *arguments: {})
    rng, step_ids = np.random.default_rng(seed), []
    candidates = write_random_results(tmp_path, rng)
    earmark.summarize(tmp_path).save(tmp_path / "summary.tsv")
    for _ in range(3):
        earmark.export(tmp_path, threshold={str(rng.choice(LABELS)): rng.random()})
        with open_results(tmp_path) as results:
            # The first recording has no answers, which shifts the times in checked/.
            for index in rng.integers(10, len(candidates), 15):
                key, candidate = candidates[index]
                answer = make_random_answer(candidate, rng)
                step_ids.append(results.answers.insert_answers([(key, answer)]))
            results.answers.delete_step(step_ids.pop(rng.integers(len(step_ids))))
            overview_counts = aggregates.count_events(results)
        tally = earmark.export(tmp_path)

        events = read_tsv(tmp_path / "events.tsv")
        assert overview_counts == Counter(events.event_label)
        assert (tally.events, tally.audio_s) == (len(events), RECORDING_COUNT * GAP_S[0])
        assert_summary_matches(tmp_path, events)
        confirmed = events[events.remark.isin(CONFIRMED_REMARKS)]
        assert (
            read_tsv(tmp_path / "checked/events.tsv").values.tolist() == confirmed.values.tolist()
        )
        recordings = read_tsv(tmp_path / "recordings.tsv").set_index("filename")
        for label in LABELS:
            confirmed_names = set(confirmed.filename[confirmed.event_label == label])
            assert set(recordings.index[recordings[label] == 1]) == confirmed_names
            for row in events[events.event_label == label].itertuples():
                assert recordings[label][row.filename] >= row.confidence
        assert_raven_matches(tmp_path, events, list(recordings.index))
        assert_raven_matches(tmp_path / "checked", confirmed, list(recordings.index))
