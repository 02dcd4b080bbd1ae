"""A column that has nothing to do with the events never changes them."""

import random

import pytest

from earmark import EarmarkError
from tests.io.event_tables.helpers import BIRDNET_TABLES, format_raven_table

TABLES = BIRDNET_TABLES | {
    "dcase": ("t.tsv", "filename\tonset\toffset\tevent_label\na.wav\t1\t2\towl\nb.wav\t\t\t\n"),
    "headerless-dcase": ("t.tsv", "a.wav\t1\t2\towl\nb.wav\t3\t4\tbat\n"),
    "durations": ("a.csv", "start,duration,species\n1,2,owl\n3,1,bat\n"),
    "raven": ("a.txt", format_raven_table(["Annotation"], (1, 2, "owl"), (3, 4, "bat"))),
    "raven-custom": ("a.txt", format_raven_table(["Bird"], (1, 2, "owl"), (3, 4, "bat"))),
    "raven-sequence": (
        "all.txt",
        format_raven_table(
            ["Begin File", "File Offset (s)", "Species"],
            (4, 7, "a.wav", 4, "owl"),
            (8, 9, "b.wav", 3, "bat"),
        ),
    ),
    "audacity": ("a.txt", "1\t2\tgreat_tit\n3\t4\tChewing, mastication\n"),
    "kaleidoscope": ("id.csv", "IN FILE,OFFSET,DURATION,MANUAL ID\na.wav,1,2,owl\nb.wav,0,2,Noise"),
    "opensoundscape": ("t.csv", "file,start_time,end_time,owl\na.wav,0,2,1\nb.wav,0,2,0\n"),
    "boxes": ("a.csv", "START,END,EXTENT START,EXTENT END,LABEL\n1,2,300,900,owl\n"),
    "headerless-boxes": ("a.csv", "1,2,300,900,owl\n3,4,300,900,bat\n"),
    "answers": (
        "answers.tsv",
        "filename,onset,offset,event_label,answer,true_onset,true_offset,true_label\n"
        "a.wav,1,2,owl,corrected,1,3,bat\nb.wav,1,2,owl,rejected,,,\n",
    ),
}
COLUMN_NAMES = "Notes,weather,fold,Observer,x,Rain,Peak Freq (Hz),id,n,type,Score,time".split(",")
VALUES = [["far", "faint", "windy day", ""], ["0.5", "3", "250", "17.25"], ["0", "1"]]


def add_column(lines, delimiter, has_header, rng):
    """Insert a random column into `lines`, and return its name."""
    name, values = rng.choice(COLUMN_NAMES), rng.choice(VALUES)
    index = rng.randint(0, len(lines[0].split(delimiter)))
    for row_index, line in enumerate(lines):
        cells = line.split(delimiter)
        cells.insert(index, name if has_header and not row_index else rng.choice(values))
        lines[row_index] = delimiter.join(cells)
    return name


@pytest.mark.parametrize("format_name", TABLES)
def test_unrelated_columns_change_no_event(read_table, format_name):
    filename, text = TABLES[format_name]
    expected = read_table(text, filename)
    delimiter = "\t" if "\t" in text else ","
    has_header = not any(word in format_name for word in ("audacity", "headerless"))
    rng, accepted_count = random.Random(0), 0
    for _ in range(40):
        lines = text.splitlines()
        column_count = rng.randint(1, 3) if has_header else 1
        names = [add_column(lines, delimiter, has_header, rng) for _ in range(column_count)]
        try:
            actual = read_table("\n".join(lines), filename)
        except EarmarkError:
            continue
        accepted_count += 1
        if format_name == "opensoundscape":  # the format defines a 0/1 column as a class
            actual = {key: [e for e in actual[key] if e[2] not in names] for key in actual}
        assert actual == expected, lines
    assert accepted_count or not has_header
