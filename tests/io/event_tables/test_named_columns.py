import datetime

import openpyxl
import pytest

from earmark import EarmarkError
from tests.io.event_tables.helpers import load_events

HEADER = "filename,onset,offset,label"


@pytest.mark.parametrize(
    "table",
    [
        "filename,onset,duration,label\na.wav,61.1,2.2,robin\n",
        "filename,start_seconds,stop_seconds,label\na.wav,61.1,63.3,robin\n",
        "File,Start (m:ss),End (m:ss),Species\na.wav,1:01.1,0:01:03.3,robin\n",
        "filename;onset;offset;duration;label\na.wav;1:01,1;63,3;600;robin\n",
        "folder,file,path,start,end,label\nx,a,x/a.wav,61.1,63.3,robin\n",
        '"","file","start","end","tag"\n"1","a.wav",61.1,63.3,"robin"\n',
    ],
)
def test_time_columns_in_several_notations(read_table, table):
    assert read_table(table, "times.csv") == {"a.wav": [(61.1, 63.3, "robin")]}


@pytest.mark.parametrize(
    ("column", "true_text", "false_text"),
    [
        ("present", "1", "0"),
        ("Correct?", "yes", "no"),
        ("count", "3", "0"),
        ("verdict", "TP", "FP"),
        ("false_positive", "", "TRUE"),
        ("heard", "x", ""),
    ],
)
def test_absent_rows_are_no_events(read_table, column, true_text, false_text):
    table = f"{HEADER},{column}\na.wav,1,2,robin,{true_text}\nb.wav,1,2,robin,{false_text}\n"
    assert read_table(table) == {"a.wav": [(1, 2, "robin")], "b.wav": []}


@pytest.mark.parametrize(
    ("column", "true_text", "text"),
    [
        ("present", "1", "maybe"),
        ("correct", "y", ""),
        ("verified", "1", "0"),
        ("status", "accepted", "pending"),
        ("exclude", "0", "1"),
        ("Notes", "faint", "false positive"),
        ("Richtig", "1", "0"),
    ],
)
def test_undecided_rows_are_rejected_until_column_is_ignored(read_table, column, true_text, text):
    table = f"{HEADER},{column}\na.wav,1,2,robin,{true_text}\nb.wav,1,2,robin,{text}\n"
    with pytest.raises(EarmarkError, match=f'row 3: .*"{column}".*ignore_column'):
        read_table(table)
    assert read_table(table, ignore_column=column)["b.wav"] == [(1, 2, "robin")]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("label", "robin;wren"),
        ("label", '"robin,wren"'),
        ("labels", '"robin, wren"'),
        ("label", "\"['robin', 'wren']\""),
        ("species,species 2", "robin,wren"),
    ],
)
def test_row_with_two_labels_gives_two_events(read_table, columns, cells):
    table = f"filename,onset,offset,{columns}\na.wav,1,2,{cells}\nb.wav,1,2,robin\n"
    expected = {"a.wav": [(1, 2, "robin"), (1, 2, "wren")], "b.wav": [(1, 2, "robin")]}
    assert read_table(table) == expected


def test_comma_in_event_label_is_kept_unless_a_part_is_a_label(read_table):
    table = 'filename,onset,offset,event_label\na.wav,1,2,"Tit, Great"\n'
    assert read_table(table) == {"a.wav": [(1, 2, "Tit, Great")]}
    table += "b.wav,1,2,tit\n"
    with pytest.raises(EarmarkError, match=r'row 2: "Tit, Great" .*tag_separator'):
        read_table(table)
    assert read_table(table, tag_separator=";")["a.wav"] == [(1, 2, "Tit, Great")]


def test_comma_in_other_column_is_rejected_until_separator_is_given(read_table):
    table = f'{HEADER}\na.wav,1,2,"robin, wren"\n'
    with pytest.raises(EarmarkError, match="one tag or several"):
        read_table(table)
    assert read_table(table, tag_separator=",") == {"a.wav": [(1, 2, "robin"), (1, 2, "wren")]}


@pytest.mark.parametrize(
    ("columns", "first_cells", "second_cells"),
    [
        ("species,call type,rain,overlap", "robin,song,no,0", "wren,alarm,yes,1"),
        ("species,species code,label_id", "robin,ROBI,0", "wren,WREN,1"),
        ("Bird species,individual", "robin,0", "wren,1"),
        ("call type,site,snr", "robin,north,0", "wren,north,1"),
        ("Species eBird Code", "robin", "wren"),
    ],
)
def test_descriptive_columns_need_no_option(read_table, columns, first_cells, second_cells):
    table = f"file,t_start,t_end,{columns}\na.wav,1,2,{first_cells}\na.wav,3,4,{second_cells}\n"
    assert read_table(table) == {"a.wav": [(1, 2, "robin"), (3, 4, "wren")]}


def test_decimal_comma_in_label_is_no_separator(read_table):
    assert read_table("1\t2\t1,5 kHz tone\n") == {"a.wav": [(1, 2, "1,5 kHz tone")]}


def test_row_names_of_r_are_not_file_names(read_table):
    table = '"file"\t"start"\t"end"\t"label"\n"7"\t"a.wav"\t1\t2\t"[noise]"\n'
    assert read_table(table) == {"a.wav": [(1, 2, "[noise]")]}


def test_quoted_line_breaks_stay_in_their_cells(read_table):
    table = f'{HEADER},notes\na.wav,1,2,"dog\nowl",\nb.wav,1,2,cat,"far,\nand faint"\n'
    assert read_table(table) == {"a.wav": [(1, 2, "dog"), (1, 2, "owl")], "b.wav": [(1, 2, "cat")]}


def test_folder_column_separates_sites(read_table):
    table = f"folder,{HEADER}\nnorth,a.wav,1,2,robin\nsouth,a.wav,1,2,wren\n"
    assert read_table(table, names=["north/a.wav", "south/a.wav"]) == {
        "north/a.wav": [(1, 2, "robin")],
        "south/a.wav": [(1, 2, "wren")],
    }


def test_option_names_file_column(read_table):
    table = "snippet,onset,offset,label\nb.wav,1,2,robin\n"
    assert read_table(table, file_column="snippet") == {"b.wav": [(1, 2, "robin")]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("filename,onset,offset,Art\na.wav,1,2,robin\n", "no label column.*label_column"),
        ("filename,onset,offset,Art,call type\na.wav,1,2,robin,song\n", "no label column"),
        (f"{HEADER},P_A\na.wav,1,2,robin,P\nb.wav,1,2,robin,A\n", '"P_A" leaves open'),
        (f"{HEADER}\na.wav,1,2,robin\nb.wav,1,2,robin?\n", "row 3: .* question mark"),
        (f"{HEADER}\na.wav,1,2,owl\na.wav,3,4,jay\nb.wav,1,2,owl/jay\n", "row 4: .* or several"),
        ("filename,onset,offset,robin\na.wav,1,2,1\n", "no label column"),
        (f"{HEADER}\na.wav,1,2,1\na.wav,2,3,0\n", '"label" has only values such as "0"'),
        (f"{HEADER},species\na.wav,1,2,song,robin\n", '"label", "species".*label_column'),
        (f"{HEADER},corrected_label\na.wav,1,2,robin,wren\n", '"corrected_label"'),
        (f"{HEADER},start\na.wav,1,2,robin,0\n", '"onset", "start".*ignore_column'),
        (f"{HEADER},file\na.wav,1,2,robin,b.wav\n", '"file" names other'),
        (f"{HEADER},site\na.wav,1,2,robin,north\na.wav,1,2,wren,south\n", '"site"'),
        ("snippet,onset,offset,label\nb.wav,1,2,robin\n", '"snippet".*file_column'),
        (f"{HEADER}\na.wav,1,2,robin,wren\n", "row 2: more cells"),
        (f'{HEADER}\na.wav,1,2,"dog\nb.wav,1,2,cat\n', "row 2: a quote is never closed"),
        (f'{HEADER}\na.wav,1,2,dog\nb.wav,1,2,"\n', "row 3: .*ditto"),
        (f"{HEADER}\na.wav,1,2,dog\n,3,4,dog\n", "row 3: no file name"),
        (f"{HEADER}\na.wav,1,2,\n", "has a label"),
        ("filename,start_ms,end_ms,label\na.wav,1,2,dog\n", "no times"),
        (f'{HEADER}\na.wav,950,960,dog\na.wav,"1,020","1,030",dog\n', '"1,020" is not a time'),
        ("1\t2\tgreat_tit\t0\n", "has no header"),
    ],
)
def test_ambiguous_table_is_rejected(read_table, table, message):
    with pytest.raises(EarmarkError, match=message):
        read_table(table)


def test_misspelled_label_column_is_rejected(read_table):
    with pytest.raises(EarmarkError, match='no column "anmal"'):
        read_table(f"{HEADER},animal\na.wav,1,2,song,robin\n", label_column="anmal")


def test_minutes_that_a_spreadsheet_stored_as_hours_are_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(HEADER.split(","))
    workbook.active.append(["a.wav", datetime.time(0, 5), datetime.time(0, 7), "robin"])
    workbook.save(tmp_path / "times.xlsx")
    with pytest.raises(EarmarkError, match="hours and minutes"):
        load_events(tmp_path / "times.xlsx")
