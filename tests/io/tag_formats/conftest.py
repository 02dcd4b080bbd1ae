import pytest

from earmark.core.recording import Recording
from earmark.datasets.loading import load_weak_labels


@pytest.fixture
def read_tags(tmp_path):
    """A function from a table's text and the recordings' names to the tags of each recording."""

    def read_table(text, names=("a.wav", "b.wav", "c.wav"), root="audio", **options):
        (path := tmp_path / "tags.csv").write_text(text)
        recordings = [Recording(name, str(tmp_path / root / name)) for name in names]
        bags = load_weak_labels(recordings, path, **options)
        return {bag.recording.name: set(bag.tags) for bag in bags}

    return read_table
