import numpy as np
import pytest
import soundfile

import earmark
from tests.helpers import add_guano_metadata

NAMES = ["my dog.wav", "a cat.wav", "audiobook.wav"]


@pytest.fixture
def library(tmp_path):
    (tmp_path / "in").mkdir()
    for name in NAMES:
        soundfile.write(tmp_path / "in" / name, np.zeros(800), 8000)
    return tmp_path / "in"


@pytest.mark.parametrize("labels", [["dog"], ["dog", "cat"]])
def test_files_that_match_no_label_are_negatives(library, tmp_path, labels):
    mapping = earmark.find_tags(library, labels, tmp_path / "tags.csv", file_names=True)
    expected = {name: [label for label in labels if label in name] for name in NAMES}
    for tags in mapping, tmp_path / "tags.csv":
        assert earmark.read_tags(library, tags, incomplete=True) == expected
        assert "audiobook.wav" not in earmark.read_tags(library, tags)


def test_other_tables_omit_files_unless_they_have_no_negative(library):
    tags = {"my dog.wav": ["dog"], "a cat.wav": ["cat"]}
    assert earmark.read_tags(library, tags, incomplete=True) == tags
    tags["a cat.wav"] = ["dog"]
    assert earmark.read_tags(library, tags, incomplete=True) == tags | {"audiobook.wav": []}


def test_files_without_a_guano_species_are_no_negatives(library, tmp_path):
    for name, species in ("my dog.wav", "PIPPIP"), ("a cat.wav", "NYCNOC"):
        add_guano_metadata(library / name, **{"Species Manual ID": species})
    mapping = earmark.find_tags(library, table=tmp_path / "tags.csv")
    for tags in mapping, tmp_path / "tags.csv":
        assert earmark.read_tags(library, tags, incomplete=True).keys() == set(NAMES[:2])
