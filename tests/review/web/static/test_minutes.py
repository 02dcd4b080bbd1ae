import re

import pytest
from playwright.sync_api import expect

from earmark import Event
from tests.review.helpers import SyntheticRecording
from tests.review.web.static.helpers import (
    click_twice,
    drag_in_viewport,
    get_button,
    read_answers,
    submit_label,
    wait_for_saves,
)


@pytest.fixture
def recordings():
    return [SyntheticRecording(f"{name}.wav", 1, [Event(0.1, 0.2, "owl", 0.9)]) for name in "abc"]


def open_minute(page, server):
    page.goto(f"{server.url}#minutes")
    expect(page.locator(".viewport img")).to_be_visible()


def play_minute(page):
    page.keyboard.press("Space")
    expect(get_button(page, "Done")).to_be_enabled()


def test_minute_can_be_completed_only_after_all_of_it_was_played(page, server):
    open_minute(page, server)
    page.keyboard.press("d")
    expect(page.locator("#toast")).to_contain_text("Play all of it")
    page.locator(".viewport").click()  # puts the cursor in the middle
    page.keyboard.press("Space")
    expect(page.locator(".played-progress")).to_contain_text(re.compile(r"^(49|50)% played"))
    page.keyboard.press("d")
    expect(get_button(page, "Done")).to_be_disabled()
    wait_for_saves(page)
    assert not read_answers(server.directory)


@pytest.mark.parametrize("interval_s", [0.15, 0.4])
def test_two_clicks_on_done_complete_one_minute(page, server, interval_s):
    open_minute(page, server)
    filename = page.locator("h1").inner_text()
    play_minute(page)

    def wait_for_next_minute():
        expect(page.locator("h1")).not_to_have_text(filename)

    click_twice(page, get_button(page, "Done"), interval_s, wait_for_next_minute)
    page.keyboard.press("d")
    wait_for_saves(page)
    assert [answer.remark for answer in read_answers(server.directory)] == ["confirmed"]

    page.keyboard.press("u")
    expect(page.locator("h1")).to_have_text(filename)
    expect(page.locator("#toast")).to_have_text("Undone: Done with 1 s from 0:00")
    assert not read_answers(server.directory)


def test_overview_shows_recall_with_counts_and_audited_duration(page, server):
    open_minute(page, server)
    drag_in_viewport(page, 0.6, 0.8)
    submit_label(page, "owl")
    play_minute(page)
    page.keyboard.press("d")
    page.get_by_role("link", name="Overview").click()
    recall_cell = page.get_by_role("row", name="owl").get_by_role("cell").last
    expect(recall_cell).to_have_text("50%9–911/2 found")  # noqa: RUF001
    expect(page.locator(".labels")).to_contain_text("in the 1 s of audio")
