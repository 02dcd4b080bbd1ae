import pytest

import earmark
from earmark import EarmarkError
from earmark.datasets.loading import load_bags
from tests.datasets.helpers import create_empty_files


@pytest.mark.parametrize("tags", [None, [None], [0, 1], {"dog": 0}])
def test_tags_that_are_not_strings_are_rejected(tmp_path, tags):
    create_empty_files(tmp_path, "a.wav")
    with pytest.raises(EarmarkError, match="list of strings"):
        load_bags([tmp_path / "a.wav"], [tags])


def test_directories_are_classes_without_tags(tmp_path):
    create_empty_files(tmp_path, "dog/1.wav", "cat/1.wav")
    assert [bag.tags for bag in load_bags(tmp_path, None)] == [{"cat"}, {"dog"}]


def test_directories_are_classes_only_if_times_agree(tmp_path):
    create_empty_files(tmp_path, "train/1.wav", "train/2.wav", "test/3.wav", "test/4.wav")
    times = {"1.wav": [(0, 1, "train")]}
    bags = load_bags(tmp_path, None, times=times)
    assert [bag.tags for bag in bags] == [{"test"}, {"test"}, {"train"}, {"train"}]
    times["3.wav"] = [(0, 1, "train")]
    assert [bag.tags for bag in load_bags(tmp_path, None, times=times)] == [{"train"}, {"train"}]


def test_train_rejects_tag_count_over_limit(tmp_path):
    create_empty_files(tmp_path, "a.wav")
    with pytest.raises(EarmarkError, match=r"limit.* 10,000"):
        earmark.train(tmp_path, {"a.wav": [str(index) for index in range(10_001)]})


def test_directories_follow_birdnet_conventions(tmp_path):
    expected = {
        "robin/a.wav": {"robin"},
        "robin,wren/b.wav": {"robin", "wren"},
        "-robin/c.wav": set(),
        "wren,-robin/d.wav": {"wren"},
        "Noise/e.wav": set(),
        "Chewing, mastication/f.wav": {"Chewing, mastication"},
    }
    create_empty_files(tmp_path, *expected)
    assert {bag.recording.name: bag.tags for bag in load_bags(tmp_path, None)} == expected


def test_directory_with_ambiguous_comma_needs_separator(tmp_path):
    create_empty_files(tmp_path, "robin/a.wav", "robin, wren/b.wav")
    with pytest.raises(EarmarkError, match=r'"robin, wren" .*tag_separator'):
        load_bags(tmp_path, None)
    tag_sets = {bag.tags for bag in load_bags(tmp_path, None, tag_separator=",")}
    assert tag_sets == {frozenset({"robin"}), frozenset({"robin", "wren"})}


def test_options_match_labels_that_differ_invisibly(tmp_path):
    create_empty_files(tmp_path, "a.wav", "b.wav", "c.wav")
    tags = {"a.wav": ["m\xe9sange"], "b.wav": ["wren"], "c.wav": ["b\xeate"]}
    expected = {"a.wav": ["m\xe9sange"], "b.wav": [], "c.wav": []}
    assert earmark.read_tags(tmp_path, tags, labels="Me\u0301sange\u200b") == expected
    expected["b.wav"] = ["wren"]
    assert earmark.read_tags(tmp_path, tags, parent="be\u0302te\u200e") == expected
    links = [("me\u0301\xadsange", "be\u0302te"), ("wren\ufeff", "b\xeate")]
    assert earmark.read_tags(tmp_path, tags, hierarchy=links) == expected


def test_time_expansion_applies_to_training_recordings(tmp_path):
    create_empty_files(tmp_path, "bat/a.wav")
    (bag,) = load_bags(tmp_path, None, time_expansion=10)
    assert bag.recording.time_expansion == 10
