from tests.helpers import read_exported_files
from tests.storage.helpers import copy_test_recordings


def test_edited_table_is_backed_up(model, demo_directory, tmp_path, caplog):
    audio_directory = copy_test_recordings(demo_directory, tmp_path / "in", 4)
    directory, name = tmp_path / "out", "raven/03.wav.selections.txt"
    model.detect_all(audio_directory, directory, formats="raven")
    original_files = read_exported_files(directory)
    for content in b"first edit", b"second edit":
        (directory / name).write_bytes(content)
        model.detect_all(audio_directory, directory)
    backups = {f"edited/1/{name}": b"first edit", f"edited/2/{name}": b"second edit"}
    assert read_exported_files(directory) == original_files | backups
    assert "edited files (1)" in caplog.text
