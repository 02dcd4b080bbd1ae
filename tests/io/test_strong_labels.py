import crowsetta
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earmark import EarmarkError
from earmark.datasets.loading import load_bags
from earmark.io.event_tables.base import ReadOptions
from earmark.io.strong_labels import read_strong_labels
from tests.io.event_tables.helpers import RAVEN_HEADER

EXPECTED_EVENTS = [("a", 1.5, 2.0, "dog"), ("a", 3.0, 4.25, "Chewing, mastication")]


def read_events(path, **options):
    """Return (filename, onset_s, offset_s, label) for each event."""
    return [
        (record.filename, record.event.onset_s, record.event.offset_s, record.event.label)
        for record in read_strong_labels(path, ReadOptions(**options))
        if record.event
    ]


@pytest.mark.parametrize(
    ("filename", "text"),
    [
        (
            "a.Table.1.selections.txt",
            f"{RAVEN_HEADER}\tDelta Time (s)\tMy call\n"
            "1\tWaveform 1\t1\t1.5\t2\t0\t99\t0.5\tdog\n"
            "1\tSpectrogram 1\t1\t1.5\t2\t0\t99\t0.5\tdog\n"
            "2\tSpectrogram 1\t1\t3\t4.25\t0\t99\t1.25\tChewing, mastication\n",
        ),
        (
            "all.txt",
            f"{RAVEN_HEADER}\tBegin Path\tFile Offset (s)\tSpecies\tNotes\n"
            '1\tSpectrogram 1\t1\t61,5\t62\t0\t99\ta\t1,5\tdog\t"\n'
            "2\tSpectrogram 1\t1\t63\t64,25\t0\t99\ta\t3\tChewing, mastication\n",
        ),
        ("a.txt", "1.5\t2\tdog\r\n\\\t100.0\t900.0\r\n3\t4.25\tChewing, mastication\r\n"),
        (
            "strong.tsv",
            "filename\tonset\toffset\tevent_label\n"
            "a\t1.5\t2\tdog\nb\t\t\t\na\t3\t4.25\tChewing, mastication\n",
        ),
        ("r.csv", 'file,start,end,tag\nb,NA,NA,NA\na,1.5,2,dog\na,3,4.25,"Chewing, mastication"\n'),
        ("strong.csv", "b\na\t1.5\t2\tdog\na\t3\t4.25\tChewing, mastication\n"),
    ],
)
def test_all_formats_give_same_events(tmp_path, filename, text):
    (tmp_path / filename).write_text(text)
    assert read_events(tmp_path / filename) == EXPECTED_EVENTS


def test_raven_table_is_recognized_by_header_as_source_of_tags(tmp_path):
    (tmp_path / "a.wav").touch()
    (tmp_path / "a.txt").write_text(f"{RAVEN_HEADER}\tSpecies\n1\tS\t1\t1\t2\t0\t9\tdog\n")
    assert load_bags(tmp_path, tmp_path / "a.txt")[0].tags == {"dog"}


def test_empty_table_marks_recording_as_having_no_events(tmp_path, caplog):
    for filename in "a.wav", "b.wav", "c.wav", "d.wav", "b.txt":
        (tmp_path / filename).touch()
    (tmp_path / "a.Table.1.selections.txt").write_text(RAVEN_HEADER + "\tSpecies\t\n")
    (tmp_path / "c.txt").write_text("1\t2\tdog\n3\t4\t\n")
    (tmp_path / "d.txt").write_text("3\t4\t\n")
    (tmp_path / "README.txt").write_text("Checked in May, by ear.\n")
    tags = {bag.recording.name: bag.tags for bag in load_bags(tmp_path, tmp_path)}
    assert tags == {"a.wav": set(), "b.wav": set(), "c.wav": {"dog"}}
    assert all(text in caplog.text for text in ("README.txt", "no label", "d.wav"))


def test_nested_results_directory_is_not_read(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/results.sqlite").touch()
    (tmp_path / "results/b.txt").write_text("3\t4\tcat\n")
    (tmp_path / "a.txt").write_text("1\t2\tdog\n")
    assert read_events(tmp_path) == [("a", 1, 2, "dog")]
    assert read_events(tmp_path / "results") == [("b", 3, 4, "cat")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onset\toffset\tlabel\n2\t1\tdog\n", "row 2: the offset 1 s"),
        ("onset\toffset\tlabel\n0:5\t0:75\tdog\n", 'row 2: "0:5" is not a time'),
        ("onset\toffset\tlabel\n999.5\t1,000\tdog\n", '"1,000" is not a time'),
        (f"{RAVEN_HEADER}\tA\tB\n1\tS\t1\t1\t2\t0\t9\tdog\tloud\n", "Specify .*label[_-]column"),
        (
            f"{RAVEN_HEADER}\tBegin File\tA\n"
            "1\tS\t1\t1\t2\t0\t9\ta\tx\n2\tS\t1\t8\t9\t0\t9\tb\tx\n",
            "Offset",
        ),
        ("1\t2\tdog\n3\tn/a\tcat\n", 'row 2: "n/a" is not a time'),
        ("filename,tags\na.wav,dog\n", "no times"),
    ],
)
def test_invalid_table_raises_error_with_cause(tmp_path, text, message):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(EarmarkError, match=message):
        read_events(path)


def test_option_selects_label_column(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(f"{RAVEN_HEADER}\tSpecies\tCall\n1\tS\t1\t1\t2\t0\t9\tdog\tbark\n")
    assert read_events(path, label_column="call") == [("a", 1, 2, "bark")]


VALID_TOKENS = ["1", "\t", "2.5", "\t", "x"]


@given(st.lists(st.sampled_from([*"\t\t\n\\,-", "1", "2.5", "onset", "offset", "x"]), max_size=25))
@example(VALID_TOKENS)
def test_arbitrary_text_gives_valid_events_or_earmark_error(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "arbitrary.txt"
    path.write_text("".join(tokens))
    try:
        events = read_events(path)
    except EarmarkError:
        assert tokens != VALID_TOKENS
    else:
        assert events or tokens != VALID_TOKENS
        assert all(0 <= onset_s <= offset_s and label for _, onset_s, offset_s, label in events)


def test_audacity_labels_match_crowsetta(shared_data):
    path = shared_data / "labels/audacity-with-frequencies.txt"
    boxes = crowsetta.formats.bbox.AudBBox.from_file(path).to_bbox()
    assert read_events(path) == [(path.stem, box.onset, box.offset, box.label) for box in boxes]


def test_published_tables_need_no_options(shared_data):
    directory, stem = shared_data / "labels", "MSD-0003_20180427_2minstart00"
    raven_events = read_events(directory / f"{stem}.Table.1.selections.txt")
    assert len(raven_events) == 9
    assert raven_events[0] == (stem, 1.897648165999982, 4.110570810999974, "WOTH")
    assert read_events(directory / "EmptyExample.Table.1.selections.txt") == []
    audacity_events = read_events(directory / "audacity-canary.txt")
    assert audacity_events[1] == ("audacity-canary", 0.35, 0.664, "call")
    assert read_events(directory / "desed-strong.tsv")[4][1:] == (1.71, 6.005, "Cat")
