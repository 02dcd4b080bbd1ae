import shutil
from pathlib import Path

import pytest

import earmark
from earmark import EarmarkError
from earmark.plotting.activity import ActivityFigure
from earmark.review.service import ReviewService
from tests.helpers import GOLDEN_DIRECTORY, invoke_cli, read_tsv
from tests.reporting.helpers import RecordingSpec, add_answer, write_results

VERSION_1_SUMMARY = Path(__file__).parents[1] / "golden/v1/expected/summary.tsv"


@pytest.fixture(autouse=True)
def rendered_labels(monkeypatch):
    """Replace each plot with the text of its rates, and collect the labels that are rendered."""
    labels = []

    def render_png(self, label, rates_by_hour, rates_by_site):
        labels.append(label)
        return str(rates_by_site.tolist()).encode()

    monkeypatch.setattr(ActivityFigure, "__init__", lambda *arguments: None)
    monkeypatch.setattr(ActivityFigure, "render_png", render_png)
    monkeypatch.setattr("earmark.exporters.summary_files._plot_cache", {})
    return labels


@pytest.fixture
def directory(tmp_path):
    """Results with one hour of audio and three owls."""
    spec = RecordingSpec("a/1.wav", "2024-05-01T22:00:00Z", 60, [(1, 2), (3, 4), (5, 6)])
    earmark.export(write_results(tmp_path / "out", spec))
    return tmp_path / "out"


def read_counts(directory):
    columns = ["site", "date", "label", "events", "confirmed"]
    return read_tsv(directory / "summary.tsv")[columns].values.tolist()


def test_summary_keeps_its_options_and_follows_review_and_threshold(directory, tmp_path):
    (sites_path := tmp_path / "sites.csv").write_text("folder,site\na,Wood\n")
    options = "--sites", sites_path, "--timezone", "Asia/Tokyo", "--labels", "owl"
    assert invoke_cli("summary", directory, *options).returncode == 0
    plot_path = directory / "summary-pictures/owl.png"
    assert read_counts(directory) == [["Wood", "2024-05-02", "owl", 3, 0]]
    assert plot_path.read_text() == "[[3.0]]"
    sites_path.unlink()

    add_answer(directory, "a/1.wav", (1, 2), "no")
    add_answer(directory, "a/1.wav", (3, 4), "yes")
    ReviewService(directory).write_tables()
    assert read_counts(directory) == [["Wood", "2024-05-02", "owl", 2, 1]]
    assert plot_path.read_text() == "[[2.0]]"

    add_answer(directory, "a/1.wav", (3, 4), "no")
    earmark.export(directory, threshold=0.95)
    assert read_counts(directory) == [["Wood", "2024-05-02", "owl", 0, 0]]
    assert not plot_path.exists()
    assert not (directory / "edited").exists()


def test_new_recording_without_row_in_sites_table_has_default_site(directory, caplog):
    earmark.summarize(directory, sites={"a": "Wood"}, labels=["owl"]).save(
        directory / "summary.tsv"
    )
    write_results(directory, RecordingSpec("b/1.wav", "2024-05-01T22:00:00Z", 1, [(1, 2)]))
    earmark.export(directory)
    assert [(row[0], row[3]) for row in read_counts(directory)] == [("Wood", 3), ("b", 1)]
    assert 'no row for "b/1.wav"' in caplog.text


def test_saving_summary_rewrites_stale_tables(directory):
    summary = earmark.summarize(directory, labels=["owl"])
    add_answer(directory, "a/1.wav", (1, 2), "no")
    summary.save(directory / "summary.tsv")
    assert read_counts(directory) == [["a", "2024-05-01", "owl", 2, 0]]
    assert len(read_tsv(directory / "events.tsv")) == 2


def test_summary_elsewhere_does_not_add_one_to_directory(directory, tmp_path):
    assert invoke_cli("summary", directory, "-o", tmp_path / "summary.tsv").returncode == 0
    earmark.export(directory)
    assert list(directory.glob("summary*")) == []


def test_unchanged_plot_is_rendered_once(directory, rendered_labels):
    invoke_cli("summary", directory)
    earmark.export(directory, threshold={"bat": 0.1})
    assert rendered_labels == ["owl", "bat"]


def test_summary_of_first_release_is_kept_and_replaced(directory, caplog):
    shutil.copy(VERSION_1_SUMMARY, directory)
    (directory / "summary-pictures").mkdir()
    (directory / "summary-pictures/bat.png").write_text("stale")
    earmark.export(directory)
    assert "rewritten with the default" in caplog.text
    assert (directory / "edited/1/summary.tsv").read_bytes() == VERSION_1_SUMMARY.read_bytes()
    assert (directory / "edited/1/summary-pictures/bat.png").read_text() == "stale"
    assert [row[3] for row in read_counts(directory)] == [3, 0]
    earmark.export(directory, threshold=0.95)
    assert [row[3] for row in read_counts(directory)] == [0, 0]


def test_unedited_summary_of_first_release_is_replaced_without_backup(tmp_path):
    directory = shutil.copytree(GOLDEN_DIRECTORY / "results", tmp_path / "golden")
    summary = earmark.summarize(directory, timezone="Europe/London")
    shutil.copy(VERSION_1_SUMMARY, directory)
    summary.save(directory / "summary.tsv")
    assert "confirmed" in read_tsv(directory / "summary.tsv").columns
    assert not (directory / "edited").exists()


def test_user_files_in_results_directory_are_kept(directory):
    invoke_cli("summary", directory)
    for name in "summary.tsv", "summary-pictures/owl.png", "summary-pictures/bat.png":
        (directory / name).write_text("mine")
    assert invoke_cli("summary", directory).returncode == 0
    for name in "edited/1/summary.tsv", "edited/1/summary-pictures/owl.png":
        assert (directory / name).read_text() == "mine"
    assert (directory / "summary-pictures/bat.png").read_text() == "mine"
    assert [row[3] for row in read_counts(directory)] == [3, 0]


def test_user_files_elsewhere_are_kept(directory, tmp_path):
    summary = earmark.summarize(directory)
    (tmp_path / "bat.png").write_text("mine")
    assert summary.draw(tmp_path) == [tmp_path / "owl.png"]
    summary.save(tmp_path / "table.tsv")
    for name in "owl.png", "table.tsv":
        with (tmp_path / name).open("a") as file:
            file.write("mine")
    with pytest.raises(EarmarkError, match=r"owl\.png"):
        summary.draw(tmp_path)
    with pytest.raises(EarmarkError, match=r"table\.tsv"):
        summary.save(tmp_path / "table.tsv")
    for name in "owl.png", "bat.png", "table.tsv":
        assert (tmp_path / name).read_text().endswith("mine")


def test_plot_has_portable_filename(tmp_path):
    spec = RecordingSpec("1.wav", "2024-05-01T22:00:00Z", 1, [(1, 2)])
    invoke_cli("summary", write_results(tmp_path, spec, labels=("CON", "bat")))
    assert [path.name for path in tmp_path.rglob("*.png")] == ["%43ON.png"]
