import queue
import stat
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from earmark.review.web.browser import open_in_browser
from tests.review.helpers import SyntheticRecording


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 1, [])]])
def test_browser_opens_page_without_token_in_its_arguments(page, server, monkeypatch):
    opened_urls = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened_urls.put)
    with open_in_browser(server.url):
        opened_url = opened_urls.get(timeout=20)
        path = Path.from_uri(opened_url)
        assert urlsplit(server.url).path.strip("/") not in opened_url
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
        page.goto(opened_url, wait_until="commit")
        expect(page.locator(".page-heading")).to_contain_text("1 recording")
    assert page.url == server.url
    assert not path.exists()
