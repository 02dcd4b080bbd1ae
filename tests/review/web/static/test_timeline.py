import pytest
from playwright.sync_api import expect

from earmark import Event
from tests.helpers import read_tsv
from tests.review.helpers import SyntheticRecording
from tests.review.web.static.helpers import (
    click_twice,
    drag_in_viewport,
    get_button,
    open_timeline,
    read_answers,
    submit_label,
    wait_for_saves,
)


@pytest.fixture
def recordings():
    return [SyntheticRecording("a.wav", 10, [Event(2, 3, "owl", 0.9), Event(6, 7, "owl", 0.8)])]


def list_button_boxes(page):
    return [button.bounding_box() for button in page.locator(".action-bar button").all()]


def test_buttons_never_move_and_double_click_is_one_answer(page, server):
    open_timeline(page, server)
    expected_boxes = list_button_boxes(page)
    page.keyboard.press("ArrowRight")

    def check_confirmed():
        expect(page.locator(".action-bar")).to_contain_text("confirmed")
        assert list_button_boxes(page) == expected_boxes

    click_twice(page, get_button(page, "Yes"), 0.3, check_confirmed)
    wait_for_saves(page)
    assert [answer.verdict for answer in read_answers(server.directory)] == ["yes"]

    page.keyboard.press("ArrowRight")
    get_button(page, "Skip").click()
    expect(page.locator(".action-bar")).to_contain_text("skipped")
    assert [answer.verdict for answer in read_answers(server.directory)] == ["yes", "skip"]


def test_longer_event_around_confirmed_one_agrees_with_table(page, server):
    open_timeline(page, server)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("y")
    drag_in_viewport(page, 0.1, 0.4)
    submit_label(page, "owl")
    expect(page.locator(".action-bar")).to_contain_text("added")
    bar_titles = [bar.get_attribute("title") for bar in page.locator(".event-bar").all()]
    assert bar_titles == ["owl · 0:01.00 · 3 s · added", "owl · 0:06.00 · 1 s · 0.80"]
    page.goto(f"{server.url}#events?queue=answered")
    expect(page.locator(".remark")).to_have_text(["added", "replaced"])
    server.end_review(page)
    events = read_tsv(server.directory / "events.tsv")
    assert events.onset.tolist() == pytest.approx([1, 6], abs=0.01)


def test_added_event_has_typed_label(page, server):
    open_timeline(page, server)
    drag_in_viewport(page, 0.4, 0.5)
    page.keyboard.type("bird")
    expect(page.locator(".suggestions li")).to_have_text(["birdnew label", "unknown bird"])
    page.keyboard.press("Enter")
    drag_in_viewport(page, 0.8, 0.9)
    page.keyboard.type("wr")
    expect(page.locator(".suggestions li")).to_have_text(["wrnew label", "wren"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    wait_for_saves(page)
    labels = [answer.confirmed_event.label for answer in read_answers(server.directory)]
    assert labels == ["bird", "wren"]


def test_yes_during_slow_save_keeps_dragged_edge(page, server):
    open_timeline(page, server)
    delayed_routes = []
    page.route("**/api/answers", lambda route: delayed_routes.append(route), times=1)
    page.keyboard.press("ArrowRight")
    with page.expect_request("**/api/answers"):
        drag_in_viewport(page, 0.303, 0.5)
    page.keyboard.press("y")
    expect(page.locator(".action-bar")).to_contain_text("saving…")
    delayed_routes[0].continue_()
    wait_for_saves(page)
    (answer,) = read_answers(server.directory)
    assert answer.confirmed_event.offset_s == pytest.approx(5, abs=0.02)


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 1500, [], rate_hz=1000)]])
def test_reload_keeps_position(page, server):
    open_timeline(page, server)
    minimap = page.locator(".minimap")
    minimap.click(position={"x": 0.8 * minimap.bounding_box()["width"], "y": 10})
    page.keyboard.press("+")
    expect(page.locator(".ruler")).to_contain_text("20:00")
    expected_ticks = page.locator(".ruler span").all_inner_texts()
    page.reload()
    expect(page.locator(".viewport img")).to_be_visible()
    assert "20:00" in expected_ticks
    expect(page.locator(".ruler span")).to_have_text(expected_ticks)


def test_timeline_shows_loading_state_until_data_arrives(page, server):
    delayed_routes = []
    page.route("**/api/events?*", lambda route: delayed_routes.append(route))
    page.goto(f"{server.url}#recordings")
    with page.expect_request("**/api/events?*"):
        page.locator("tbody a").click()
    expect(page.locator(".viewport")).to_contain_text("Loading…")
    expect(page.locator(".lanes")).to_have_text("Loading…")
    delayed_routes[0].continue_()
    expect(page.locator(".event-bar")).to_have_count(2)
    expect(page.get_by_text("Loading…")).to_have_count(0)
