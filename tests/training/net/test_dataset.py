import numpy as np
import pytest

from earmark import Event
from earmark.training.net.dataset import CONFIRMED, REJECTED, build_supervision
from tests.training.net.helpers import make_bag, make_curve, make_dataset, write_features


@pytest.fixture
def features(tmp_path):
    return write_features(tmp_path / "f", 100)


@pytest.mark.parametrize("incomplete", [False, True])
def test_strong_labels_are_indexed_by_tag(features, incomplete):
    bag = make_bag("dog", "owl", events=(Event(1, 1.5, "owl", 1),))
    dataset = make_dataset(make_bag("cat"), bag, incomplete=incomplete)
    supervision = build_supervision(dataset, bag, features)
    assert supervision.tags.tolist() == [1, 2]
    assert supervision.is_complete is not incomplete
    assert list(supervision.strong_label_masks) == [1]
    assert np.flatnonzero(supervision.strong_label_masks[1]).tolist() == list(range(50, 75))


def test_confirmation_overrides_rejection_in_untagged_recording(features):
    bag = make_bag(
        "owl",
        negative_events=(Event(0, 1, "owl", 1), Event(1, 2, "cat", 1), Event(0, 2, "other", 1)),
        confirmed_events=(Event(0.2, 0.4, "owl", 1),),
        is_untagged=True,
    )
    supervision = build_supervision(make_dataset(make_bag("cat", "dog"), bag), bag, features)
    assert (supervision.is_complete, supervision.is_untagged) == (False, True)
    assert supervision.uncertain_labels.tolist() == [0, 1]
    assert sorted(supervision.answers) == [0, 2]
    assert list(supervision.answers_by_tag_index) == [0]
    expected = make_curve(100, (0, 50, REJECTED), (10, 20, CONFIRMED))
    np.testing.assert_array_equal(supervision.answers[2], expected)


def test_composite_label_is_represented_by_its_parts(features):
    bag = make_bag("dog", "intro", "outro", "song", events=(Event(0, 1, "song", 1),))
    links = [("intro", "song", "part"), ("outro", "song", "part")]
    supervision = build_supervision(make_dataset(bag, make_bag(), links=links), bag, features)
    assert supervision.tags.tolist() == [0, 1, 2]
    assert supervision.uncertain_labels.tolist() == [3]
    assert supervision.part_masks[3].tolist() == [False, True, True]
    assert not supervision.strong_label_masks


def test_superclass_tag_makes_only_its_subclasses_uncertain(features):
    bag = make_bag(non_target_tags=frozenset({"bird"}))
    links = [("dog", "animal"), ("owl", "bird")]
    dataset = make_dataset(make_bag("dog"), make_bag("owl"), bag, links=links)
    supervision = build_supervision(dataset, bag, features)
    assert supervision.ignored_labels.tolist() == [1]
    assert supervision.unlabelled_superclasses.tolist() == [1]
