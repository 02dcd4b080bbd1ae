import pytest

from earmark import EarmarkError
from earmark.io.label_lists import read_label_list

EXPECTED_SYNONYMS = {"dog": ["puppy", "hound"], "cat": []}


@pytest.mark.parametrize(
    "text",
    [
        "dog=puppy|hound\ncat\n",
        "dog: puppy, hound\ncat\n",
        "dog,puppy,hound\ncat\n",
        "sep=,\n# Exported in May\ndog,puppy,hound\ncat\n",
        "```csv\nlabel,synonyms\ndog,puppy;hound\ncat\n```\n",
        "Pets\n\nlabel\ndog=puppy|hound\ncat\n",
        "dog=puppy\nDog\u200b=hound\ncat\n",
        "name,synonym 1,synonym 2\ndog,puppy,hound\ncat\n",
        "label;synonyms;notes\ndog;puppy, hound;big\ncat;;\n",
        "label\tsynonyms\ndog\tpuppy\ndog\thound\ncat\n",
    ],
)
def test_all_file_layouts_give_same_synonyms(tmp_path, text):
    (path := tmp_path / "labels.txt").write_text(text)
    assert read_label_list(path) == EXPECTED_SYNONYMS


@pytest.mark.parametrize("text", ["id,species\n1,dog\n2,cat\n", "Pets\nlabel,legs\ndog,4\ncat,4\n"])
def test_label_column_is_found_by_name_without_synonym_column(tmp_path, text):
    (path := tmp_path / "labels.csv").write_text(text)
    assert read_label_list(path) == {"dog": [], "cat": []}


def test_synonym_that_is_also_column_name_is_not_header(tmp_path):
    (path := tmp_path / "labels.csv").write_text("noise,sound\ndog,puppy\n")
    assert read_label_list(path) == {"noise": ["sound"], "dog": ["puppy"]}


def test_possible_title_without_header_is_rejected(tmp_path):
    (path := tmp_path / "labels.csv").write_text("Pets\n\ndog\ncat\n")
    with pytest.raises(EarmarkError, match='row 1: "Pets" could be a title'):
        read_label_list(path)


def test_synonym_without_label_is_rejected(tmp_path):
    (path := tmp_path / "labels.csv").write_text("label,synonym\ndog,puppy\n,hound\n")
    with pytest.raises(EarmarkError, match='row 3: synonym "hound" has no label'):
        read_label_list(path)


def test_inline_text_and_mapping_give_same_synonyms():
    assert read_label_list("dog=puppy|hound, cat") == EXPECTED_SYNONYMS
    assert read_label_list(EXPECTED_SYNONYMS) == EXPECTED_SYNONYMS
