import pytest
from playwright.sync_api import expect

from tests.review.helpers import SyntheticRecording, make_events
from tests.review.web.static.helpers import (
    click_twice,
    get_button,
    hold_key,
    open_grid,
    read_answers,
    submit_label,
    wait_for_saves,
)


@pytest.fixture
def recordings():
    return [
        SyntheticRecording("nord/a.wav", 4, make_events(4)),
        SyntheticRecording("sud/a.wav", 2, make_events(2, "wren")),
    ]


def test_text_typed_after_changing_filter_goes_into_field(page, server):
    cards = open_grid(page, server)
    page.get_by_label("Minimum confidence").click()
    page.keyboard.type("0.875")
    page.get_by_label("File").click()
    expect(cards).to_have_count(5)
    page.keyboard.type("nord")
    expect(cards).to_have_count(3)
    expect(page.get_by_label("File")).to_have_value("nord")

    page.get_by_label("Label").focus()
    page.keyboard.type("wren")  # selects the option; its "n" is no shortcut
    expect(page.get_by_text("No candidates to review")).to_be_visible()
    wait_for_saves(page)
    assert not read_answers(server.directory)


def test_field_keeps_focus_and_text_when_view_is_reloaded(page, server):
    cards = open_grid(page, server)
    page.keyboard.press("y")
    page.get_by_label("File").click()
    page.keyboard.type("no")
    expect(cards).to_have_count(3)
    get_button(page, "Undo").click()
    expect(cards).to_have_count(4)
    page.keyboard.type("rd")
    expect(page.get_by_label("File")).to_have_value("nord")
    assert not read_answers(server.directory)


def test_invalid_confidence_is_explained_and_keys_still_work(page, server):
    cards = open_grid(page, server)
    page.get_by_label("Minimum confidence").click()
    page.keyboard.type("50\n")
    expect(page.locator(".field-error")).to_contain_text("from 0 to 1")
    expect(cards).to_have_count(6)
    page.keyboard.press("y")
    expect(cards.first).to_contain_text("confirmed")

    page.goto(f"{server.url}#events?queue=surest&min_confidence=50")
    page.reload()
    expect(page.locator(".field-error")).to_contain_text("from 0 to 1")
    page.keyboard.press("n")
    expect(cards.first).to_contain_text("rejected")
    assert [answer.verdict for answer in read_answers(server.directory)] == ["yes", "no"]


def test_double_click_or_held_key_answers_one_event(page, server):
    cards = open_grid(page, server)
    get_button(page, "Yes").dblclick()
    click_twice(page, get_button(page, "No"), interval_s=0.4)
    hold_key(page, "s")
    hold_key(page, "l")
    submit_label(page, "jay")
    wait_for_saves(page)
    expect(cards.locator(".remark")).to_have_text(
        ["confirmed", "rejected", "skipped", "corrected", "", ""]
    )
    assert read_answers(server.directory)[-1].confirmed_event.label == "jay"

    get_button(page, "Undo").dblclick()
    hold_key(page, "u")
    wait_for_saves(page)
    assert [answer.verdict for answer in read_answers(server.directory)] == ["yes", "no"]


def test_long_label_has_tooltip(page, server):
    cards, label = open_grid(page, server), "long-tailed tit " * 4 + "call"
    page.keyboard.press("l")
    submit_label(page, label)
    expect(cards.first.locator("strong")).to_have_attribute("title", label)
