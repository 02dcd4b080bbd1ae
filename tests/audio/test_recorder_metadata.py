import struct

import numpy as np
import pytest
import soundfile

import earmark
from earmark import AudioError, EarmarkError
from earmark.datasets.synthetic import RATE_HZ
from tests.audio.helpers import convert_to_int16, encode_chunk, read_stream, write_pcm16_wav
from tests.helpers import add_guano_metadata, assert_same_events, invoke_cli, read_tsv

NOISE = np.random.default_rng(0).integers(-99, 99, 4000)


def encode_wamd(fields):
    parts = (struct.pack("<HI", key, len(value)) + value for key, value in fields.items())
    return encode_chunk(b"wamd", b"".join(parts))


def encode_bext(originator, timestamp):
    return encode_chunk(
        b"bext", (bytes(256) + originator.ljust(64, b"\0") + timestamp).ljust(602, b"\0")
    )


@pytest.mark.parametrize(
    ("rate_hz", "guano", "expected_rate_hz"),
    [
        (192_000, "TE: 2\nSamplerate: 384000", 384_000),
        (192_000, "TE: 2", 384_000),
        (44_100, "TE: 2.5", 110_250),
        (48_000, "TE: 0.5", 24_000),
        (38_400, "TE: 10\nSamplerate: 38400", 384_000),
        (250_000, "TE: 2\nSamplerate: 250000", 250_000),  # already restored to real time
        (384_000, "TE: 10", 384_000),
        *((48_000, f"TE: {factor}", 48_000) for factor in ("0", "-2", "nan", "inf", "ten", "")),
    ],
)
def test_guano_time_expansion_sets_real_rate(tmp_path, rate_hz, guano, expected_rate_hz):
    trailing = encode_chunk(b"guan", guano.encode())
    _, stream = read_stream(write_pcm16_wav(tmp_path / "a.wav", NOISE, rate_hz, b"", trailing))
    assert stream.rate_hz == expected_rate_hz


def test_wamd_gives_time_expansion_start_and_recorder(model, scene, scene_detections, tmp_path):
    wamd = encode_wamd({0: b"\1\0", 2: b"S4U01", 5: b"2024-05-01 05:30:00-05:00", 15: b"\x08\0"})
    path = write_pcm16_wav(tmp_path / "a.wav", convert_to_int16(scene.samples), 2000, b"", wamd)
    detection = model.detect(path)
    assert_same_events(detection.events, scene_detections)
    assert detection.start.isoformat() == "2024-05-01T05:30:00-05:00"
    assert read_stream(path)[1].recorder == "S4U01"


def test_time_expansion_option_overrides_metadata(
    model, model_path, scene, scene_detections, tmp_path
):
    path = tmp_path / "a.wav"
    soundfile.write(path, scene.samples, 6400)
    add_guano_metadata(path, TE=10)
    invoke_cli("detect", model_path, path, "-o", tmp_path / "out", "--time-expansion", "2.5")
    onsets_s = list(read_tsv(tmp_path / "out/events.tsv").onset)
    assert onsets_s == pytest.approx([event.onset_s for event in scene_detections], abs=0.045)
    assert model.detect(scene.samples, 6400, time_expansion=2.5).events == scene_detections
    assert model.detect(path, time_expansion=1).duration_s == len(scene.samples) / 6400
    with pytest.raises(AudioError, match=r"with a time expansion of 1e\+308; the limit"):
        model.detect(path, time_expansion=1e308)


@pytest.mark.parametrize("factor", [0, -1, float("nan"), float("inf")])
def test_invalid_time_expansion_is_rejected(model, scene, factor):
    with pytest.raises(EarmarkError, match="must be a positive number"):
        model.detect(scene.samples, RATE_HZ, time_expansion=factor)


@pytest.mark.parametrize(
    ("filename", "originator", "timestamp", "expected"),
    [
        ("240501_001_Tr1.WAV", b"ZOOM F3", b"2024-05-0105:30:00", "2024-05-01 05:30:00"),
        ("a.wav", b"", b"2024:05:0105-30-00", "2024-05-01 05:30:00"),
        ("20230101_120000.wav", b"", b"2024-05-0105:30:00", "2023-01-01 12:00:00"),
        ("20230101_120000_part2.wav", b"", b"2024-05-0105:30:00", "None"),
        ("a.wav", b"REAPER", b"2024-05-0105:30:00", "None"),
        ("a.wav", b"", b"2000-01-0100:00:09", "None"),
        ("a.wav", b"", b"0000-00-0000:00:00", "None"),
    ],
)
def test_bext_gives_start_unless_uncertain(tmp_path, filename, originator, timestamp, expected):
    path = write_pcm16_wav(tmp_path / filename, NOISE, 8000, encode_bext(originator, timestamp))
    assert str(read_stream(path)[1].start) == expected


@pytest.mark.parametrize(
    ("prefixes", "guano", "expected"),
    [
        (["PIPPIP", "NoID"], b"Model: Echo Meter Touch 2\nSerial: E1", {"pond"}),
        (["PIPPIP", "EPFU"], b"Model: Echo Meter Touch", {"pond"}),
        (["PIPPIP", "MYODAU", "NoID"], b"", {"pond"}),
        (["FOREST", "MEADOW"], b"Serial: S4A1", {"pond/FOREST", "pond/MEADOW"}),
    ],
)
def test_echo_meter_species_prefixes_are_one_site(model, tmp_path, prefixes, guano, expected):
    (tmp_path / "in/pond").mkdir(parents=True)
    for index, prefix in enumerate(prefixes):
        path = tmp_path / f"in/pond/{prefix}_20240501_213{index}00.wav"
        write_pcm16_wav(path, NOISE + index, RATE_HZ, b"", encode_chunk(b"guan", guano))
    model.detect_all(tmp_path / "in", tmp_path / "out")
    assert set(earmark.summarize(tmp_path / "out").sites) == expected
