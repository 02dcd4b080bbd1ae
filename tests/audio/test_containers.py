import av
import numpy as np
import pytest
import soundfile
from av.stream import Disposition

from earmark.datasets.synthetic import RATE_HZ
from tests.audio.helpers import read_stream, write_pcm16_wav
from tests.helpers import invoke_cli, read_tsv


@pytest.mark.parametrize("filename", ["a.mkv", "a.mov"])
def test_default_audio_track_is_read(tmp_path, filename):
    with av.open(str(tmp_path / filename), "w") as container:
        tracks = [container.add_stream("pcm_s16le", RATE_HZ, layout="mono") for _ in range(3)]
        tracks[1].disposition = Disposition.default
        for index, track in enumerate(tracks):
            frame = av.AudioFrame.from_ndarray(np.full((1, 800), index, "i2"), "s16", "mono")
            frame.rate, frame.pts = RATE_HZ, 0
            container.mux(track.encode(frame) + track.encode(None))
    assert set(read_stream(tmp_path / filename)[0].ravel() * 2**15) == {1}


def test_proprietary_formats_are_listed_with_conversion_advice(model_path, scene, tmp_path):
    directory = tmp_path / "in"
    scene.write_wav(directory / "converted.wav")
    data = write_pcm16_wav(directory / "a.w4v", np.arange(900), RATE_HZ).read_bytes()
    for filename in "a.w4v", "renamed.wav":
        (directory / filename).write_bytes(data[:20] + b"AW" + data[22:])
    (directory / "b.WAC").write_bytes(b"WAac\4\1" + bytes(400))
    for filename in "c.sud", "converted.sud":
        (directory / filename).write_bytes(bytes(400))
    assert invoke_cli("detect", model_path, directory, "-o", tmp_path / "out").returncode == 3
    problems = dict(read_tsv(tmp_path / "out/problems.tsv").values)
    assert {name: problem.split()[-1] for name, problem in problems.items()} == {
        "a.w4v": "Kaleidoscope",
        "b.WAC": "Kaleidoscope",
        "c.sud": "Host",
        "renamed.wav": "Kaleidoscope",
    }


@pytest.mark.parametrize(("sample_count", "factor"), [(80_000, 2), (80_000, 5), (81_920, 2)])
def test_flac_that_overstates_its_length_is_not_called_truncated(tmp_path, sample_count, factor):
    path = tmp_path / "a.flac"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, sample_count), RATE_HZ)
    data = path.read_bytes()
    path.write_bytes(data[:22] + (factor * sample_count).to_bytes(4) + data[26:])
    samples, stream = read_stream(path)
    assert len(samples) == sample_count
    (problem,) = stream.problems
    assert (
        problem == f"the header overstates the length; all {sample_count / RATE_HZ:.1f} s were read"
    )
