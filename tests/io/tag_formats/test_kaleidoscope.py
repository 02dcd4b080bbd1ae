from types import SimpleNamespace

import pytest

from earmark import EarmarkError
from earmark.datasets.splits import assign_groups

HEADER = "INDIR,FOLDER,IN FILE,OFFSET,OUT FILE FS,AUTO ID*,MANUAL ID\n"
TWO_SITES = HEADER + (
    "D:\\in,north,a.wav,0,a_000.wav,PIPPIP,PIPPIP\nD:\\in,south,a.wav,0,a_000.wav,NoID,NYCNOC\n"
)
PLACEHOLDERS = HEADER + (
    'D:\\in,,a.wav,0,,PIPPIP,"PIPPIP,MYODAU"\nD:\\in,,b.wav,0,,PIPPIP,Noise\n'
    "D:\\in,,c.wav,0,,PIPPIP,\nD:\\in,,d.wav,0,,Noise,NoID\n"
    "D:\\in,,e.wav,0,,NoID,NYCNOC\nD:\\in,,e.wav,5,,PIPPIP,\n"
)
NAMES = ["a.wav", "b.wav", "c.wav", "d.wav", "e.wav"]


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        ("audio", {"north/a.wav": {"PIPPIP"}, "south/a.wav": {"NYCNOC"}}),
        ("audio", {"north/a.wav": {"PIPPIP"}}),
        ("audio", {"south/a_000.wav": {"NYCNOC"}}),
        ("audio/south", {"a.wav": {"NYCNOC"}}),
    ],
)
def test_each_folder_has_its_own_tags(read_tags, root, expected):
    assert read_tags(TWO_SITES, expected, root) == expected


def test_unreviewed_rows_are_no_negatives_and_placeholders_no_classes(read_tags, caplog):
    assert read_tags(PLACEHOLDERS, NAMES) == {"a.wav": {"PIPPIP", "MYODAU"}, "b.wav": set()}
    assert "unidentified sound (3), such as tags.csv, row 4" in caplog.text


def test_incomplete_keeps_partly_reviewed_recording(read_tags):
    tags = read_tags(PLACEHOLDERS, NAMES, incomplete=True)
    assert tags == {"a.wav": {"PIPPIP", "MYODAU"}, "b.wav": set(), "e.wav": {"NYCNOC"}}


def test_automatic_ids_are_used_only_if_selected(read_tags):
    text = "IN FILE,AUTO ID*,MANUAL ID\na.wav,PIPPIP,\nb.wav,Noise,\nc.wav,NoID,\n"
    with pytest.raises(EarmarkError, match=r"no reviewed row.*tag_column"):
        read_tags(text)
    assert read_tags(text, tag_column="auto id") == {"a.wav": {"PIPPIP"}, "b.wav": set()}


def test_same_path_below_two_input_directories_is_rejected(read_tags):
    with pytest.raises(EarmarkError, match='"INDIR" differs'):
        read_tags(HEADER + "D:\\north,,a.wav,0,,,PIPPIP\nD:\\south,,a.wav,0,,,NYCNOC\n")


def test_group_column_is_matched_by_folder_and_file(tmp_path):
    (path := tmp_path / "id.csv").write_text(TWO_SITES + "D:\\in,north,b.wav,0,,NoID,Noise\n")
    names = "north/a.wav", "south/a.wav", "north/b.wav"
    results = [SimpleNamespace(name=name, path=str(tmp_path / name)) for name in names]
    assert list(assign_groups(results, "FOLDER", path, None)) == [0, 1, 0]
