import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.people.identification import ScoredObservation, fuse_observations
from earmark.people.presence import TRANSITION_COST, _decode_presence, find_present_people
from tests.people.helpers import PEOPLE, make_group

# (nearest person's index, margin). Only the first four people have an enrolled face.
ANN, BO, FLO, STRANGER = (0, 2.0), (1, 2.0), (5, 2.0), (2, -3.0)


@pytest.fixture(scope="module")
def find_people():
    galleries = make_group(2)[0].galleries
    return lambda observations: find_present_people(observations, PEOPLE, galleries)


def make_speech(*matches):
    """Return one observation of 3 s for each of `matches`."""
    return [ScoredObservation(3 * i, 3 * i + 3, "voice", *match) for i, match in enumerate(matches)]


def make_faces(duration_s, *matches):
    """Return a video with all of `matches` in every frame."""
    return [ScoredObservation(t, t + 1, "face", *m) for t in range(duration_s) for m in matches]


def test_person_who_speaks_for_less_than_half_of_the_file_is_found(find_people):
    presence = find_people(make_speech(*[STRANGER] * 4, *[ANN] * 5, *[STRANGER] * 2))
    assert presence.verdict.person == "ann"
    assert presence.verdict.unknown_score == pytest.approx(1 / (1 + np.exp(2)))
    assert presence.seconds_by_person == {"ann": 15, "unknown": 18}


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        (make_speech(ANN, ANN, BO, BO, BO, ANN, BO), {"bo": 12, "ann": 9}),
        (make_speech(ANN, ANN, (0, -0.5), ANN), {"ann": 12}),
        (make_speech(*[STRANGER] * 40, ANN, *[STRANGER] * 40), {"unknown": 243}),
        (make_speech(*[STRANGER] * 40, *[ANN] * 3, *[STRANGER] * 40), {"ann": 9, "unknown": 240}),
        (make_speech((0, 0.1)), {"ann": 3}),
        (make_speech(ANN, ANN) + make_faces(6, BO), {"ann": 6, "bo": 6}),
        (make_speech(ANN, ANN) + make_faces(6, STRANGER), {"ann": 6, "unknown": 6}),
        (make_speech((0, 1), (0, 1)) + make_faces(6, STRANGER), {"unknown": 6}),
        (make_speech(FLO, FLO) + make_faces(6, STRANGER), {"flo": 6}),
        (make_faces(1, STRANGER, (1, 3.0), ANN), {"bo": 1, "ann": 1, "unknown": 1}),
        (make_faces(1, (0, 0.5), *[STRANGER] * 9), {"unknown": 1}),
        ([], {}),
    ],
)
def test_every_person_is_listed_with_their_seconds(find_people, observations, expected):
    presence = find_people(observations)
    assert list(presence.seconds_by_person.items()) == list(expected.items())
    assert presence.verdict.person == next(iter(expected), "nobody")
    assert (presence.verdict.unknown_score > 0.5) == (presence.verdict.person == "unknown")


@pytest.mark.parametrize("sign", [1, -1])
def test_verdict_for_one_person_fuses_all_observations(find_people, sign):
    observations = make_speech((0, sign), (0, 2 * sign)) + make_faces(6, (0, sign / 2))
    expected = fuse_observations(observations, PEOPLE, make_group(2)[0].galleries)
    assert find_people(observations).verdict == expected


def test_timeline_merges_adjacent_windows_and_keeps_gaps(find_people):
    turns = [(0, 1, 2), (3, 1, 1), (6, 1, -2), (9, 2, 2), (15, 2, 2)]
    observations = [
        ScoredObservation(onset_s, onset_s + 3, "voice", person_index, margin)
        for onset_s, person_index, margin in turns
    ]
    timeline = find_people(observations).timeline
    assert [(entry.onset_s, entry.offset_s, entry.verdict.person) for entry in timeline] == (
        [(0, 6, "bo"), (6, 9, "unknown"), (9, 12, "cy"), (15, 18, "cy")]
    )


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=7))
def test_decoding_matches_exhaustive_search(values):
    evidence = np.array(values)

    def score_path(mask):
        return evidence[mask].sum() - TRANSITION_COST * np.diff(mask).sum()

    paths = map(np.array, itertools.product([False, True], repeat=len(evidence)))
    best_score = max(map(score_path, paths))
    assert score_path(_decode_presence(evidence[:, None])[:, 0]) == pytest.approx(best_score)
