from pathlib import Path
from typing import NamedTuple

import pytest

import earmark
from tests.search.helpers import LABELS, synthesize_recording, write_archive, write_audio


class Archive(NamedTuple):
    audio_directory: Path
    index_directory: Path
    example_directory: Path  # has a subdirectory for each label
    events_by_name: dict


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """Indexed recordings with planted calls, and an example of each call. Tests only read them."""
    directory = tmp_path_factory.mktemp("search")
    events_by_name = write_archive(directory / "audio")
    earmark.build_index(directory / "audio", directory / "index", jobs=1)
    for label in LABELS:
        samples, _ = synthesize_recording(100, {label: [1]}, duration_s=3)
        write_audio(directory / "examples" / label / "clip.wav", samples)
    return Archive(directory / "audio", directory / "index", directory / "examples", events_by_name)
