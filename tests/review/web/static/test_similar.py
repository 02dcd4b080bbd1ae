"""Finding similar sounds on the page."""

import pytest
from playwright.sync_api import expect

import earmark
from earmark.review.queues import QueueFilter
from earmark.review.service import ReviewService
from tests.review.helpers import SyntheticRecording, make_events
from tests.review.web.static.helpers import (
    drag_in_viewport,
    get_button,
    open_timeline,
    read_answers,
    submit_label,
    wait_for_saves,
)


class TestSearch:
    @pytest.fixture
    def results_directory(self, archive, tmp_path):
        earmark.search_index(archive.index_directory, archive.example_directory, tmp_path / "out")
        return tmp_path / "out"

    def test_answers_rerank_only_cards_after_selection(self, page, server, results_directory):
        page.goto(server.url)
        page.get_by_role("link", name="chirp").click()
        expect(page.locator(".card.selected")).to_be_visible()
        service, queue_filter = ReviewService(results_directory), QueueFilter(label="chirp")
        first, second, third = service.get_queue("similar", queue_filter, 3)

        page.keyboard.type("yn")
        wait_for_saves(page)
        answers = [(answer.key, answer.verdict) for answer in read_answers(results_directory)]
        assert answers == [(first.key[1:], "yes"), (second.key[1:], "no")]
        expect(page.locator(".card.selected a")).to_have_text(third.recording.name)
        reranked = service.get_queue("similar", queue_filter, 12, [third.key])
        confidences = page.locator(".card:nth-child(n+4) .text-row:first-child > :last-child")
        expect(confidences).to_have_text([f"{item.event.confidence:.2f}" for item in reranked])


@pytest.mark.parametrize("recordings", [[SyntheticRecording("a.wav", 4, make_events(1))]])
def test_drawn_box_is_searched_once_index_exists(page, server, results_directory, tmp_path):
    open_timeline(page, server)
    drag_in_viewport(page, 0.5, 0.6)
    submit_label(page, "frog")
    expect(get_button(page, "Find similar")).to_be_enabled()
    page.keyboard.press("f")
    expect(page.locator(".example-panel h2")).to_have_text("Sounds like this frog")
    expect(page.locator(".command")).to_contain_text(f"earmark index {tmp_path / 'in'} -o")

    earmark.build_index(tmp_path / "in", results_directory / "index", jobs=1)
    with page.expect_response("**/api/queue") as response:
        get_button(page, "Try again").click()
    assert response.value.ok
    expect(page.locator(".command")).to_have_count(0)
