import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earmark import EarmarkError
from earmark.io import tables


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column"),
        ("a.wav,1,0\nb.wav,0,1\n", "no header"),
        ('filename,tags\na.wav,"cat\nb.wav,dog\n', "row 2: a quote"),
        ('filename,tag\na.wav,robin\nb.wav,"\n', "row 3: a quote"),
        ('filename,tag\na.wav,robin\nb.wav,"\nsite/c.wav,"\n', "row 3: a quote"),
        ('filename,tag\na.wav,robin\n",wren\n",owl\n', "row 3: a quote"),
        ("filename,species,,notes\na.wav,robin,wren,\n", 'row 2: more cells .* "wren"'),
        (b"RIFF\0\0\0\0WAVE", "not a text table"),
        ("filename,tag\na.wav,robin\n,wren\n", "row 3: no file name"),
        ("filename,tag\na.wav,robin\n\u3003,wren\n", "row 3: .* is a ditto mark"),
        ("filename,tag\na.wav,robin\n#NAME?,wren\n", "row 3: .* error value"),
    ],
)
def test_malformed_table_raises_error_with_cause(load_tags, content, message):
    with pytest.raises(EarmarkError, match=message):
        load_tags(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["é", "Grünspecht", "12°C", "µPa", "£5", "œuf", "Þröstur"])
def test_short_text_is_decoded_in_each_encoding_of_excel(tmp_path, text, encoding):
    (tmp_path / "labels.txt").write_text(f"{text}\r\n", encoding)
    assert tables.open_table_sources(tmp_path / "labels.txt")[0].read_first_rows() == [(1, [text])]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_windows_table_with_non_ascii_note_is_read(load_tags, encoding):
    text = "filename\ttags\tnotes\r\na.wav\twren\t12°C\r\nb.wav\t\t\r\n"
    assert load_tags(text.encode(encoding)) == {"a.wav": {"wren"}, "b.wav": set()}


@pytest.mark.parametrize("multiline_cells", [True, False])
def test_only_unquoted_na_is_empty(tmp_path, multiline_cells):
    (tmp_path / "table.csv").write_text('NA,"NA", NA ,"x,NA,""NA"",y",DNA,NA x,NA\n')
    source = tables.open_table_sources(tmp_path / "table.csv", multiline_cells=multiline_cells)[-1]
    assert next(source.iter_rows()).cells == ["", "NA", "", 'x,NA,"NA",y', "DNA", "NA x", ""]


def test_quoted_cell_may_have_several_lines(load_tags):
    text = 'file,tags,notes\na.wav,"robin\nwren","\nloud, near\n"\nb.wav,wren,"faint"'
    assert load_tags(text) == {"a.wav": {"robin", "wren"}, "b.wav": {"wren"}}


def test_na_in_table_from_r_is_no_tag(load_tags):
    text = '"","filename","tags"\n"1","a.wav","robin"\n"2","b.wav",NA\n"3","site/c.wav","NA"\n'
    assert load_tags(text) == {"a.wav": {"robin"}, "b.wav": set(), "site/c.wav": {"NA"}}


def test_title_that_starts_with_column_name_is_not_header(load_tags):
    text = "Recording:,AudioMoth 3,\nObserver:,Ann,\nfilename,observer,tags\na.wav,Ann,robin\n"
    assert load_tags(text) == {"a.wav": {"robin"}}


def test_tags_that_differ_invisibly_are_one_tag(load_tags):
    text = "file,tags\n\u202aa.wav,m\xe9sange\nb.wav,me\u0301san\xadge\u200b\nc.wav,\u200b\n"
    assert load_tags(text) == {"a.wav": {"mésange"}, "b.wav": {"mésange"}, "site/c.wav": set()}


def test_table_over_size_limit_is_rejected(tmp_path):
    with (tmp_path / "oversized.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(EarmarkError, match="512 MiB"):
        tables.open_table_sources(tmp_path / "oversized.csv")


def test_table_over_cell_limit_after_padding_is_rejected(load_tags, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELL_COUNT", 20)
    with pytest.raises(EarmarkError, match="limit of 20 cells"):
        load_tags("filename,tags\na.wav,dog,,,,,,,\nb.wav\nsite/c.wav\n")


VALID_TOKENS = ["file", ",", "tags", "\n", "a.wav", ",", "dog"]


@given(st.lists(st.sampled_from([*',;\t"\n\r#1', "a.wav", "file", "tags", "dog"]), max_size=25))
@example(VALID_TOKENS)
def test_arbitrary_text_gives_tags_or_earmark_error(load_tags, tokens):
    try:
        tags = load_tags("".join(tokens))
    except EarmarkError:
        assert tokens != VALID_TOKENS
    else:
        assert set(tags) == {"a.wav"}
