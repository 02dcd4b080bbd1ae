"""Fixtures for the end-to-end tests of the review page in Chromium."""

import os
import shutil
from contextlib import ExitStack
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import earmark
from tests.review.helpers import create_audio_run

# Appends the AudioBuffer of each started source to `playedBuffers`.
PLAYBACK_SPY_SCRIPT = """
    window.playedBuffers = [];
    const originalStart = AudioBufferSourceNode.prototype.start;
    AudioBufferSourceNode.prototype.start = function (...args) {
        playedBuffers.push(this.buffer);
        originalStart.apply(this, args);
    };
"""
expect.set_options(timeout=20_000)


class ReviewServer:
    """Serves `directory`, on the same port after a restart."""

    def __init__(self, directory):
        self.directory = directory
        self.url = None
        self._exit_stack = ExitStack()

    def start(self):
        port = urlsplit(self.url).port if self.url else 0
        self.url = self._exit_stack.enter_context(earmark.reviewing(self.directory, port=port))

    def stop(self):
        self._exit_stack.close()

    def end_review(self, page):
        """Close `page` before the server stops, since a request in flight would then fail."""
        assert_no_error_banner(page)
        page.close()
        self.stop()


def assert_no_error_banner(page):
    expect(page.locator("#error-banner")).to_be_empty()


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        abort_test = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        abort_test("the review page is NOT tested: chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def results_directory(tmp_path, recordings):
    """A run with the candidates of `recordings`, a fixture or a parameter of the test."""
    return create_audio_run(tmp_path, recordings)


@pytest.fixture
def server(results_directory):
    server = ReviewServer(results_directory)
    server.start()
    yield server
    server.stop()


@pytest.fixture
def page(browser, server):
    """A blank page. The test fails on any page error, and on any request to another origin."""
    page_errors, requested_urls = [], []
    with browser.new_context() as context:
        context.add_init_script(PLAYBACK_SPY_SCRIPT)
        page = context.new_page()
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on("request", lambda request: requested_urls.append(request.url.removeprefix("blob:")))
        yield page
        if not page.is_closed():
            assert_no_error_banner(page)
    assert not page_errors
    assert all(url.startswith((urljoin(server.url, "/"), "file:")) for url in requested_urls)
