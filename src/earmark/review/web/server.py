"""Serves the review page on the loopback interface, and keeps the exported tables up to date."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from earmark.datasets.sites import SitesInput
from earmark.reporting.time_zones import parse_time_zones
from earmark.review.service import ReviewService
from earmark.review.web.middleware import AccessControlMiddleware
from earmark.review.web.routes import create_app
from earmark.utils.errors import EarmarkError, check_range, format_option
from earmark.utils.types import PathLike

logger = logging.getLogger("earmark")

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8327
_TOKEN_SIZE_BYTES = 16
_EXPORT_INTERVAL_S = 2
_SHUTDOWN_TIMEOUT_S = 5


@contextmanager
def reviewing(
    out: PathLike,
    *,
    port: int | None = None,
    audio: PathLike | None = None,
    index: PathLike | None = None,
    sites: SitesInput | None = None,
    timezone: str | None = None,
    recorder_zone: str | None = None,
) -> Iterator[str]:
    """Serve the review page on 127.0.0.1 for the duration of a `with` block.

    When the block exits, the tables in `out` are rewritten if they are stale. A search is
    then repeated with its answers, if they have changed its ranking on the page.

    Args:
        out: The results directory, or an index.
        port: The TCP port; 0 selects any free one. By default 8327, or any if that is in use.
        audio: A directory to search for recordings that have moved since detection.
        index: The index in which similar sounds are found. By default that of a search, or the
            subdirectory "index" of a detection's results.
        sites: How recordings are assigned to sites when confirming presence: "folder", "prefix",
            "recorder", "none", a table's path, or a mapping, as for `summarize`.
        timezone: The zone in which days and hours are counted, such as "Europe/London" or
            "UTC+5:30". By default, each recorder's clock time is used unchanged.
        recorder_zone: The zone of recorder clocks that state none.

    Yields:
        The page's URL. It contains a random token, without which every request is rejected.
    """
    check_range("port", port, 0, 65535)
    zones = parse_time_zones(timezone, recorder_zone)
    service = ReviewService(Path(out), sites, zones, None if index is None else Path(index))
    if audio is not None:
        counts = service.relocate_audio(audio)
        logger.info(
            "Found %d of the %d missing recordings.", counts.relocated_count, counts.missing_count
        )
    root_path = f"/token-{secrets.token_hex(_TOKEN_SIZE_BYTES)}"
    server = _create_server(service, root_path)
    stop_event = threading.Event()
    with _create_listener(port) as listener, threadpool_limits(1, "blas"):
        threads = [
            threading.Thread(target=server.run, args=[[listener]], daemon=True),
            threading.Thread(target=_export_periodically, args=[service, stop_event], daemon=True),
        ]
        for thread in threads:
            thread.start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}{root_path}/"
        finally:
            server.should_exit = True
            stop_event.set()
            for thread in threads:
                thread.join()
            _export_on_exit(service)


def _create_server(service: ReviewService, root_path: str) -> uvicorn.Server:
    config = uvicorn.Config(
        AccessControlMiddleware(create_app(service), root_path),
        interface="asgi3",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
    )
    return uvicorn.Server(config)


def _create_listener(port: int | None) -> socket.socket:
    """Listen on `port`. None selects the default port, or any free one if that is unavailable."""
    try:
        listener = socket.create_server((_HOST, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _create_listener(0)
        raise EarmarkError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            f"Choose another {format_option('port')}."
        ) from error
    # Nagle's algorithm would delay small responses by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _export_periodically(service: ReviewService, stop_event: threading.Event) -> None:
    """Rewrite a small run's stale tables. Large runs are exported on request and on exit."""
    while not stop_event.wait(_EXPORT_INTERVAL_S):
        with suppress(EarmarkError, OSError):  # `detect` holds the lock, or Excel has a table open
            if service.exports_stale and service.can_export_automatically():
                service.write_tables()


def _export_on_exit(service: ReviewService) -> None:
    try:
        if service.store_ranking():
            logger.info("The tables now have the search as ranked with your answers.")
    except (EarmarkError, OSError) as error:
        logger.warning("the answers are saved, but the tables keep the earlier ranking: %s", error)
    if not service.exports_stale:
        return
    logger.info("Writing the tables.")
    try:
        service.write_tables()
    except (EarmarkError, OSError) as error:
        logger.warning(
            "the answers are saved, but `earmark export` must write the tables: %s", error
        )
