import pytest

from tests.features.helpers import save_tone_classifier


@pytest.fixture(scope="session")
def teacher_path(tmp_path_factory):
    return save_tone_classifier(tmp_path_factory.mktemp("teacher"))
