"""Matplotlib settings that all figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib


@contextmanager
def use_plain_text() -> Iterator[None]:
    """Render labels such as "$5 to $9" without mathtext, and ignore missing-glyph warnings."""
    with (
        matplotlib.rc_context({"text.parse_math": False, "font.size": 9}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
