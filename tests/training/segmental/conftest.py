import pytest

from tests.training.segmental.helpers import make_scenes


@pytest.fixture(scope="session")
def unseen_scenes():
    return make_scenes(45, seed=5)
