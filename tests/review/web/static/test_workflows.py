"""Each view's main workflow, on the detections of a real model."""

import re
import shutil
import zipfile
from statistics import mode

import numpy as np
import pytest
from playwright.sync_api import expect

import earmark
from earmark.datasets.synthetic import NOVEL_LABEL, make_scene, synthesize_warble
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.helpers import read_tsv
from tests.review.web.static.helpers import drag_in_viewport, read_answers, submit_label

HTML_MARKUP = "<img src=x onerror=alert(1)>"  # must appear as text, in file names and in labels


@pytest.fixture(scope="module")
def field_audio_directory(tmp_path_factory):
    """Recordings of eight days that include a novel bird, and one empty file."""
    directory, rng = tmp_path_factory.mktemp("field"), np.random.default_rng(5)
    for day in range(1, 9):
        scene = make_scene(rng, 20, 4, {NOVEL_LABEL: synthesize_warble})
        scene.write_wav(directory / HTML_MARKUP / f"2024050{day}_050000.wav")
    (directory / "broken.wav").touch()
    return directory


@pytest.fixture
def results_directory(demo_directory, field_audio_directory, tmp_path):
    """A run of the open-set model over the recordings in `tmp_path / "in"`."""
    shutil.copytree(field_audio_directory, tmp_path / "in")
    earmark.load(demo_directory / "demo.model").detect_all(tmp_path / "in", tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def page(page, server):
    """The Overview."""
    page.goto(server.url)
    return page


def download_export_lines(page, format_name, member_prefix):
    """Export in `format_name`, and return the lines of the members that have `member_prefix`."""
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name=format_name).click()
    with zipfile.ZipFile(download.value.path()) as archive:
        names = [name for name in archive.namelist() if name.startswith(member_prefix)]
        return b"".join(map(archive.read, names)).decode().splitlines()


def test_grid_plays_answers_undoes_reloads_and_exports(page, results_directory):
    event_count = len(read_tsv(results_directory / "events.tsv"))
    expect(page.locator(".page-heading")).to_contain_text(f"{event_count} events")
    expect(page.locator(".problems")).to_contain_text("the file is empty")
    expect(page.locator(".heatmap")).to_contain_text("2024-05-08")

    page.get_by_text("Review events").click()
    cards = page.locator(".card")
    expect(cards.locator("img")).to_have_count(12)
    expect(cards.first).to_contain_text(HTML_MARKUP)
    page.keyboard.press("Space")
    expect(cards.first.locator(".playhead")).to_be_visible()
    assert page.evaluate("playedBuffers[0].getChannelData(0).some((sample) => sample > 0.01)")
    (duration_s,) = page.evaluate("playedBuffers.map((buffer) => buffer.duration)")
    assert 0.5 < duration_s < 5

    for key in "ynsl":
        page.keyboard.press(key)
    submit_label(page, HTML_MARKUP)
    expect(cards.nth(3).locator("strong")).to_contain_text(HTML_MARKUP)
    page.keyboard.press("y")
    expect(cards.nth(4)).to_contain_text("confirmed")
    page.keyboard.press("u")
    expect(cards.nth(4)).to_have_attribute("data-verdict", "")
    expected_remarks = ["confirmed", "rejected", "skipped", "corrected"]
    assert [answer.remark for answer in read_answers(results_directory)] == expected_remarks

    page.get_by_label("Order").select_option("answered")
    expect(cards).to_have_count(4)
    page.reload()
    expect(cards.locator(".remark")).to_have_text(expected_remarks[::-1])
    for format_name, member_prefix, expected_line_count in (
        ("Raven", "checked/raven.selections.txt", 3),
        ("TSV", "checked/events.tsv", 3),
        ("Audacity", "checked/audacity/", 4),
    ):
        lines = download_export_lines(page, format_name, member_prefix)
        assert len(lines) == expected_line_count
        assert sum(HTML_MARKUP in line.split("\t") for line in lines) == 1
    page.keyboard.press("u")  # undoes a step from before the reload
    expect(cards).to_have_count(3)


def test_undo_is_limited_to_steps_of_same_tab(page, results_directory):
    page.get_by_text("Review events").click()
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    for tab in page, second_tab:
        expect(tab.locator(".card.selected")).to_be_visible()
    for tab, key, remark in (page, "y", "confirmed"), (second_tab, "n", "rejected"):
        tab.keyboard.press(key)
        expect(tab.locator(".card").first).to_contain_text(remark)
    assert [answer.verdict for answer in read_answers(results_directory)] == ["no"]
    for expected_toast in "Undone", "Nothing to undo":
        second_tab.keyboard.press("u")
        expect(second_tab.locator("#toast")).to_contain_text(expected_toast)
    assert [answer.verdict for answer in read_answers(results_directory)] == ["yes"]


def test_overview_names_restores_and_rejects_cluster(page, results_directory):
    member_count = (read_tsv(results_directory / "events.tsv").cluster.astype(str) == "1").sum()
    page.get_by_role("button", name="Name", exact=True).first.click()
    submit_label(page, "warble")
    expect(page.locator(".cluster strong").first).to_have_text("warble")
    expect(page.locator(".labels tr").last).to_have_text(f"warblenew{member_count}")
    labels = [answer.confirmed_event.label for answer in read_answers(results_directory)]
    assert labels == ["warble"] * member_count

    page.keyboard.press("u")
    expect(page.locator(".cluster strong").first).to_have_text("unknown bird")
    assert not read_answers(results_directory)

    page.get_by_role("button", name="Reject").first.click()
    expect(page.locator(".cluster s")).to_have_count(1)
    assert [answer.verdict for answer in read_answers(results_directory)] == ["no"] * member_count


def test_timeline_corrects_offset_and_adds_event(page, results_directory):
    page.get_by_role("link", name="Minutes").click()
    expect(page.locator(".viewport img")).to_be_visible()
    viewport_box = page.locator(".viewport").bounding_box()
    left_x, width_px = viewport_box["x"], viewport_box["width"]  # spans the recording's 20 s

    page.keyboard.press("ArrowRight")
    offset_handle_box = page.locator(".resize-handle").last.bounding_box()
    drag_in_viewport(page, (offset_handle_box["x"] + 7 - left_x) / width_px, 0.75)
    expect(page.locator(".action-bar")).to_contain_text("corrected")
    page.keyboard.press("+")
    expect(page.locator(".minimap-window")).to_have_attribute("style", re.compile("width: 50%"))
    page.keyboard.press("0")
    drag_in_viewport(page, 0.9, 0.85)
    submit_label(page, "hiss")
    expect(page.locator(".action-bar")).to_contain_text("added")

    correction, addition = read_answers(results_directory)
    corrected, added = correction.confirmed_event, addition.confirmed_event
    expected_interval_s = correction.candidate.onset_s, 15
    assert (corrected.onset_s, corrected.offset_s) == pytest.approx(expected_interval_s, abs=0.05)
    assert (added.onset_s, added.offset_s) == pytest.approx((17, 18), abs=0.05)


def test_timeline_opened_from_grid_selects_candidate_below_threshold(page, results_directory):
    earmark.export(results_directory, threshold=1)
    page.get_by_text("Review events").click()
    expect(page.locator(".card.selected")).to_be_visible()
    page.keyboard.press("t")
    expect(page.locator(".event-bar.below-threshold.selected")).to_have_count(1)
    expect(page.get_by_label("Below threshold")).to_be_checked()


def test_recording_list_filters_by_name_and_links_to_timeline(page):
    page.get_by_role("link", name="Recordings").click()
    expect(page.locator("tbody tr")).to_have_count(8)
    page.get_by_label("File").fill("0503")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()
    expect(page.locator("h1")).to_have_text(f"{HTML_MARKUP}/20240503_050000.wav")
    expect(page.locator(".viewport img")).to_be_visible()


def test_thresholds_view_applies_proposal(page, results_directory):
    service = ReviewService(results_directory)
    all_items = service.get_queue("surest", QueueFilter(min_confidence=0), 999)
    label = mode(item.event.label for item in all_items)
    items = service.get_queue("surest", QueueFilter(label, min_confidence=0), 999)
    for index, item in enumerate(items):
        service.submit_answer(item.key, "yes" if index < len(items) - 2 else "no")
    page.get_by_role("link", name="Thresholds").click()
    page.get_by_label("Target precision").fill("70")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Use all").click()
    expect(page.get_by_role("row", name=label)).to_contain_text("In use")
    with service.open_results() as results:
        assert list(results.run.threshold_overrides) == [label]


def test_error_banner_relocates_moved_audio(page, tmp_path):
    expect(page.locator(".example img").first).to_be_visible()
    (tmp_path / "in").rename(tmp_path / "moved")
    page.get_by_text("Review events").click()
    expect(page.locator("#error-banner")).to_contain_text("does not exist")
    expect(page.get_by_text("No audio")).to_have_count(12)
    page.get_by_label("Directory").fill(str(tmp_path / "moved"))
    page.keyboard.press("Enter")
    expect(page.locator(".card img")).to_have_count(12)
