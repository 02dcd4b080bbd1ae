"""A minimal HTTP client for a review server that the test has started."""

import json
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen


class HttpResponse(NamedTuple):
    status: int
    content: bytes


def send_request(url, body=None, headers=None):
    """Send a GET, or a POST if there is a JSON `body`. An error status raises no exception."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    try:
        response = urlopen(request)
    except HTTPError as error:
        response = error
    with response:
        return HttpResponse(response.status, response.read())


def fetch_top_item(base_url):
    """Return the unreviewed event with the highest confidence."""
    return json.loads(send_request(f"{base_url}api/queue", {"queue": "surest"}).content)[0]
