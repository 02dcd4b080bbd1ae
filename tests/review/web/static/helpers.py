"""Gestures on the review page, and readers of what it has stored."""

import time

from playwright.sync_api import expect

from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService


def open_grid(page, server, query=""):
    """Open the events by descending confidence, and return the locator of the cards."""
    page.goto(f"{server.url}#events?queue=surest{query}")
    expect(page.locator(".card.selected")).to_be_visible()
    return page.locator(".card")


def open_timeline(page, server):
    """Open the timeline of a.wav."""
    page.goto(f"{server.url}#recordings")
    page.locator("section.narrow").get_by_role("link", name="a.wav").click()
    expect(page.locator(".viewport img")).to_be_visible()


def get_button(page, name):
    return page.get_by_role("button", name=name).first


def read_answers(results_directory):
    """Return the stored answers, oldest first."""
    items = ReviewService(results_directory).get_queue("answered", QueueFilter(), 999)
    return [item.answer for item in reversed(items)]


def wait_for_saves(page):
    """Wait until every change that the page has started is saved or has failed."""
    page.evaluate("import('./changes.js').then(({ enqueueTask }) => enqueueTask(() => {}))")


def click_twice(page, locator, interval_s, between_clicks=None):
    """Click twice at one point of the screen, as two single clicks `interval_s` apart.

    The events carry explicit timestamps, so the interval does not depend on the machine's load.
    """
    box = locator.bounding_box()
    point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    session, start_s = page.context.new_cdp_session(page), time.time()
    for delay_s in 0, interval_s:
        for event_type in "mousePressed", "mouseReleased":
            event = {"type": event_type, "button": "left", "clickCount": 1, **point}
            session.send("Input.dispatchMouseEvent", {**event, "timestamp": start_s + delay_s})
        if between_clicks and not delay_s:
            between_clicks()


def hold_key(page, key):
    """Press `key`, let it repeat five times, and release it."""
    for _ in range(6):
        page.keyboard.down(key)
    page.keyboard.up(key)


def submit_label(page, label):
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_be_focused()
    page.keyboard.type(label)
    page.keyboard.press("Enter")


def drag_in_viewport(page, start_fraction, end_fraction):
    """Drag between two fractions of the viewport's width."""
    box = page.locator(".viewport").bounding_box()
    page.mouse.move(box["x"] + start_fraction * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + end_fraction * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
