import shutil

import matplotlib.image

from tests.cli.helpers import run_without_train_extra
from tests.helpers import read_tsv


def test_detect_runs_without_pytorch_and_skips_unreadable_files(
    demo_directory, model_path, tmp_path
):
    audio_directory = shutil.copytree(demo_directory / "test", tmp_path / "in")
    (audio_directory / "00-empty.wav").touch()
    (audio_directory / "07-text.mp3").write_text("not audio")
    (audio_directory / "broken-link.flac").symlink_to("missing")
    result = run_without_train_extra("detect", model_path, audio_directory, "-o", tmp_path / "out")
    assert result.returncode == 3
    assert len(read_tsv(tmp_path / "out/recordings.tsv")) == 20
    problem_files = read_tsv(tmp_path / "out/problems.tsv").filename.tolist()
    assert problem_files == ["00-empty.wav", "07-text.mp3", "broken-link.flac"]


def test_plot_runs_without_pytorch_and_matches_python_api(
    demo_directory, model, model_path, tmp_path
):
    audio_path = demo_directory / "test/00.wav"
    options = "-o", tmp_path / "cli.png", "--end", 3
    assert run_without_train_extra("plot", model_path, audio_path, *options).returncode == 0
    model.plot(audio_path, tmp_path / "api.png", end_s=3)
    actual, expected = (matplotlib.image.imread(tmp_path / f"{n}.png") for n in ("cli", "api"))
    assert actual.std() > 0.1
    assert (actual == expected).all()
