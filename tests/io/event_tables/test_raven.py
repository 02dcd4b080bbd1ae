import pytest

from earmark import EarmarkError
from earmark.core.recording import Recording
from earmark.datasets.strong_labels import load_strong_labels
from tests.io.event_tables.helpers import format_raven_table, load_events

SEQUENCE_COLUMNS = ["Begin File", "File Offset (s)", "Annotation"]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("Avg Entropy (bits)", 3.214),
        ("Peak Freq Contour (Hz)", "1.5;2.5"),
        ("Center Time Rel.", 0.5),
        ("Begin Date", "2024/5/1"),
        ("Notes", "faint"),
        ("Sharpness", 3.214),
        ("Good", "y"),
    ],
)
def test_table_without_label_column_is_rejected(read_table, column, value):
    with pytest.raises(EarmarkError, match=r"no label column.*label_column"):
        read_table(format_raven_table(["Delta Time (s)", column], (1, 2, 1, value)))


def test_only_annotation_column_has_labels_under_any_name(read_table):
    table = format_raven_table(["Energy", "Art (Code)", "Notes"], (1, 2, 80, "robin", "faint"))
    assert read_table(table) == {"a.wav": [(1, 2, "robin")]}


@pytest.mark.parametrize(("column", "value"), [("Annotation", ""), ("ID", "wren")])
def test_two_annotation_columns_are_rejected(read_table, column, value):
    with pytest.raises(EarmarkError, match=f'"{column}", "Call"'):
        read_table(format_raven_table([column, "Call"], (1, 2, value, "song")))


@pytest.mark.parametrize("has_end_file", [True, False])
def test_selection_continues_in_next_file(read_table, has_end_file):
    column_count = 3 + has_end_file
    table = format_raven_table(
        [*SEQUENCE_COLUMNS, "End File"][:column_count],
        (4, 7, "a.wav", 4, "robin", "b.wav")[: 2 + column_count],
        (8, 9, "b.wav", 3, "wren", "b.wav")[: 2 + column_count],
    )
    expected = {"a.wav": [(4, 5, "robin")], "b.wav": [(0, 2, "robin"), (3, 4, "wren")]}
    assert read_table(table, "all.txt") == expected
    if has_end_file:
        assert read_table(table, "all.txt", names=["b.wav"]) == {"b.wav": expected["b.wav"]}


def test_selection_continues_in_end_file_without_other_rows(read_table):
    columns = ["Begin Path", "File Offset (s)", "Annotation", "End File"]
    table = format_raven_table(columns, (9, 11.5, "D:\\x\\b.wav", 4, "robin", "c.wav"))
    assert read_table(table) == {"b.wav": [(4, 5, "robin")], "c.wav": [(0, 1.5, "robin")]}


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        (SEQUENCE_COLUMNS, (4, 7, "a.wav", 4, "robin"), 'row 2: .*"End File"'),
        ([*SEQUENCE_COLUMNS, "End File"], (4, 12, "a.wav", 4, "robin", "c.wav"), "row 2: .*Split"),
        (["Begin File", "End File", "Annotation"], (4, 7, "a.wav", "b.wav", "x1"), "File Offset"),
        (["File Offset (s)", "Annotation"], (6, 7, 1, "robin"), "Begin Path"),
    ],
)
def test_selection_at_unknown_position_is_rejected(read_table, columns, row, message):
    with pytest.raises(EarmarkError, match=message):
        read_table(format_raven_table(columns, row))


def test_empty_table_with_file_column_marks_its_recording(tmp_path):
    columns = ["Begin File", "Annotation"]
    (tmp_path / "a.selections.txt").write_text(format_raven_table(columns, (1, 2, "a.wav", "owl")))
    (tmp_path / "b.selections.txt").write_text(format_raven_table(columns))
    assert load_events(tmp_path) == {"a.wav": [(1, 2, "owl")], "b.wav": []}


def test_only_multi_file_table_implies_that_other_recordings_are_empty(tmp_path):
    for stem in "a", "missing":
        table = format_raven_table(SEQUENCE_COLUMNS, (1, 2, f"{stem}.wav", 1, "owl"))
        (tmp_path / f"{stem}_checked.txt").write_text(table)
    options = {"covered_recordings": [Recording("b.wav", "/audio/b.wav")]}
    assert load_events(tmp_path, **options) == {"a.wav": [(1, 2, "owl")]}
    (tmp_path / "a_checked.txt").rename(tmp_path / "all.txt")
    assert load_events(tmp_path, **options) == {"a.wav": [(1, 2, "owl")], "b.wav": []}


def test_windows_1252_is_decoded(read_table):
    table = format_raven_table(["Annotation"], (1, 2, "Grünspecht"))
    assert read_table(table.encode("cp1252")) == {"a.wav": [(1, 2, "Grünspecht")]}
    assert read_table("1.0\t2.0\tmésange\n".encode("cp1252")) == {"a.wav": [(1, 2, "mésange")]}


def test_only_selections_of_selected_channel_are_events(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(
        "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n"
        "1\t1\t1\t2\trobin\n2\t1\t3\t4\towl\n2\t2\t3\t4\towl\n"
    )

    def load_labels(channel, **options):
        recording = Recording("a.wav", "/audio/a.wav", channel=channel)
        return [e.label for e in load_strong_labels([recording], path, **options)[recording]]

    assert load_labels(None) == load_labels(1) == ["robin", "owl"]
    assert load_labels(2) == ["owl"]
    with pytest.raises(EarmarkError, match=r"no selection is in channel 3.*ignore_column"):
        load_labels(3)
    assert load_labels(3, ignore_column="Channel") == ["robin", "owl"]


def test_call_type_is_label_only_without_column_of_species(read_table):
    def read_columns(first_column, first_text):
        table = format_raven_table([first_column, "Call Type"], (1, 2, first_text, "song"))
        return read_table(table)["a.wav"]

    assert read_columns("Species", "robin") == [(1, 2, "robin")]
    assert read_columns("Annotation", "") == [(1, 2, "song")]
    with pytest.raises(EarmarkError, match="label_column"):
        read_columns("Species", "")
