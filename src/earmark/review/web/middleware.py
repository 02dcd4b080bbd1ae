"""Rejects requests without the token or from other sites, and adds headers that isolate the page.

The token is the first segment of the URL's path, so the page's relative URLs carry it. A cookie
would not do, because browsers send it to every port of the host, including other users' servers.
"""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # a later review on the same port serves other recordings
}
_LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, for SSH tunnels
_CROSS_SITE_MESSAGE = "Cross-site requests are not allowed. Enter the URL in the address bar."
_INVALID_TOKEN_MESSAGE = (
    "This address lacks the current token, which changes with every start. "
    "Open the whole address that `earmark review` printed."
)


class AccessControlMiddleware:
    """ASGI middleware that passes only same-origin requests below `root_path` to `app`."""

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app = app
        self._root_path = root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        handler = self._select_handler(scope)
        await handler({**scope, "root_path": self._root_path}, receive, send_with_security_headers)

    def _select_handler(self, scope: Scope) -> ASGIApp:
        root_path = "/" + scope["path"].removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(root_path.encode(), self._root_path.encode()):
            return PlainTextResponse(_INVALID_TOKEN_MESSAGE, 403)
        if not _is_allowed_origin(Headers(scope=scope), scope["method"]):
            return PlainTextResponse(_CROSS_SITE_MESSAGE, 403)
        return self._app


def _is_allowed_origin(headers: Headers, method: str) -> bool:
    """Return whether the request comes from the page itself, the address bar or a link.

    The check of `Host` prevents DNS rebinding, and the others prevent cross-site requests.
    """
    host = headers.get("host", "")
    expected_origin = f"http://{host}"
    is_navigation = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return (
        bool(_LOOPBACK_HOST_PATTERN.fullmatch(host))
        and headers.get("origin", expected_origin) == expected_origin
        and (is_navigation or headers.get("sec-fetch-site", "none") in ("none", "same-origin"))
    )
