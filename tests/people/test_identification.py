import numpy as np
import pytest

from earmark.people.identification import ScoredObservation, fuse_observations
from tests.people.helpers import PEOPLE, make_group


@pytest.fixture(scope="module")
def galleries():
    group, _ = make_group(2)
    return group.galleries


def test_fusion_averages_margins_of_enrolled_modalities(galleries):
    def fuse_modalities(voice, face):
        """Each argument is (person index, margin)."""
        voices = [ScoredObservation(0, 3, "voice", *voice)]
        faces = [ScoredObservation(0, 1, "face", *face)] * 3
        return fuse_observations(voices + faces, PEOPLE, galleries)

    assert fuse_modalities((0, 3), (0, -1)).unknown_score == pytest.approx(1 / (1 + np.e))
    assert fuse_modalities((0, 1), (1, -3)).person == "unknown"
    assert fuse_modalities((5, 1), (1, -3)).person == "flo"  # flo has no enrolled face
    assert fuse_observations([], PEOPLE, galleries).person == "nobody"
