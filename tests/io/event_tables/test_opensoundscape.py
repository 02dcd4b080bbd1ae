import pytest

from earmark import EarmarkError


def test_indicator_columns_are_classes(read_table):
    table = (
        "file,start_time,end_time,robin\n"
        "a.wav,0.0,2.0,1\na.wav,2.0,4.0,0\nb.wav,0.0,2.0,0\nb.wav,2.0,4.0,0\n"
    )
    assert read_table(table) == {"a.wav": [(0, 2, "robin")], "b.wav": []}
    table = "file,start_time,end_time,robin,wren,notes\na.wav,0,3,True,1.0,far\nb.wav,0,3,False,1\n"
    expected = {"a.wav": [(0, 3, "robin"), (0, 3, "wren")], "b.wav": [(0, 3, "wren")]}
    assert read_table(table) == expected


def test_unlisted_clips_are_no_negatives(read_table):
    """An event without a duration is a tag without times."""
    table = "file,start_time,end_time,robin\na.wav,2,4,1\nb.wav,0,1,0\nb.wav,3,4,0\nc.wav,0,4,1\n"
    assert read_table(table) == {"a.wav": [(2, 2, "robin")], "c.wav": [(0, 4, "robin")]}


@pytest.mark.parametrize(("column", "value"), [("wren", "0.93"), ("fold", "1"), ("verified", "1")])
def test_column_that_is_no_class_is_rejected_until_ignored(read_table, column, value):
    table = f"file,start_time,end_time,robin,{column}\na.wav,0,2,1,{value}\n"
    with pytest.raises(EarmarkError, match=f'"{column}".*ignore_column'):
        read_table(table)
    assert read_table(table, ignore_column=column) == {"a.wav": [(0, 2, "robin")]}
