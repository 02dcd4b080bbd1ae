"""Opens the review page in the user's browser."""

import html
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_SNAP_BROWSER_PATHS = Path("/snap/bin/firefox"), Path("/snap/bin/chromium")


@contextmanager
def open_in_browser(url: str) -> Iterator[None]:
    """Open `url` through a private file that redirects to it, and delete that file on exit.

    Other users can read the browser's command line, so it must not contain the token in `url`.
    """
    # A snap has its own /tmp, and cannot read hidden directories in the home directory.
    parent_directory = Path.home() if any(map(Path.exists, _SNAP_BROWSER_PATHS)) else None
    with TemporaryDirectory(prefix="earmark-review-", dir=parent_directory) as directory:
        path = Path(directory, "open.html")
        path.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">',
            encoding="utf-8",
        )
        # With some browsers, the call blocks until they are closed.
        threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
        yield
