import shutil

import numpy as np
import pytest

import earmark
from earmark.datasets.synthetic import RATE_HZ, make_scene
from tests.helpers import encode_media, invoke_cli, read_tsv
from tests.reporting.helpers import RecordingSpec, list_rows, write_results

START, NAME = "2024-05-01T05:00:00", "20240501_050000"


def make_spec(name, start=START, **fields):
    """Return a recording of one minute with one event."""
    return RecordingSpec(name, start, 1, [(1, 2)], **fields)


def sum_rows(directory, **options):
    """Return the minutes and the events of all rows."""
    rows = list_rows(directory, **options)
    return pytest.approx(sum(row[2] for row in rows)), sum(row[3] or 0 for row in rows)


@pytest.mark.parametrize("sites", [None, "none", {"audio": "wood"}])
@pytest.mark.parametrize(
    "names",
    [
        (f"n/20240501/{NAME}.wav", f"n/20240502/{NAME}.wav"),
        (f"n/wav/{NAME}.wav", f"n/FLAC/{NAME}.flac"),
        (f"wav/n/{NAME}.wav", f"mp3/n/{NAME}.mp3"),
        (f"n/left/{NAME}.wav", f"n/right/{NAME}.wav"),
        (f"S__0__{NAME}.wav", f"S__1__{NAME}.wav"),
    ],
)
def test_same_clock_interval_of_one_recorder_counts_once(tmp_path, caplog, names, sites):
    write_results(tmp_path, *map(make_spec, names))
    assert [row[2:] for row in list_rows(tmp_path, sites=sites)] == [(1, 1, 1)]
    assert max(names) in caplog.text


@pytest.mark.parametrize("sites", [None, "none", {"audio": "wood"}])
@pytest.mark.parametrize(
    "specs",
    [
        (make_spec(f"a/{NAME}.wav"), make_spec(f"b/{NAME}.wav")),
        (make_spec(f"a/A_{NAME}.wav"), make_spec(f"a/B_{NAME}.wav")),
        (make_spec("a/1.wav", recorder="Moth 1"), make_spec("a/2.wav", recorder="Moth 2")),
        (make_spec("1.wav", digest="x"), make_spec("2.wav", "2024-05-01T06:00:00", digest="x")),
        (make_spec("1.wav"), make_spec("2.wav", "2024-05-01T05:00:59.5")),
        (make_spec("20240501/1.wav", None), make_spec("20240502/1.wav", None)),
        (
            make_spec("x.wav", None, probabilities=(1, 0)),
            make_spec("x.mp3", None, probabilities=(0, 0)),
        ),
        (make_spec("1.wav", None, digest="9-ab"), make_spec("2.wav", None, digest="9-ab")),
    ],
    ids=["directory", "prefix", "serial", "time", "rounding", "undated", "other audio", "sampled"],
)
def test_distinct_audio_is_not_merged(tmp_path, specs, sites):
    write_results(tmp_path, *specs)
    assert sum_rows(tmp_path, sites=sites) == (2, 2)
    assert earmark.summarize(tmp_path, sites=sites).duplicates == []


@pytest.mark.parametrize(
    "specs",
    [
        (make_spec("a/1.wav", None, digest="x"), make_spec("b/2.wav", None, digest="x")),
        (make_spec("a/1.wav", None, digest="x"), make_spec("b/2.wav", digest="x")),
        (make_spec("a/1.wav", digest="x"), make_spec("b/2.wav", digest="x")),
        (make_spec("a/1.wav", recorder="Moth 1"), make_spec("b/2.wav", recorder="Moth 1")),
        (make_spec("wav/1.wav"), make_spec("mp3/1.mp3", None)),
        (
            make_spec("a/1.wav", None, probabilities=(1, 0.3)),
            make_spec("b/1.flac", None, probabilities=(1, 0.3)),
        ),
    ],
    ids=["undated", "one dated", "dated", "serial", "lossy", "lossless"],
)
def test_copy_in_another_directory_of_a_site_counts_once(tmp_path, specs):
    rows = list_rows(write_results(tmp_path, *specs), sites="none")
    expected_date = "2024-05-01" if any(spec.start for spec in specs) else "None"
    assert rows == [("all", expected_date, 1, 1, 1)]


def test_copy_at_another_site_is_counted_and_reported(tmp_path, caplog):
    write_results(tmp_path, make_spec("a/1.wav", digest="x"), make_spec("b/1.wav", digest="x"))
    assert [row[2:] for row in list_rows(tmp_path)] == [(1, 1, 1)] * 2
    assert "counted at both sites: b/1.wav" in caplog.text


def test_copy_without_time_zone_has_time_of_original(tmp_path):
    original = make_spec("wav/1.wav", "2024-05-01T23:30:00Z", recorder="Moth 1")
    write_results(tmp_path, original, make_spec("flac/2.flac", "2024-05-01T23:30:00"))
    assert list_rows(tmp_path, timezone="Europe/London") == [("all", "2024-05-02", 1, 1, 1)]


def test_start_of_summer_time_creates_no_duplicates(tmp_path):
    specs = [make_spec(f"{hour}.wav", f"2024-03-31T0{hour}:30:00") for hour in (1, 2)]
    assert sum_rows(write_results(tmp_path, *specs), timezone="Europe/London") == (2, 2)


def test_detected_copies_and_piece_give_summary_of_original(model, tmp_path):
    samples = make_scene(np.random.default_rng(3), 30, 5).samples
    site = tmp_path / "in/north"
    for name in "wav", "flac", "20240502":
        (site / name).mkdir(parents=True)
    encode_media(site / f"wav/{NAME}.wav", samples, "pcm_s16le")
    event_count = model.detect_all(tmp_path / "in", tmp_path / "out").events
    assert event_count >= 4
    assert invoke_cli("summary", tmp_path / "out").returncode == 0
    expected = (tmp_path / "out/summary.tsv").read_text()

    encode_media(site / f"flac/{NAME}.flac", samples, "flac")
    encode_media(site / "wav/20240501_050010.wav", samples[10 * RATE_HZ :], "pcm_s16le")
    shutil.copy(site / f"wav/{NAME}.wav", site / "20240502")
    all_event_count = model.detect_all(tmp_path / "in", tmp_path / "out").events
    assert (tmp_path / "out/summary.tsv").read_text() == expected
    duplicates = read_tsv(tmp_path / "out/summary-duplicates.tsv")
    assert sorted(duplicates.minutes_not_counted) == pytest.approx([1 / 3, 0.5, 0.5], abs=1e-5)
    assert duplicates.events_not_counted.sum() == all_event_count - event_count
