import pytest

from tests.io.event_tables.helpers import load_events


@pytest.mark.parametrize(
    "filename",
    [
        "a_raven.txt",
        "a.audacity.txt",
        "a.BirdNET.results.txt",
        "a.wav.selections.txt",
        "a.Table.12.selections.txt",
        "A - Labels.TXT",
    ],
)
def test_table_name_matches_recording(read_table, filename):
    assert read_table("1\t2\tdog\n", filename) == {"a.wav": [(1, 2, "dog")]}


def test_suffix_is_kept_if_it_belongs_to_the_recording(read_table):
    names = "a.wav", "a_raven.wav"
    events = read_table("1\t2\tcroak\n", "a_raven_labels.txt", names=names)
    assert events == {"a_raven.wav": [(1, 2, "croak")]}


def test_each_layout_is_reported_once(tmp_path, caplog):
    caplog.set_level("INFO", "earmark")
    (tmp_path / "a.txt").write_text("1\t2\tdog\n3\t4\tcat\n")
    (tmp_path / "b.txt").write_text("1\t2\tdog\n3\t4\tDog\n")
    (tmp_path / "c.csv").write_text("start,end,label,notes,present,ok\n1,2,dog,far,1,0\n")
    load_events(tmp_path, ignore_column="ok")
    assert caplog.messages == [
        "Read 2 tables such as a.txt as Audacity labels. Columns used: start, end, label. "
        "Ignored: none.",
        "Read c.csv as a table of events. Columns used: start, end, label, present. "
        "Ignored: notes, ok.",
        "Events per label: cat 1, dog 4",
    ]
