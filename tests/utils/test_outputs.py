import os

import pytest

from earmark import EarmarkError
from earmark.utils.outputs import LOG_FILENAME, check_output, remove_output, write_output


def write_content(path, content):
    with write_output(path) as file:
        file.write(content)


@pytest.fixture
def output_path(tmp_path):
    write_content(path := tmp_path / "table.tsv", b"first run")
    return path


def test_unmodified_output_is_replaced_and_removed(output_path):
    write_content(output_path, b"second run")
    assert output_path.read_bytes() == b"second run"
    remove_output(output_path)
    assert os.listdir(output_path.parent) == [LOG_FILENAME]


def test_edit_with_equal_size_and_modification_time_is_kept(output_path, caplog):
    modified_ns = output_path.stat().st_mtime_ns
    output_path.write_bytes(b"first fun")
    os.utime(output_path, ns=(modified_ns, modified_ns))
    with pytest.raises(EarmarkError, match=r'table\.tsv" exists'):
        check_output(output_path)
    with pytest.raises(EarmarkError, match=r'table\.tsv" exists'):
        write_content(output_path, b"second run")
    remove_output(output_path)
    assert "is kept" in caplog.text
    assert output_path.read_bytes() == b"first fun"
    assert sorted(os.listdir(output_path.parent)) == [LOG_FILENAME, "table.tsv"]


def test_edit_during_write_is_kept(output_path):
    with pytest.raises(EarmarkError, match="exists"), write_output(output_path) as file:
        file.write(b"second run")
        output_path.write_bytes(b"edited")
    assert output_path.read_bytes() == b"edited"


def test_copy_of_output_under_another_name_is_kept(output_path):
    copy_path = output_path.copy(output_path.with_name("copy.tsv"))
    with pytest.raises(EarmarkError, match="exists"):
        write_content(copy_path, b"second run")


@pytest.mark.parametrize("existing_content", [b"", b"new content"], ids=["empty", "equal"])
def test_unlogged_file_is_replaced_if_nothing_is_lost(tmp_path, existing_content):
    (path := tmp_path / "table.tsv").write_bytes(existing_content)
    write_content(path, b"new content")
    write_content(path, b"newer content")
    assert path.read_bytes() == b"newer content"


def test_pipe_is_rejected_without_being_read(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(EarmarkError, match="exists"):
        write_content(path, b"content")
