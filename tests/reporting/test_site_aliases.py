"""Copies, pieces and channels in the layouts that people make, detected with a real model."""

import numpy as np
import pytest

import earmark
from earmark.datasets.synthetic import RATE_HZ, Scene, make_scene
from tests.helpers import encode_media
from tests.reporting.helpers import RecordingSpec, list_rows, write_results

NAME, PIECE_NAME = "20240501_050000", "20240501_050004"
START = "2024-05-01T05:00:00"
SITE_OPTIONS = None, "folder", "none", {"in": "wood"}


@pytest.fixture(scope="module")
def versions():
    samples = make_scene(np.random.default_rng(3), 18, 5).samples
    noise = np.random.default_rng(0).normal(0, 0.001, len(samples)).astype(np.float32)
    return {
        "copy": samples,
        "piece": samples[round(4.4 * RATE_HZ) : 16 * RATE_HZ],
        "channel": 0.7 * samples + noise,
        "other": make_scene(np.random.default_rng(5), 18, 5).samples,
    }


def detect_files(model, tmp_path, files):
    for name, samples in files.items():
        path = tmp_path / "in/north" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".flac":
            encode_media(path, samples, "flac")
        else:
            Scene(samples, []).write_wav(path)
    model.detect_all(tmp_path / "in", tmp_path / "out", jobs=1)
    return tmp_path / "out"


def summarize_totals(directory, sites):
    """Return the number of sites, and the minutes and the events of all of them."""
    rows = list(earmark.summarize(directory, sites=sites).lines)
    minutes = sum(row.minutes_analysed for row in rows if row.label == "bark")
    return len({row.site for row in rows}), pytest.approx(minutes), sum(r.events for r in rows)


@pytest.mark.parametrize(
    ("name", "other_name", "version"),
    [
        (f"240501/{NAME}.wav", f"240502/{NAME}.wav", "copy"),
        (f"download 2024-05-03/{NAME}.wav", f"download 2024-05-10/{NAME}.wav", "copy"),
        (f"{NAME}.wav", f"../north - Copy/{NAME}.wav", "copy"),
        (f"{NAME}.wav", f"smaller/{NAME}.flac", "copy"),
        (f"S_{NAME}.wav", f"Copy of S_{NAME}.wav", "copy"),
        (f"{NAME}.wav", f"for Anna/{PIECE_NAME}.wav", "piece"),
        (f"S_{NAME}.wav", f"S_owl_{PIECE_NAME}.wav", "piece"),
        (f"{NAME}.wav", f"{NAME}_part2.wav", "piece"),
        ("x.wav", "x_4s-16s.wav", "piece"),
        (f"L/{NAME}.wav", f"R/{NAME}.wav", "channel"),
        (f"{NAME}_0.wav", f"{NAME}_1.wav", "channel"),
        ("x_L.wav", "x_R.wav", "channel"),
    ],
)
def test_same_audio_counts_once(model, versions, tmp_path, name, other_name, version):
    files = {name: versions["copy"], other_name: versions[version]}
    directory = detect_files(model, tmp_path, files)
    event_count = len(model.detect(tmp_path / "in/north" / name).events)
    assert event_count >= 4
    for sites in SITE_OPTIONS:
        assert summarize_totals(directory, sites) == (1, 0.3, event_count)


@pytest.mark.parametrize(
    ("name", "other_name", "site_count"),
    [
        (f"{NAME}.wav", f"edge/{NAME}.wav", 2),
        (f"card1/{NAME}.wav", f"card2/{NAME}.wav", 2),
        ("x_0.wav", "x_1.wav", 1),
        ("x.wav", "x_2.wav", 1),
    ],
)
def test_other_audio_with_related_name_adds_up(
    model, versions, tmp_path, name, other_name, site_count
):
    files = {name: versions["copy"], other_name: versions["other"]}
    directory = detect_files(model, tmp_path, files)
    event_count = earmark.export(directory).events
    assert summarize_totals(directory, None) == (site_count, 0.6, event_count)
    assert summarize_totals(directory, "none") == (1, 0.6, event_count)


@pytest.mark.parametrize(
    "date_directory",
    ["2024_05_01", "01.05.2024", "2024/05/01", "2024-05", "1 May 2024", "2024/May", "May 1, 2024"],
)
def test_date_directory_is_no_site(tmp_path, date_directory):
    names = f"north/{date_directory}/1.wav", "2001/1.wav", "May/1.wav"
    write_results(tmp_path, *(RecordingSpec(name, START, 1) for name in names))
    assert [row[0] for row in list_rows(tmp_path)] == ["2001", "May", "north"]


def test_plot_numbers_below_year_are_sites(tmp_path):
    write_results(
        tmp_path, *(RecordingSpec(f"2024/{plot}/1.wav", START, 1) for plot in ("05", "06"))
    )
    assert [(row[0], row[2]) for row in list_rows(tmp_path)] == [("2024/05", 1), ("2024/06", 1)]


def test_numbered_files_with_equal_events_are_no_channels(tmp_path):
    specs = (RecordingSpec(f"x_{index}.wav", None, 1, [(1, 2), (5, 7)]) for index in range(3))
    assert list_rows(write_results(tmp_path, *specs)) == [("all", "None", 3, 6, 3)]


def test_copy_links_the_formats_of_an_undated_file(tmp_path):
    digests = {"x (1).wav": "a", "x.mp3": "b", "x.wav": "a"}
    specs = (RecordingSpec(name, None, 1, [(1, 2)], digest=d) for name, d in digests.items())
    assert list_rows(write_results(tmp_path, *specs)) == [("all", "None", 1, 1, 1)]
