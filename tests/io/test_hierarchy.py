import pytest

from earmark import EarmarkError
from earmark.io.hierarchy import read_hierarchy


@pytest.mark.parametrize(
    "text",
    [
        "child,parent,relation\nwren,bird,\nintro,song,part\n",
        "\ufeffParent;Child;Relation\r\nbird; wren ;Kind\r\n\r\nsong;intro;part of\r\n",
        "My birds\n\nchild\tnotes\tparent\trelation\nwren\tsmall\tbird\tkind\nintro\t\tsong\tPART",
    ],
)
def test_all_table_layouts_give_same_links(tmp_path, text):
    (path := tmp_path / "hierarchy.csv").write_bytes(text.encode())
    assert read_hierarchy(path).links == [("wren", "bird", "kind"), ("intro", "song", "part")]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".csv", "wren,bird\n", '"child" and "parent"'),
        (".csv", "child,parent,relation\nwren,bird,other\n", 'row 2.*kind or part, not "other"'),
        (".csv", "child,parent\nwren,bird,animal\n", "row 2: more cells"),
        (".csv", "child,parent\nwren,bird\n,bird\n", "row 3.*no child"),
        (".csv", 'child,parent\nwren,"bird\nrobin,bird\n', "row 2.*quote"),
        (".json", '{"wren": "bird"}', "AudioSet"),
        pytest.param(".json", "[" * 100_000, "AudioSet", id="deeply nested JSON"),
    ],
)
def test_malformed_file_raises_error_with_cause(tmp_path, suffix, text, message):
    (path := tmp_path / f"hierarchy{suffix}").write_text(text)
    with pytest.raises(EarmarkError, match=message):
        read_hierarchy(path)
