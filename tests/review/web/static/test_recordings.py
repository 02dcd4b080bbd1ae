import pytest
from playwright.sync_api import expect

from tests.review.helpers import SyntheticRecording


@pytest.fixture
def recordings():
    names = [*(f"{index:03}.wav" for index in range(101)), "Forêt/a.wav"]
    return [SyntheticRecording(name, 0.01, []) for name in names]


def test_recordings_have_pages_and_accent_insensitive_search(page, server):
    page.goto(f"{server.url}#recordings")
    links = page.locator("tbody a")
    expect(links).to_have_count(100)
    page.get_by_role("button", name="Next").click()
    expect(links).to_have_text(["100.wav", "Forêt/a.wav"])
    page.reload()
    expect(links).to_have_text(["100.wav", "Forêt/a.wav"])
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    page.get_by_label("File").click()
    page.keyboard.type("foret")
    expect(links).to_have_text(["Forêt/a.wav"])
