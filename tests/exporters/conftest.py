import numpy as np
import pytest

import earmark
from tests.exporters.helpers import OPTIONAL_FORMATS
from tests.inference.scenes import make_sequence_scene


@pytest.fixture(scope="session")
def exported_directory(model, demo_directory, tmp_path_factory):
    """The results for the demo's test recordings, with frame scores and in all formats."""
    directory = tmp_path_factory.mktemp("exported")
    model.detect_all(demo_directory / "test", directory, scores=True, formats=OPTIONAL_FORMATS)
    return directory


@pytest.fixture(scope="session")
def expected_events(model, demo_directory):
    """The detections in the test recording 04.wav."""
    return model.detect(demo_directory / "test/04.wav").events


@pytest.fixture(scope="session")
def open_set_model(demo_directory):
    return earmark.load(demo_directory / "demo.model")


@pytest.fixture(scope="session")
def open_set_audio(tmp_path_factory):
    """Twelve recordings with a known bird and a bark; eight have a total of 12 novel calls."""
    directory, rng = tmp_path_factory.mktemp("open-set-audio"), np.random.default_rng(5)
    for index in range(12):
        known_bird = "chirp" if index % 2 else "trill"
        scene = make_sequence_scene(rng, known_bird, *["warble"] * (index % 3), "bark")
        scene.write_wav(directory / f"20240501_06{index:02}00.wav")
    return directory


@pytest.fixture(scope="session")
def open_set_results(open_set_model, open_set_audio, tmp_path_factory):
    directory = tmp_path_factory.mktemp("open-set-results")
    tally = open_set_model.detect_all(open_set_audio, directory, scores=True)
    assert (tally.unknown, tally.clusters) == (12, 1)
    return directory
