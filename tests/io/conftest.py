import pytest

from earmark.datasets.loading import load_bags


@pytest.fixture(scope="session")
def audio_directory(tmp_path_factory):
    """Three empty recordings, a.wav, b.wav and site/c.wav, and two files that are not audio."""
    directory = tmp_path_factory.mktemp("tables") / "audio"
    (directory / "site").mkdir(parents=True)
    for name in "a.wav", "b.wav", "site/c.wav", "._a.wav", "notes.txt":
        (directory / name).touch()
    return directory


@pytest.fixture(scope="session")
def load_tags(audio_directory):
    """A function from a table's path, text or bytes to the tags of each recording."""

    def load_table(table, **options):
        if isinstance(table, str | bytes):
            content = table.encode() if isinstance(table, str) else table
            table = audio_directory.parent / "tags.csv"
            table.write_bytes(content)
        bags = load_bags(audio_directory, table, **options)
        return {bag.recording.name: set(bag.tags) for bag in bags}

    return load_table
