"""End-to-end open-set detection with the stored model of `tests/data/train_composite_model.py`."""

import numpy as np
import pytest

import earmark
from earmark import Event
from earmark.datasets.synthetic import RATE_HZ
from tests.helpers import DATA_DIRECTORY, assert_same_events
from tests.inference.scenes import SONG, has_time_overlap, make_phrase_scene, make_sequence_scene


@pytest.fixture(scope="module")
def hierarchy_model():
    return earmark.load(DATA_DIRECTORY / "composite.model")


def detect_songs(model, scene):
    events = model.detect(scene.samples, RATE_HZ).events
    assert set(scene.tags) <= {event.label for event in events}
    return [event for event in events if "song" in event.label]


def test_sound_tagged_only_with_superclass_is_unknown(hierarchy_model):
    assert hierarchy_model.labels == (*sorted(SONG), "song", "unknown bird", "unknown song")
    rng, unknown_count = np.random.default_rng(9), 0
    for _ in range(6):
        scene = make_sequence_scene(rng, "chirp", "thud", "whistle")
        events = hierarchy_model.detect(scene.samples, RATE_HZ).events
        chirp_labels, thud_labels, whistle_labels = (
            {event.label for event in events if has_time_overlap(event, expected)}
            for expected in scene.events
        )
        assert chirp_labels == {"chirp"}
        assert thud_labels.isdisjoint({"chirp", "unknown bird"})
        # The whistle may also be labelled "chirp", for which no tag makes it a negative.
        unknown_count += "unknown bird" in whistle_labels
    assert unknown_count >= 4


def test_parts_in_usual_order_are_composite_label(hierarchy_model):
    rng = np.random.default_rng(9)
    scenes = [make_phrase_scene(rng, *SONG) for _ in range(3)]
    for scene in (*scenes, make_phrase_scene(rng, *SONG, *SONG, duration_s=8)):
        assert {event.label for event in detect_songs(hierarchy_model, scene)} == {"song"}


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 0, 2), (0, 2, 1), (2, 0, 1), (1, 2, 0)])
def test_parts_in_other_order_are_unknown(hierarchy_model, order):
    scene = make_phrase_scene(np.random.default_rng(9), *(SONG[index] for index in order))
    (event,) = detect_songs(hierarchy_model, scene)
    expected = Event(scene.events[0].onset_s, scene.events[-1].offset_s, "unknown song", 1)
    assert_same_events([event], [expected], tolerance_s=0.1)
    assert event.general > 0.8
    assert event.specific < 0.3
    assert event.nearest == "song"


def test_missing_or_distant_parts_are_not_unknown(hierarchy_model):
    rng = np.random.default_rng(9)
    distant = make_phrase_scene(rng, *reversed(SONG), duration_s=12, pause_s=(3, 3.1))
    for scene in make_phrase_scene(rng, "hiss", "chirp"), distant:
        assert "unknown song" not in {event.label for event in detect_songs(hierarchy_model, scene)}


@pytest.mark.parametrize("sound_names", [SONG, SONG[::-1]])
def test_listen_matches_detect(hierarchy_model, sound_names, tmp_path):
    make_phrase_scene(np.random.default_rng(9), *sound_names).write_wav(tmp_path / "phrase.wav")
    events = hierarchy_model.detect(tmp_path / "phrase.wav").events
    assert_same_events(hierarchy_model.listen(tmp_path / "phrase.wav"), events)
