from earmark.audio.discovery import find_recordings


def test_find_recordings_returns_each_file_once_with_unique_name(tmp_path):
    for name in "x/a.wav", "x/b.wav", "y/a.wav":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "x/cycle").symlink_to(tmp_path / "x")
    recordings = find_recordings([tmp_path / "x", tmp_path / "y", tmp_path / "x/b.wav"])
    assert [recording.name for recording in recordings] == ["x/a.wav", "b.wav", "y/a.wav"]
