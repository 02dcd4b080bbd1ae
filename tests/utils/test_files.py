import errno
import stat

import pytest

from earmark import EarmarkError
from earmark.utils.files import atomic_write, lock_directory


def test_failed_atomic_write_keeps_original_and_removes_temp_file(tmp_path):
    (path := tmp_path / "table.tsv").write_text("original")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"partial")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "original"


def test_locked_directory_rejects_second_writer(tmp_path):
    expected_error = pytest.raises(EarmarkError, match="another earmark")
    with lock_directory(tmp_path), expected_error, lock_directory(tmp_path):
        pass


@pytest.mark.parametrize("content", [b"12345", b"a user's own lock file\n" * 50])
def test_foreign_lock_file_gives_error_and_is_kept(tmp_path, content):
    (path := tmp_path / ".lock").write_bytes(content)
    with pytest.raises(EarmarkError, match=r'\.lock" as a lock file'), lock_directory(tmp_path):
        pass
    assert path.read_bytes() == content


def test_atomic_write_applies_mode_to_new_file_and_keeps_existing_mode(tmp_path):
    path = tmp_path / "group"
    for requested_mode, expected_mode in (0o600, 0o600), (0o666, 0o640):
        with atomic_write(path, mode=requested_mode):
            pass
        assert stat.S_IMODE(path.stat().st_mode) == expected_mode
        path.chmod(0o640)


def test_file_that_is_open_in_another_program_is_named(tmp_path, monkeypatch):
    def refuse_replacement(source, destination):
        raise PermissionError(errno.EACCES, "Access is denied", source)

    monkeypatch.setattr("os.replace", refuse_replacement)
    expected_error = pytest.raises(EarmarkError, match=r'table\.csv": Access is denied.*Excel')
    with expected_error, atomic_write(tmp_path / "table.csv"):
        pass
