from datetime import UTC, datetime

import numpy as np
import pytest

from earmark import Event
from earmark.reporting.time_zones import parse_time_zones
from tests.review.helpers import SyntheticRecording, create_service, make_random_recording
from tests.search.conftest import archive as archive


@pytest.fixture
def random_recordings():
    rng = np.random.default_rng(0)
    return [make_random_recording(name, rng, 60) for name in ("A/1", "b/%")]


@pytest.fixture
def service(tmp_path, random_recordings):
    return create_service(tmp_path, random_recordings)


@pytest.fixture
def two_site_service(tmp_path):
    """In the report's zone, UTC+2, midnight falls in the middle of the recording `hill/a`."""
    start = datetime(2024, 5, 1, 21, 30, tzinfo=UTC)
    owls = [
        Event(onset_s, onset_s + 1, "owl", confidence)
        for onset_s, confidence in ((9, 0.7), (99, 0.9), (2000, 0.6), (2100, 0.3))
    ]
    recordings = [
        SyntheticRecording("hill/a", 3600, owls, start),
        SyntheticRecording("lake/a", 90, [Event(5, 6, "wren", 0.8)], start),
    ]
    return create_service(tmp_path, recordings, parse_time_zones("UTC+2", None))
