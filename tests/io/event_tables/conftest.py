import pytest

from tests.io.event_tables.helpers import load_events


@pytest.fixture
def read_table(tmp_path):
    """A function from a table's text or bytes to the result of `load_events`."""

    def write_and_load(content, filename="a.txt", **options):
        (tmp_path / filename).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_events(tmp_path / filename, **options)

    return write_and_load
