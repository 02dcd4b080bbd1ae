import pytest

from earmark import EarmarkError
from earmark.datasets.loading import load_bags
from tests.datasets.helpers import create_empty_files


def load_table_rows(directory, rows):
    """Return the tags that the CSV text `rows` gives to a.wav, b.wav and site/c.wav."""
    create_empty_files(directory, "a.wav", "b.wav", "site/c.wav")
    (path := directory / "tags.csv").write_text("filename,tags\n" + rows)
    return {bag.recording.name: bag.tags for bag in load_bags(directory, path)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no rows"),
        ("x.wav,dog\n", 'match no file: tags.csv, row 2 names "x.wav"'),
        ("x/a.wav,cat\ny/a.wav,dog\n", "both match"),
    ],
)
def test_unusable_filenames_raise_error_with_cause(tmp_path, rows, message):
    with pytest.raises(EarmarkError, match=message):
        load_table_rows(tmp_path, rows)


def test_unmatched_rows_and_unlisted_recordings_are_reported_and_skipped(tmp_path, caplog):
    assert load_table_rows(tmp_path, "a.wav,dog\nb.flac,dog\n") == {"a.wav": {"dog"}}
    assert 'row 3: no file "b.flac". Did you mean "b.wav"?' in caplog.text
    assert "(2): b.wav, site/c.wav" in caplog.text


def test_suggestions_exclude_recordings_that_have_a_row(tmp_path, caplog):
    load_table_rows(tmp_path, "site/c.wav,dog\nsite/cc.wav,dog\n")
    assert "Did you mean" not in caplog.text
    load_table_rows(tmp_path, "a.wav,dog\nsite/cc.wav,dog\n")
    assert 'Did you mean "site/c.wav"?' in caplog.text


def test_filename_in_two_directories_is_ambiguous(tmp_path):
    create_empty_files(tmp_path, "dog/1.wav", "cat/1.wav")
    with pytest.raises(EarmarkError, match="could be"):
        load_bags(tmp_path, {"1.wav": ["dog"]})


def test_row_for_same_filename_in_sibling_directory_does_not_match(tmp_path):
    create_empty_files(tmp_path, "north/1.wav", "south/1.wav")
    (bag,) = load_bags(tmp_path / "south", {"north/1.wav": ["owl"], "south/1.wav": ["wren"]})
    assert bag.tags == {"wren"}
