"""Functions that tests of several packages share."""

import io
import logging
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import av
import guano
import numpy as np
import pandas as pd
import pytest

from earmark.datasets.synthetic import RATE_HZ

DATA_DIRECTORY = Path(__file__).parent / "data"
GOLDEN_DIRECTORY = Path(__file__).parent / "golden" / "v1"


def build_command(*arguments):
    return [sys.executable, "-m", "earmark", *map(str, arguments)]


def run_command(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, **options)


def invoke_cli(*arguments):
    """Like `run_command`, but in this process, whose global state is restored afterwards."""
    from earmark.cli.main import main
    from earmark.utils import errors

    logger, stdout, stderr = logging.getLogger("earmark"), io.StringIO(), io.StringIO()
    log_level = logger.level
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
        patch.setattr(sys, "argv", ["earmark", *map(str, arguments)])
        patch.setattr(logger, "handlers", [])
        patch.setattr(errors, "_option_formatter", errors._option_formatter)
        patch.setattr("gc.set_threshold", lambda threshold: None)
        patch.setattr("gc.freeze", lambda: None)
        try:
            with pytest.raises(SystemExit) as exit_info:
                main()
        finally:
            logger.setLevel(log_level)
    exit_code = exit_info.value.code
    return subprocess.CompletedProcess(arguments, exit_code, stdout.getvalue(), stderr.getvalue())


def read_tsv(path, **options):
    return pd.read_csv(path, sep="\t", keep_default_na=False, **options)


def read_exported_files(results_directory):
    """Return the content of each file by relative path, except results.sqlite and .lock."""
    return {
        path.relative_to(results_directory).as_posix(): path.read_bytes()
        for path in results_directory.rglob("*")
        if path.is_file() and path.name not in ("results.sqlite", ".lock")
    }


def encode_media(path, samples, codec, rate_hz=RATE_HZ, video=False, delay_s=0, **metadata):
    """Write mono audio, and optionally a preceding video track, in the container of `path`."""
    with av.open(str(path), "w") as container:
        container.metadata.update(metadata)
        video_track = container.add_stream("mpeg4", 5, width=32, height=32) if video else None
        audio_track = container.add_stream(codec, rate_hz, layout="mono") if codec else None
        for _ in range(5 if video_track else 0):
            container.mux(video_track.encode(av.VideoFrame(32, 32, "yuv420p")))
        if audio_track:
            audio_track.cctx.bit_rate = 64_000
            frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), "flt", "mono")
            frame.rate, frame.pts = rate_hz, delay_s * rate_hz
            container.mux(audio_track.encode(frame) + audio_track.encode(None))
        if video_track:
            container.mux(video_track.encode(None))
    return path


def add_guano_metadata(path, **fields):
    """Add `fields` to a WAV file with the format's reference library."""
    file = guano.GuanoFile(str(path))
    for name, value in {"GUANO|Version": "1.0", **fields}.items():
        file[name] = value
    file.write(make_backup=False)


def assert_command_failed(result, *expected_substrings):
    """Assert exit status 1 and one line on standard error that contains each substring."""
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert all(text in result.stderr for text in expected_substrings), result.stderr


def assert_same_events(actual, expected, tolerance_s=0.045):
    actual, expected = (
        sorted(events, key=lambda event: (event.label, event.onset_s))
        for events in (actual, expected)
    )
    assert expected
    assert [event.label for event in actual] == [event.label for event in expected]
    times_s = [[(e.onset_s, e.offset_s) for e in events] for events in (actual, expected)]
    np.testing.assert_allclose(*times_s, atol=tolerance_s)
