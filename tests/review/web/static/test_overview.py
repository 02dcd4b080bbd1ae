from dataclasses import replace
from datetime import datetime

import pytest
from playwright.sync_api import expect

from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from earmark.storage.results import open_results
from tests.helpers import read_tsv
from tests.review.helpers import SyntheticRecording, make_events, make_unknown_events
from tests.review.web.static.helpers import get_button, open_grid, open_timeline, submit_label


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 28, make_events(28))]])
def test_overview_counts_are_those_of_events_table(page, server):
    service = ReviewService(server.directory)
    for item in service.get_queue("surest", QueueFilter(), 22):
        service.submit_answer(item.key, "no")
    open_grid(page, server)
    page.keyboard.type("nnn")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".page-heading")).to_contain_text(" 3 events · 25 answers")
    expect(page.get_by_role("row", name="owl").get_by_role("cell").nth(1)).to_have_text("3")
    server.end_review(page)
    assert len(read_tsv(server.directory / "events.tsv")) == 3


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 3, make_unknown_events(3))]])
def test_rename_of_cluster_includes_confirmed_member(page, server):
    page.goto(server.url)
    get_button(page, "Name").dblclick()
    submit_label(page, "warble")
    expect(page.locator(".cluster strong")).to_have_text("warble")
    page.get_by_role("link", name="See all").click()
    expect(page.locator(".remark")).to_have_text(["unconfirmed"] * 3)
    page.keyboard.press("y")
    get_button(page, "Name cluster 1").click()
    submit_label(page, "new song")
    expect(page.locator(".card strong")).to_have_text(["new songunknown bird"] * 3)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".cluster strong")).to_have_text("new song")
    server.end_review(page)
    events = read_tsv(server.directory / "events.tsv")
    assert events[["event_label", "confidence", "remark"]].to_numpy().tolist() == [
        ["new song", 1, "confirmed"],
        ["new song", 0.89, "named with its cluster"],
        ["new song", 0.88, "named with its cluster"],
    ]


@pytest.mark.parametrize(
    "recordings", [[SyntheticRecording("a.wav", 3, make_events(1), datetime(2024, 5, 1, 5))]]
)
def test_each_color_has_one_meaning_in_legend(page, server):
    def check_legend(expected_texts):
        expect(page.locator(".legend > span")).to_have_text(expected_texts)
        styles = page.locator(".legend i").evaluate_all(
            "(swatches) => swatches.map((swatch) => getComputedStyle(swatch))"
            ".map((style) => style.backgroundColor + style.boxShadow)"
        )
        assert len(set(styles)) == len(expected_texts)

    page.goto(server.url)
    check_legend(["not recorded", "0", "1200 or more"])
    open_timeline(page, server)
    check_legend(["not answered", "below the threshold", "confirmed", "rejected", "skipped"])


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 2, make_events(2))]])
def test_warnings_are_shown_as_text(results_directory, request):
    with open_results(results_directory, writable=True) as results:
        warnings = {"label_warnings": {"owl": "<b>unreliable"}, "audio_warning": "<i>unlike"}
        results.save_run(replace(results.run, **warnings))
    page, server = request.getfixturevalue("page"), request.getfixturevalue("server")
    page.goto(server.url)
    expect(page.locator(".notice")).to_have_text("Warning: <i>unlike")
    expect(page.locator(".warnings p")).to_have_text("owl: <b>unreliable")
    expect(page.get_by_role("row", name="owl").get_by_title("<b>unreliable")).to_be_visible()
    open_grid(page, server)
    expect(page.locator(".card").get_by_title("<b>unreliable")).to_have_count(2)
