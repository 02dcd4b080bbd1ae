from urllib.parse import urljoin, urlsplit

import earmark
from tests.review.web.helpers import fetch_top_item, send_request


def test_only_same_origin_requests_for_loopback_host_are_accepted(base_url, results_directory):
    assert urlsplit(base_url).hostname == "127.0.0.1"
    answer = {"key": fetch_top_item(base_url)["key"], "verdict": "no"}
    for headers in (
        {"Host": f"evil.example:{urlsplit(base_url).port}"},
        {"Host": "localhost.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        for path, body in ("", None), ("api/overview", None), ("api/answers", answer):
            assert send_request(base_url + path, body, headers).status == 403
    assert not (results_directory / "answers.sqlite").exists()
    tunnel_headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert send_request(f"{base_url}api/answers", answer, tunnel_headers).status == 200


def test_requests_without_current_token_are_rejected(base_url, results_directory):
    key = fetch_top_item(base_url)["key"]
    interval_query = f"handle={key[0]}&start_s=0&end_s=1"
    requests = [
        ("", None),
        ("api/overview", None),
        (f"api/audio?{interval_query}", None),
        (f"api/spectrogram?{interval_query}", None),
        ("api/answers", {"key": key, "verdict": "no"}),
    ]
    with earmark.reviewing(results_directory, port=0) as other_url:
        token_path, other_token_path = urlsplit(base_url).path, urlsplit(other_url).path
        assert send_request(f"{other_url}api/overview").status == 200
    for invalid_path in "/", other_token_path, f"{token_path[:-2]}/", "/%C3%A9/":
        for path, body in requests:
            response = send_request(urljoin(base_url, invalid_path) + path, body)
            assert response.status == 403
            assert b"Open the whole address" in response.content
    assert not (results_directory / "answers.sqlite").exists()
    assert [send_request(base_url + path, body).status for path, body in requests] == [200] * 5


def test_address_without_final_slash_opens_page(base_url):
    assert send_request(base_url.removesuffix("/")) == send_request(base_url)
