import pytest

from tests.io.event_tables.helpers import BIRDNET_TABLES, format_raven_table, load_events

COLUMNS = ["Common Name", "Species Code", "Confidence", "Begin Path", "File Offset (s)"]


@pytest.mark.parametrize("output", BIRDNET_TABLES)
def test_every_output_gives_common_name(read_table, output, caplog):
    caplog.set_level("INFO", "earmark")
    filename, text = BIRDNET_TABLES[output]
    assert read_table(text, filename) == {"a.wav": [(0, 3, "Eurasian Wren")]}
    assert "as a BirdNET table" in caplog.text


@pytest.mark.parametrize("output", ["3-table", "1-r", "2-audacity", "2-kaleidoscope"])
def test_option_selects_scientific_name(read_table, output):
    filename, text = BIRDNET_TABLES[output]
    events = read_table(text, filename, label_column="Scientific name")
    assert events == {"a.wav": [(0, 3, "Troglodytes troglodytes")]}


def test_audacity_output_with_title_and_no_break_space(read_table):
    table = "Survey\n\n0\t3\tParus major,\xa0Great Tit\t0.8\n3\t5\tEngine_Engine\t0.5\n"
    assert read_table(table) == {"a.wav": [(0, 3, "Great Tit"), (3, 5, "Engine")]}


def test_nocall_marks_recording_without_events(tmp_path):
    rows = {"a": ("Eurasian Wren", "winwre4", 0.8), "b": ("nocall", "nocall", 1.0)}
    for stem, cells in rows.items():
        table = format_raven_table(COLUMNS, (0, 3, *cells, f"/x/{stem}.wav", 0))
        (tmp_path / f"{stem}.BirdNET.selection.table.txt").write_text(table)
    assert load_events(tmp_path) == {"a.wav": [(0, 3, "Eurasian Wren")], "b.wav": []}


def test_padded_last_window_does_not_continue_in_next_file(read_table):
    table = format_raven_table(
        COLUMNS, (3, 6, "Dog", "dogdog", 0.8, "a.wav", 3), (5, 8, "Gun", "gungun", 0.8, "b.wav", 0)
    )
    assert read_table(table) == {"a.wav": [(3, 6, "Dog")], "b.wav": [(0, 3, "Gun")]}
