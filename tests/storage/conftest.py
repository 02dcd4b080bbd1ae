import pytest

from tests.storage.helpers import create_reviewed_run


@pytest.fixture
def reviewed_run(model, demo_directory, tmp_path):
    return create_reviewed_run(model, demo_directory, tmp_path)
