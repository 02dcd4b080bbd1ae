import json

import numpy as np
import pytest

import earmark
from earmark import EarmarkError, Event
from earmark.storage.records import RecordingResult
from tests.evaluation.helpers import write_run, write_single_label_run
from tests.helpers import invoke_cli, run_command
from tests.io.event_tables.helpers import format_raven_table

TAGS = {"a.wav": ["Dog"], "b.wav": [], "c.wav": ["dog"], "d.wav": []}


def get_values(metrics):
    return {name: estimate and estimate.value for name, estimate in metrics.items()}


@pytest.fixture
def results_directory(tmp_path):
    """The model detects a dog in a.wav and b.wav; `TAGS` has one in a.wav and c.wav."""
    write_single_label_run(tmp_path, dict(zip(TAGS, (0.9, 0.8, 0.3, 0.1), strict=True)))
    (tmp_path / "times.tsv").write_text(
        "filename\tonset\toffset\tevent_label\na.wav\t1.1\t2\tdog\na.wav\t5\t6\tdog\nb.wav\n"
    )
    return tmp_path


def test_metrics_match_manual_calculation(results_directory):
    evaluation = earmark.evaluate(results_directory, TAGS, results_directory / "times.tsv")
    assert (evaluation.recording_count, evaluation.timed_recording_count) == (4, 2)
    assert evaluation.score_source == "candidates"
    assert get_values(evaluation.labels["dog"]) == pytest.approx(
        {"tagged": 2, "recall": 0.5, "precision": 0.5, "auc": 0.75, "ap": 5 / 6}
        # c.wav has a tag without times, which leaves 27 s with one false positive.
        | {"false_per_hour": 3600 / 27, "events": 2, "event_recall": 0.5, "event_f1": 0.5}
        | {"collar_f1": 0.5, "segment_f1": 0.5, "psds1": 0.5, "psds2": 0.5}
        # The 5 positive segments score 0.9, 0.45, 0, 0 and 0; 25 of the 29 negatives score 0.
        | {"segment_auc": (29 + 27.5 + 3 * 12.5) / (5 * 29)}
    )


def test_incomplete_ground_truth_omits_false_positive_metrics(results_directory):
    times = results_directory / "times.tsv"
    evaluation = earmark.evaluate(results_directory, TAGS, times, incomplete=True)
    assert get_values(evaluation.overall) == (
        {"tagged": 2, "recall": 0.5, "auc_at_least": 0.75, "events": 2, "event_recall": 0.5}
    )
    stdout = run_command("evaluate", results_directory, "--times", times, "--incomplete").stdout
    assert ["auc_at_least", "1.000"] in [line.split() for line in stdout.splitlines()]


def test_recordings_without_tags_count_as_empty_when_others_have_times(results_directory):
    times = {"a.wav": [(1, 2, "dog")], "c.wav": [(1, 2, "DOG"), (1, 2, "DOG")]}
    evaluation = earmark.evaluate(results_directory, TAGS, times)
    assert (evaluation.timed_recording_count, evaluation.overall["event_f1"].value) == (4, 0.5)


def test_point_annotation_counts_only_as_tag(results_directory):
    times = {"a.wav": [(1.5, 1.5, "dog")], "c.wav": [(1, 1e12, "dog")]}
    overall = earmark.evaluate(results_directory, TAGS, times).overall
    assert overall["events"].value == 1
    assert overall["false_per_hour"].value == pytest.approx(3600 / 27)


def test_false_positive_rate_is_null_if_every_recording_has_the_tag(results_directory):
    evaluation = earmark.evaluate(results_directory, dict.fromkeys(TAGS, ("dog",)))
    json_path, _ = evaluation.save(results_directory)
    report = json.loads(json_path.read_text())
    assert report["overall"]["false_per_hour"] is None
    assert report["labels"]["dog"]["false_per_hour"] is None
    assert report["overall"]["recall"]["value"] == 0.5


def test_event_f1_uses_optimal_matching(tmp_path):
    """The first reference's best match is the only match of the second."""
    recording = RecordingResult("/a.wav", "a.wav", duration_s=9, probabilities=np.ones(1))
    write_run(tmp_path, ("dog",), [(recording, [Event(0, 1, "dog", 1), Event(1, 3, "dog", 1)])])
    times = {"a.wav": [(0.2, 2.6, "dog"), (2, 3, "dog")]}
    assert earmark.evaluate(tmp_path, times=times).overall["event_f1"].value == 1


def test_file_without_band_is_missed_positive_and_no_negative(tmp_path):
    probabilities = {"a.wav": 0.6, "b.wav": 0.9, "c.wav": np.nan, "d.wav": np.nan, "e.wav": 0.2}
    recordings = [
        (
            RecordingResult(f"/{name}", name, duration_s=9, probabilities=np.array([value])),
            [Event(1, 2, "dog", value)] if value > 0.5 else [],
        )
        for name, value in probabilities.items()
    ]
    times = {name: [(1, 2, "dog")] if name in ("a.wav", "c.wav") else [] for name in probabilities}
    evaluation = earmark.evaluate(write_run(tmp_path, ("dog",), recordings), times=times)
    values = get_values(evaluation.overall)
    # Of the pairs of a.wav or c.wav with b.wav or e.wav, only a.wav outranks e.wav.
    assert (values["auc"], values["recall"], values["event_recall"]) == (0.25, 0.5, 0.5)
    assert values["false_per_hour"] == pytest.approx(3600 / 27)
    assert np.isfinite(list(values.values())).all()


def test_gaps_are_not_analysed_time(tmp_path):
    recording = RecordingResult(
        "/a.wav", "a.wav", duration_s=90, gaps_s=((10, 30), (50, 60)), probabilities=np.ones(1)
    )
    write_run(tmp_path, ("dog",), [(recording, [Event(0, 1, "dog", 1)])])
    evaluation = earmark.evaluate(tmp_path, {"a.wav": []})
    assert evaluation.overall["false_per_hour"].value == pytest.approx(60)
    assert evaluation.hours == pytest.approx(1 / 60)


def test_empty_raven_table_with_file_column_counts_its_recording(results_directory, tmp_path):
    (directory := tmp_path / "selections").mkdir()
    columns = ["Begin File", "Annotation"]
    (directory / "a.selections.txt").write_text(format_raven_table(columns, (1, 2, "a.wav", "dog")))
    (directory / "b.selections.txt").write_text(format_raven_table(columns))
    evaluation = earmark.evaluate(results_directory, times=directory)
    assert (evaluation.recording_count, evaluation.overall["precision"].value) == (2, 0.5)


@pytest.mark.parametrize(
    ("tags", "unlisted", "recording_count", "precision"),
    [
        (None, None, 3, 0.5),
        (None, "skip", 1, 1),
        ({"a.wav": ["dog"], "b.wav": []}, None, 2, 0.5),
    ],
)
def test_recordings_that_multi_file_raven_table_omits_have_no_events(
    results_directory, tags, unlisted, recording_count, precision
):
    """d.wav has a selection without a label, so it is not known to have no events."""
    table = format_raven_table(
        ["Begin File", "File Offset (s)", "Annotation"],
        (1, 2, "a.wav", 1, "dog"),
        (28, 29, "d.wav", 1, ""),
    )
    (path := results_directory / "all.txt").write_text(table)
    evaluation = earmark.evaluate(results_directory, tags, path, unlisted=unlisted)
    assert evaluation.recording_count == evaluation.timed_recording_count == recording_count
    assert evaluation.overall["precision"].value == precision


def test_option_counts_unlisted_recordings_as_empty(results_directory):
    (path := results_directory / "a.txt").write_text("1\t2\tdog\n")
    stdout = invoke_cli(
        "evaluate", results_directory, "--times", path, "--unlisted", "empty"
    ).stdout
    assert "Read a.txt as Audacity labels" in stdout
    assert "Recordings: 4." in stdout
    assert ["event_f1", "0.667"] in [line.split()[:2] for line in stdout.splitlines()]


def test_event_after_end_of_recording_is_rejected(results_directory):
    with pytest.raises(EarmarkError, match=r"after the end of .*9 s"):
        earmark.evaluate(results_directory, TAGS, {"a.wav": [(1000, 2000, "dog")]})


def test_run_without_recordings_is_rejected(tmp_path):
    with pytest.raises(EarmarkError, match="no recording that could be analysed"):
        earmark.evaluate(write_single_label_run(tmp_path, {}), TAGS)


def test_comparison_without_common_recordings_is_rejected(results_directory, tmp_path):
    other_directory = write_single_label_run(tmp_path / "other", {"x.wav": 0.5})
    with pytest.raises(EarmarkError, match="no recording in common"):
        earmark.evaluate(results_directory, TAGS, against=other_directory)
