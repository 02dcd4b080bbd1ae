"""Undo, and what the page shows when a change is slow or fails."""

import json

import pytest
from playwright.sync_api import expect

from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.helpers import read_tsv
from tests.review.helpers import SyntheticRecording, make_events
from tests.review.web.helpers import send_request
from tests.review.web.static.helpers import (
    drag_in_viewport,
    get_button,
    open_grid,
    open_timeline,
    read_answers,
)


@pytest.fixture
def recordings():
    return [SyntheticRecording("a.wav", 4, make_events(4))]


def list_verdicts(server):
    return [answer.verdict for answer in read_answers(server.directory)]


def restart_server(page, server):
    """Start the stopped `server`, and give the page its new address."""
    server.start()
    expect(page.locator("#error-banner")).to_contain_text("was restarted")
    page.get_by_label("New address").fill(server.url)
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 20, make_events(20))]])
def test_undo_reverts_threshold_and_keeps_answers(page, server):
    service = ReviewService(server.directory)
    for item in service.get_queue("surest", QueueFilter(), 14):
        service.submit_answer(item.key, "yes")
    open_grid(page, server)
    page.keyboard.press("y")
    page.get_by_role("link", name="Thresholds").click()
    owl_threshold = page.get_by_role("row", name="owl").get_by_role("cell").nth(2)
    page.get_by_role("button", name="Use", exact=True).dblclick()
    expect(owl_threshold).to_have_text("0.71")  # the lowest confidence
    page.reload()
    expect(get_button(page, "Undo")).to_have_attribute("title", "Undo: Use threshold 0.71 for owl")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_have_text("Undone: Use threshold 0.71 for owl")
    expect(owl_threshold).to_have_text("0.50")
    assert list_verdicts(server) == ["yes"] * 15


@pytest.mark.parametrize("is_stored_before_undo", [True, False])
def test_undo_after_reload_during_slow_save_reverts_that_answer(
    page, server, is_stored_before_undo
):
    cards = open_grid(page, server)
    page.keyboard.press("y")
    expect(cards.first).to_contain_text("confirmed")
    page.route("**/api/answers", lambda route: None)  # never responds
    with page.expect_request("**/api/answers") as request:
        page.keyboard.press("n")
    expect(cards.nth(1)).to_contain_text("saving…")
    body = json.loads(request.value.post_data)
    if is_stored_before_undo:
        assert send_request(f"{server.url}api/answers", body).status == 200
    page.reload()
    page.keyboard.press("u")
    expected_prefix = "Undone" if is_stored_before_undo else "Not stored, so nothing to undo"
    expect(page.locator("#toast")).to_have_text(f"{expected_prefix}: No to owl at 0:01.3")
    assert send_request(f"{server.url}api/answers", body).status == 409
    assert list_verdicts(server) == ["yes"]
    expect(cards).to_have_count(3)


def test_slow_save_that_completes_after_reload_is_shown(page, server):
    cards = open_grid(page, server)
    page.route("**/api/answers", lambda route: None)  # never responds
    with page.expect_request("**/api/answers") as request:
        page.keyboard.press("n")
    body = json.loads(request.value.post_data)
    page.reload()
    expect(cards).to_have_count(4)
    assert send_request(f"{server.url}api/answers", body).status == 200
    expect(cards).to_have_count(3)


def test_grid_shows_what_is_stored_while_server_is_stopped(page, server):
    cards = open_grid(page, server)
    page.keyboard.press("y")
    expect(cards.first).to_contain_text("confirmed")
    server.stop()
    page.keyboard.type("nn")
    expect(page.locator("#error-banner")).to_contain_text("not responding")
    expect(cards.locator(".remark")).to_have_text(["confirmed", "", "", ""])
    expect(cards.nth(1)).to_contain_class("selected")
    restart_server(page, server)
    expect(cards).to_have_count(3)
    assert list_verdicts(server) == ["yes"]


def test_dragged_edge_returns_while_server_is_stopped(page, server):
    open_timeline(page, server)
    page.keyboard.press("ArrowRight")
    region = page.locator(".event-region")
    expected_style = region.get_attribute("style")
    server.stop()
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/answers")):
        drag_in_viewport(page, 0.19, 0.3)
    expect(page.locator("#error-banner")).to_contain_text("not responding")
    expect(region).to_have_attribute("style", expected_style)
    restart_server(page, server)
    expect(region).to_have_attribute("style", expected_style)
    assert read_tsv(server.directory / "events.tsv").offset[0] == 0.75


def test_error_banner_closes_when_connection_returns(page, server):
    cards = open_grid(page, server)
    page.route("**/api/**", lambda route: route.abort())
    page.keyboard.press("y")
    expect(page.locator("#error-banner")).to_contain_text("not responding")
    page.unroute("**/api/**")
    expect(page.locator("#toast")).to_contain_text("Connected again")
    expect(page.locator("#error-banner")).to_be_empty()
    expect(cards.locator(".remark")).to_have_text([""] * 4)
    assert not list_verdicts(server)
