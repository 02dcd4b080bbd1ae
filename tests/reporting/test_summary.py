from datetime import datetime

import matplotlib.image
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark import EarmarkError
from earmark.core.answers import CLUSTER_QUEUE
from earmark.storage.aggregates import get_quarter_hour_durations_s
from earmark.storage.results import open_results
from earmark.utils.errors import format_option
from tests.helpers import read_tsv, run_command
from tests.reporting.helpers import RecordingSpec, add_answer, list_rows, write_results


def test_summary_matches_manual_calculation(tmp_path):
    intervals_s = [(5, 6), (50, 70), (599, 601), (900, 901)]
    write_results(
        tmp_path,
        RecordingSpec("north/1.wav", "2024-05-01T03:50:00Z", 30, intervals_s),
        RecordingSpec("north/2.wav", "2024-05-03T12:00:00Z", 1),
        RecordingSpec("south/1.wav", "2024-05-01T12:00:00Z", 2, rate_hz=48_000),
        RecordingSpec("south/undated.wav", None, 3, [(1, 2)]),
        RecordingSpec("south/skipped.wav", None, 0),
    )
    assert list_rows(tmp_path, timezone="America/New_York") == [
        ("north", "2024-04-30", 10, 3, 3),
        ("north", "2024-05-01", 20, 1, 2),
        ("north", "2024-05-02", 0, None, None),
        ("north", "2024-05-03", 1, 0, 0),
        ("south", "2024-04-30", 0, None, None),
        ("south", "2024-05-01", 2, 0, 0),
        ("south", "2024-05-02", 0, None, None),
        ("south", "2024-05-03", 0, None, None),
        ("south", "None", 3, 1, 1),
    ]
    bat_rows = list_rows(tmp_path, "bat")
    assert ("north", "2024-05-01", 30, 0, 0) in bat_rows
    assert ("south", "2024-05-01", 0, None, None) in bat_rows  # above the Nyquist frequency


def test_last_day_of_daylight_saving_time_has_25_hours(tmp_path):
    write_results(tmp_path, RecordingSpec("a.wav", "2024-10-26T23:00:00Z", 26 * 60))
    rows = list_rows(tmp_path, timezone="europe/london")
    assert [row[1:3] for row in rows] == [("2024-10-27", 25 * 60), ("2024-10-28", 60)]


def test_recording_that_ends_at_midnight_adds_no_day(tmp_path):
    write_results(tmp_path, RecordingSpec("a.wav", "2024-05-01T23:59:00Z", 1))
    assert list_rows(tmp_path) == [("all", "2024-05-01", 1, 0, 0)]


def test_naive_clock_time_uses_recorder_zone_or_else_timezone(tmp_path, caplog):
    write_results(tmp_path, RecordingSpec("a.wav", "2024-05-01T23:00:00", 1))
    assert list_rows(tmp_path, timezone="UTC+5:30", recorder_zone="UTC")[0][1] == "2024-05-02"
    assert list_rows(tmp_path)[0][1] == "2024-05-01"
    assert not caplog.text
    assert list_rows(tmp_path, timezone="UTC+5:30")[0][1] == "2024-05-01"
    assert format_option("recorder_zone") in caplog.text
    with pytest.raises(EarmarkError, match="Europe/London"):
        list_rows(tmp_path, timezone="Europe/Lndon")


@given(
    st.datetimes(datetime(2024, 1, 1), datetime(2025, 1, 1)),
    st.floats(1, 3000),
    st.sampled_from(["Asia/Kathmandu", "Australia/Lord_Howe", "America/Santiago"]),
)
def test_rows_sum_to_total_duration_and_event_count(
    tmp_path_factory, start, duration_minutes, timezone
):
    intervals_s = [
        (onset_s, onset_s + 0.1) for onset_s in np.linspace(0, duration_minutes * 60 - 1, 7)
    ]
    spec = RecordingSpec("a.wav", f"{start.isoformat()}Z", duration_minutes, intervals_s)
    rows = list_rows(write_results(tmp_path_factory.mktemp("summary"), spec), timezone=timezone)
    assert sum(row[2] for row in rows) == pytest.approx(duration_minutes)
    assert sum(row[3] for row in rows) == 7


def test_sites_come_from_paths_or_from_table(tmp_path):
    names = ["A_20240501_053000.wav", "x/Data/U_20240501_053000.wav", "x/20240501/1.wav"]
    names += ["y/B_20240501_053000.wav", "y/C_20240501_053000.wav"]
    write_results(tmp_path, *(RecordingSpec(name, None, 1) for name in names))

    def get_minutes_by_site(sites):
        return {site: minutes for site, _, minutes, *_ in list_rows(tmp_path, sites=sites)}

    assert get_minutes_by_site(None) == {"A": 1, "x": 2, "y/B": 1, "y/C": 1}
    assert get_minutes_by_site("none") == {"all": 5}
    (tmp_path / "sites.csv").write_text("Folder;Site\nx/;Wood\ny;Marsh\nC;wood\nA;Hill\n")
    assert get_minutes_by_site(tmp_path / "sites.csv") == {"Hill": 1, "Marsh": 1, "Wood": 3}
    with pytest.raises(EarmarkError, match=r'no row for "y/B'):
        get_minutes_by_site({"x": "Wood", "A": "Hill"})


def test_summary_command_writes_table_and_plot(tmp_path):
    directory = write_results(
        tmp_path / "out",
        RecordingSpec("=s/1.wav", "2024-05-01T05:00:00Z", 90),
        RecordingSpec("=s/3.wav", "2024-05-03T05:00:00Z", 90, [(1, 2)]),
        labels=("../$x$", "bat"),
    )
    result = run_command("summary", directory, "--timezone", "UTC", "--labels", "../$x$")
    assert result.returncode == 0
    assert read_tsv(directory / "summary.tsv", dtype=str).values.tolist() == [
        ["'=s", "2024-05-01", "../$x$", "90", "0", "0", "", "0"],
        ["'=s", "2024-05-02", "../$x$", "0", "", "", "", ""],
        ["'=s", "2024-05-03", "../$x$", "90", "1", "1", "", "0"],
    ]
    (image_path,) = tmp_path.rglob("*.png")
    assert image_path.parent == directory / "summary-pictures"
    assert matplotlib.image.imread(image_path).std() > 0.05


def test_recording_in_two_formats_counts_once(tmp_path):
    specs = [RecordingSpec(n, "2024-05-01T05:00:00", 1, [(1, 2)]) for n in ("x.wav", "x.flac")]
    assert list_rows(write_results(tmp_path, *specs)) == [("all", "2024-05-01", 1, 1, 1)]


def test_gaps_are_no_effort(tmp_path):
    write_results(
        tmp_path,
        RecordingSpec(
            "a.wav", "2024-05-01T23:50:00", 20, [(1, 2)], gaps_s=((480, 660), (1140, 1200))
        ),
        RecordingSpec("silent.wav", "2024-05-03T05:00:00", 5, gaps_s=((0, 300),)),
    )
    assert list_rows(tmp_path) == [
        ("all", "2024-05-01", 8, 1, 1),
        ("all", "2024-05-02", 8, 0, 0),
        ("all", "2024-05-03", 0, None, None),
    ]
    assert earmark.export(tmp_path).audio_s == 16 * 60
    with open_results(tmp_path) as results:
        assert sum(get_quarter_hour_durations_s(results).values()) == 16 * 60


@pytest.mark.parametrize("bat_probability", [np.nan, 0.7], ids=["current", "version 1"])
def test_label_without_band_has_empty_cells_and_no_effort(tmp_path, bat_probability):
    spec = RecordingSpec(
        "a.wav", "2024-05-01T05:00:00", 1, rate_hz=48_000, probabilities=(0.25, bat_probability)
    )
    write_results(tmp_path, spec)
    assert earmark.export(tmp_path, threshold=0, formats="csv,parquet").events == 0
    assert list_rows(tmp_path) == [("all", "2024-05-01", 1, 0, 0)]
    assert list_rows(tmp_path, "bat") == [("all", "2024-05-01", 0, None, None)]
    assert (tmp_path / "recordings.tsv").read_text().splitlines()[1] == "a.wav\t0.25\t"
    assert (tmp_path / "recordings.csv").read_text().splitlines()[1] == "a.wav,0.25,"
    rows = pyarrow.parquet.read_table(tmp_path / "recordings.parquet").to_pylist()
    assert rows == [{"filename": "a.wav", "owl": 0.25, "bat": None}]


def test_only_events_that_were_heard_are_confirmed(tmp_path):
    intervals_s = [(1, 2), (3, 4), (5, 6)]
    write_results(tmp_path, RecordingSpec("a.wav", None, 1, intervals_s, probabilities=(0.95, 0.1)))
    add_answer(tmp_path, "a.wav", (1, 2), "yes")
    add_answer(tmp_path, "a.wav", (3, 4), "yes", label="bat", queue=CLUSTER_QUEUE)
    rows = earmark.summarize(tmp_path).lines
    assert [(row.label, row.events, row.confirmed) for row in rows] == [
        ("owl", 2, 1),
        ("bat", 1, 0),
    ]
    earmark.export(tmp_path)
    assert read_tsv(tmp_path / "recordings.tsv").values.tolist() == [["a.wav", 1, 0.9]]
    assert read_tsv(tmp_path / "checked/events.tsv").onset.tolist() == [1]


def test_save_overwrites_only_a_summary(tmp_path):
    summary = earmark.summarize(write_results(tmp_path, RecordingSpec("x.wav", None, 1)))
    for _ in range(2):
        summary.save(tmp_path / "summary.csv")
    assert list(pd.read_csv(tmp_path / "summary.csv")) == list(pd.DataFrame(summary.lines))
    with pytest.raises(EarmarkError, match="exists"):
        summary.save(tmp_path / "results.sqlite")
