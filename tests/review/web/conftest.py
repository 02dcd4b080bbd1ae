import pytest

import earmark
from tests.storage.helpers import copy_test_recordings


@pytest.fixture
def results_directory(model, demo_directory, tmp_path):
    """A run over the recordings in `tmp_path / "in"`."""
    copy_test_recordings(demo_directory, tmp_path / "in", recording_count=3)
    model.detect_all(tmp_path / "in", tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def base_url(results_directory):
    with earmark.reviewing(results_directory, port=0) as url:
        yield url
