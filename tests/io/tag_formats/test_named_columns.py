import csv
import io
import random
import re

import pytest

from earmark import EarmarkError

EXPECTED_TAGS = {"a.wav": {"robin", "wren"}, "b.wav": {"wren"}, "c.wav": set()}


@pytest.mark.parametrize(
    "text",
    [
        "file,species,count\na.wav,robin,2\na.wav,wren,1\nb.wav,robin,0\nb.wav,wren,3+\nc.wav,wren,0",
        "filename,Species,Second species\na.wav,robin,wren\nb.wav,wren,\nc.wav,,\n",
        "Recording,AudioMoth 3\nObserver,Ann\nfile,tags\na.wav,robin;wren\nb.wav,wren\nc.wav,-\n",
        "recording,filename,common name\n1,a.wav,robin;wren\n2,b.wav,wren\n3,c.wav,\n",
        "file,species,latin name\na.wav,robin,E. r.\na.wav,wren,T. t.\nb.wav,wren,T. t.\nc.wav,,",
        'file,species\na.wav,"robin, wren"\na.wav,robin\nb.wav,wren\nc.wav,\n',
        "file,tags,notes\na.wav,robin;wren,\nb.wav,wren,ditto\n,,checked in May\nc.wav,,#N/A\n",
        "file,Bird species,call type,rain,wind,playback used,minute,checked\n"
        "a.wav,robin;wren,song,no,0,no,0,yes\nb.wav,wren,call,yes,3,yes,30,yes\nc.wav,N/A,,,,,,yes",
        "clip_id,species code,distance (m)\na,robin;wren,0\nb,wren,5\nc,nocall,\n",
        "file,scientific name,common name\na.wav,E,robin\na.wav,T,wren\nb.wav,T,wren\nc.wav,,\n",
        "file,sp1,sp2\na.wav,robin,wren\nb.wav,wren,\nc.wav,,\n",
        "file,species,présence\na.wav,robin;wren,1\nb.wav,wren,1\nc.wav,wren,0\n",
        '"file" "tags"\n"1" "a.wav" "robin;wren"\n"2" "b.wav" "wren"\n"3" "c.wav" NA\n'.replace(
            " ", "\t"
        ),
        '"","robin","wren"\n"a.wav",1,1\n"b.wav",0,1\n"c.wav",0,0\n',
        "file,robin,wren,total,visit,wind\na.wav,1,1,2,1,0\nb.wav,0,1,1,1,3\nc.wav,0,0,0,1,1\n",
        "No.,file,robin,wren,Habitat type,checked\n1,a.wav,1,1,fen,yes\n2,b.wav,0,1,fen,yes\n"
        "3,c.wav,0,0,wood,yes\n",
        "file,species,no. of birds,Age class,Wind (Beaufort)\na.wav,robin;wren,2,adult,0\n"
        "b.wav,wren,1,juvenile,1\nc.wav,wren,0,,2\n",
        ",file,start_time,end_time,robin,wren\n0,a.wav,0,3,1,0\n1,a.wav,3,6,0,1\n"
        "2,b.wav,0,3,0,1\n3,c.wav,0,3,0,0\n",
    ],
)
def test_columns_with_certain_names_are_read(read_tags, text):
    assert read_tags(text) == EXPECTED_TAGS


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (
            'file,species\na.wav,"robin, wren"\nb.wav,\nb.wav,owl\n',
            'row 2: "robin, wren" in column "species" .*tag_separator',
            {"tag_separator": ","},
            [{"robin", "wren"}, {"owl"}],
        ),
        (
            'file,species\na.wav,"Tit, Great"\nb.wav,Wren\n',
            'row 2: "Tit, Great" in column "species" .*tag_separator',
            {"tag_separator": ";"},
            [{"Tit, Great"}, {"Wren"}],
        ),
        (
            'file,tags\na.wav,"Tit, Great; Wren"\n',
            "one tag or several",
            {"tag_separator": ";"},
            [{"Tit, Great", "Wren"}],
        ),
        (
            "file,robin,wren,label\na.wav,1,0,train\nb.wav,1,1,test\n",
            '"robin" could change the tags in "label".*ignore_column.*tag_column',
            {"ignore_column": "label"},
            [{"robin"}, {"robin", "wren"}],
        ),
        (
            "file,robin,wren\na.wav,3,0\nb.wav,2,4\n",
            '"robin" is not 0/1',
            {"tag_column": ["robin", "wren"]},
            [{"robin"}, {"robin", "wren"}],
        ),
        (
            "file,dog,Microphone\na.wav,1,0\nb.wav,1,1\n",
            '"Microphone" could be a tag or metadata',
            {"tag_column": "*"},
            [{"dog"}, {"dog", "Microphone"}],
        ),
        (
            "file,genus,species\na.wav,Parus,major\n",
            '"genus" could change',
            {"tag_column": "genus"},
            [{"Parus"}],
        ),
        (
            "file,Art,gesehen,Klangattrappe\na.wav,Amsel,1,0\nb.wav,Fitis,0,1\n",
            '"Art" is not 0/1',
            {"tag_column": "Art"},
            [{"Amsel"}, {"Fitis"}],
        ),
        (
            "file,species,behind\na.wav,robin,wren\nb.wav,wren,\n",
            '"behind" could change',
            {"tag_column": ["species", "behind"]},
            [{"robin", "wren"}, {"wren"}],
        ),
        (
            "file,other species\na.wav,robin\n",
            '"other species" is not 0/1',
            {"tag_column": "other species"},
            [{"robin"}],
        ),
        (
            "file,label\na.wav,1\nb.wav,0\n",
            '"label" is 0/1',
            {"tag_column": "label"},
            [{"label"}, set()],
        ),
        (
            "file,robin,wren,rain\na.wav,1,0,yes\nb.wav,0,1,no\n",
            '"rain" has the values yes/no, but "robin" has 1/0',
            {"ignore_column": ["rain"]},
            [{"robin"}, {"wren"}],
        ),
        (
            "file,species,calls\na.wav,robin,0\nb.wav,wren,12\n",
            '"calls" has "0", which could mean absent',
            {"ignore_column": "calls"},
            [{"robin"}, {"wren"}],
        ),
        (
            "site,file,tags\nnorth,a.wav,robin\nsouth,a.wav,wren\n",
            '"site" differs between the rows of "a.wav"',
            {"ignore_column": "site"},
            [{"robin", "wren"}],
        ),
        (
            "file,recording,tags\nb.wav,a.wav,robin\n",
            '"recording" names other recordings',
            {"file_column": "recording"},
            [{"robin"}],
        ),
    ],
)
def test_ambiguous_column_is_rejected_until_option_resolves_it(
    read_tags, text, message, options, expected
):
    with pytest.raises(EarmarkError, match=message):
        read_tags(text)
    assert list(read_tags(text, **options).values()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('file,tag\na.wav,robin\nb.wav,""""\n', "row 3: .* ditto mark"),
        ("file,tag\na.wav,robin\nb.wav,#N/A\n", "row 3: .* error value"),
        ("file,tag\na.wav,robin\nb.wav,?\n", "row 3: .* not a tag"),
        ("file,tag\na.wav,robin\nb.wav,robin?\n", "row 3: .* question mark"),
        ("file,tag,result\na.wav,robin,TP\nb.wav,robin,FP\n", '"result" could mark tags'),
        ("file,tag,correct\na.wav,robin,N\n", '"correct" could mark tags'),
        ("file,tag,P_A\na.wav,robin,P\nb.wav,robin,A\n", '"P_A" must be 0 or 1'),
        ("file,tag,\na.wav,robin,very loud\n", 'row 2: more cells .* "very loud"'),
        ("file,tag,count\na.wav,robin,0\nb.wav,robin,NA\n", 'row 3: the column "count" is empty'),
        ("file,tag,status\na.wav,robin,ok\nb.wav,robin,absent\n", '"status" could mark tags'),
        ("file,tag,verdict\na.wav,robin,yes\nb.wav,robin,no\n", '"verdict" could mark tags'),
    ],
)
@pytest.mark.parametrize("tag_column", [None, "tag"])
def test_doubtful_cell_is_rejected_even_in_selected_column(read_tags, text, message, tag_column):
    with pytest.raises(EarmarkError, match=message):
        read_tags(text, tag_column=tag_column)


@pytest.mark.parametrize("other_rows", ["", "b.wav,dog\nb.wav,cat\n"])
def test_comma_does_not_depend_on_repeated_file_names(read_tags, other_rows):
    assert read_tags(f'file,tag\na.wav,"Tit, Great"\n{other_rows}')["a.wav"] == {"Tit, Great"}
    assert read_tags(f'file,tags\na.wav,"owl, jay"\n{other_rows}')["a.wav"] == {"owl", "jay"}


@pytest.mark.parametrize(
    "text",
    [
        "folder,file,tags\nnorth,a.wav,robin\nsouth,a.wav,wren\n",
        "file,path,tags\na.wav,D:\\north\\a.wav,robin\na.wav,D:\\south\\a.wav,wren\n",
    ],
)
def test_directory_column_separates_files_of_one_name(read_tags, text):
    assert read_tags(text, ["north/a.wav"]) == {"north/a.wav": {"robin"}}


@pytest.mark.parametrize("separator", ["/", " + ", " and ", " "])
def test_tags_joined_by_other_separator_are_rejected_until_it_is_given(read_tags, separator):
    text = f"file,tags\na.wav,robin\nb.wav,wren\nc.wav,robin{separator}wren\n"
    with pytest.raises(EarmarkError, match=f'row 4: .* "{re.escape(separator)}" to split'):
        read_tags(text)
    assert read_tags(text, tag_separator=separator)["c.wav"] == {"robin", "wren"}
    assert read_tags(text.replace("b.wav,wren\n", ""))["c.wav"] == {f"robin{separator}wren"}


@pytest.mark.parametrize("tag_column", [None, ["robin", "wren"]])
def test_empty_cell_among_zeros_is_not_assessed(read_tags, tag_column):
    text = "file,robin,wren\na.wav,1,0\nb.wav,NA,1\nc.wav,0,0\n"
    assert read_tags(text, tag_column=tag_column) == {"a.wav": {"robin"}, "c.wav": set()}
    assert read_tags(text, tag_column=tag_column, incomplete=True)["b.wav"] == {"wren"}
    assert read_tags(text.replace("0", "NA"), tag_column=tag_column)["b.wav"] == {"wren"}


@pytest.mark.parametrize(
    "text", ["id,Datei,tags\na,b.wav,robin\n", "file,Art,call type\na.wav,robin,song\n"]
)
def test_less_certain_name_is_not_used_beside_another_candidate(read_tags, text):
    with pytest.raises(EarmarkError, match=r"(file|tag)_column"):
        read_tags(text)


def test_numeric_file_name_may_be_written_as_float(read_tags):
    tags = read_tags("file,tags\n64.0,bell\n1.20E+02,dog\n", ["64.wav", "120.wav"])
    assert tags == {"64.wav": {"bell"}, "120.wav": {"dog"}}


VALID_TABLES = {
    "list": "filename,tags\na.wav,robin;wren\nb.wav,wren\nc.wav,",
    "row per tag": "file,species\na.wav,robin\na.wav,wren\nb.wav,wren\nc.wav,",
    "presence": "file,tag,present\na.wav,robin,1\na.wav,wren,1\nb.wav,wren,1\nc.wav,wren,0",
    "1/0": "filename,robin,wren\na.wav,1,1\nb.wav,0,1\nc.wav,0,0",
    "yes/no": "filename,robin,wren\na.wav,yes,yes\nb.wav,no,yes\nc.wav,no,no",
    "x": "filename,robin,wren\na.wav,x,x\nb.wav,,x\nc.wav,,",
    "DCASE": "filename,event_labels\na.wav,robin;wren\nb.wav,wren\nc.wav,",
    "BirdCLEF": "primary_label,secondary_labels,filename\nrobin,['wren'],a.wav\nwren,[],b.wav\n,,c",
    "Kaleidoscope": "IN FILE,MANUAL ID\na.wav,robin\na.wav,wren\nb.wav,wren\nc.wav,Noise",
}
UNRELATED_VALUES = {
    "text": ["Ann", "light rain", "north, by the pond", "wren", ""],
    "numbers": ["0", "2", "17", "3.5", "-1"],
    "1/0": ["0", "1"],
    "yes/no": ["yes", "no"],
    "x": ["x", ""],
}
DESCRIPTIVE_NAMES = (
    "notes,Observer,site,fold,quality,Recording date,checked,is_clipped,Bird_seen,playbackUsed,"
    "temperature (C),class,category,type_ok,recording,correct"
).split(",")
ARBITRARY_NAMES = ["rain", "Bemerkung", "foo", "batch 2"]


@pytest.mark.parametrize("layout", VALID_TABLES)
def test_unrelated_columns_leave_tags_unchanged_or_are_rejected(read_tags, layout):
    rng = random.Random(0)
    read_count = 0
    for _ in range(150):
        rows = list(csv.reader(VALID_TABLES[layout].splitlines()))
        added_names = []
        for kind in rng.choices(list(UNRELATED_VALUES), k=rng.randint(1, 3)):
            # In the table's own notation, a column with an arbitrary name is a further tag.
            names = DESCRIPTIVE_NAMES + (ARBITRARY_NAMES if kind != layout else [])
            added_names.append(rng.choice([name for name in names if name not in added_names]))
            values = rng.choices(UNRELATED_VALUES[kind], k=len(rows) - 1)
            index = rng.randint(0, len(rows[0]))
            for cells, text in zip(rows, [added_names[-1], *values], strict=True):
                cells.insert(index, text)
        buffer = io.StringIO()
        csv.writer(buffer).writerows(rows)
        text = buffer.getvalue()
        try:
            assert read_tags(text) == EXPECTED_TAGS, text
            read_count += 1
        except EarmarkError as error:
            assert any(name in str(error) for name in added_names), text
            assert read_tags(text, ignore_column=added_names) == EXPECTED_TAGS, text
    assert read_count >= 10
