from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import EarmarkError
from earmark.audio.timestamps import find_start_time
from tests.helpers import add_guano_metadata, encode_media, invoke_cli, read_tsv


def format_comment(timestamp):
    """Return the comment that an AudioMoth writes."""
    return f"Recorded at {timestamp} by AudioMoth 24E144055E080032 at medium gain."


TRIGGER_COMMENT = format_comment("05:30:00 01/05/2024 (UTC)") + " Amplitude threshold was 4%."


@pytest.mark.parametrize(
    ("filename", "comment", "guano_timestamp", "expected"),
    [
        ("20240501_053000.WAV", "", "", "2024-05-01T05:30:00"),
        ("SITE_A_20240501_053000.wav", "", "", "2024-05-01T05:30:00"),
        ("S4A_0+1_20240501$053000.flac", "", "", "2024-05-01T05:30:00"),
        ("S_20240501_053000_000.wav", "", "", "2024-05-01T05:30:00"),
        ("S_20240501_053000_250.wav", "", "2024-05-01T05:30:07.250", "2024-05-01T05:30:07.250000"),
        ("20240501_043000.wav", "", "2024-05-01T05:30:00+01:00", "2024-05-01T05:30:00+01:00"),
        ("20240501_054000.wav", "", "2024-05-01T05:30:00Z", "2024-05-01T05:40:00"),  # a segment
        ("20240501_053000_001.wav", "", "2024-05-01T05:30:00Z", None),
        ("20240501T053000+1000.flac", "", "", "2024-05-01T05:30:00+10:00"),
        ("5E0BE100.WAV", "", "", "2020-01-01T00:00:00+00:00"),
        ("x.wav", format_comment("05:30:00 01/05/2024 (UTC)"), "", "2024-05-01T05:30:00+00:00"),
        (
            "x.wav",
            format_comment("05:30:00 01/05/2024 (UTC-3:30)"),
            "",
            "2024-05-01T05:30:00-03:30",
        ),
        ("x.wav", "", "2024-05-01T05:30:00", "2024-05-01T05:30:00"),
        ("x.wav", "", "2024-05-01 05:30:00-4:00", "2024-05-01T05:30:00-04:00"),
        ("20240501_053000.WAV", TRIGGER_COMMENT, "", "2024-05-01T05:30:00+00:00"),  # expanded
        ("20240501_053000.WAV", "", "1970-01-01T00:00:05Z", "2024-05-01T05:30:00"),
        (
            "20240501_053000T.WAV",
            TRIGGER_COMMENT,
            "2024-05-01T05:30:00Z",
            "2024-05-01T05:30:00+00:00",
        ),
        ("renamed.wav", TRIGGER_COMMENT, "", "2024-05-01T05:30:00+00:00"),
        (
            "20240501_020010_123.WAV",
            "",
            "2024-05-01T02:00:10.123Z",
            "2024-05-01T02:00:10.123000+00:00",
        ),
        (
            "20240501_020010_004.WAV",
            "",
            "2024-05-01T02:00:10.004Z",
            "2024-05-01T02:00:10.004000+00:00",
        ),
        ("20240501_020010_123.WAV", "", "2024-05-01T02:00:10Z", "2024-05-01T02:00:10.123000+00:00"),
        (
            "20240501_020010_004.WAV",
            "Expanded from 20240501_020000T.WAV as file 2 of 3.",
            "",
            "2024-05-01T02:00:10.004000",
        ),
        ("20240501_053000_b.wav", "", "2024-05-01T05:40:00", "2024-05-01T05:40:00"),
        ("20240501_053000_part2.wav", "", "2024-05-01T05:40:00", "2024-05-01T05:40:00"),
        ("20000101_000500.wav", "", "2024-05-01T05:30:00", "2024-05-01T05:30:00"),
        ("19700101_000500.WAV", format_comment("00:05:00 01/01/1970 (UTC)"), "", None),
        ("0000012C.WAV", "", "", None),
        ("5e0be100.wav", "", "", None),
        ("20241301_053000.WAV", "", "", None),
        ("20240501_053000_part2.wav", "", "", None),
    ],
)
def test_start_time_is_parsed_from_filename_comment_or_guano(
    filename, comment, guano_timestamp, expected
):
    start = find_start_time(filename, comment, {"Timestamp": guano_timestamp}).time
    assert (start and start.isoformat()) == expected


@given(st.datetimes(datetime(2017, 1, 1), datetime(2029, 1, 1)), st.text(max_size=30))
def test_filename_time_is_parsed_despite_invalid_metadata(time, metadata):
    time = time.replace(microsecond=0)
    filename = f"A_{time:%Y%m%d_%H%M%S}.wav"
    assert find_start_time(filename, metadata, {"Timestamp": metadata}).time == time
    utc_time = time.replace(tzinfo=UTC)
    assert find_start_time(f"{int(utc_time.timestamp()):08X}.WAV", metadata, {}).time == utc_time


def test_event_clock_times_have_time_zone_only_if_known(model, scene, scene_detections, tmp_path):
    directory = tmp_path / "in"
    for filename in "guano.wav", "none.wav", "S_20240501_235955.wav":
        scene.write_wav(directory / filename)
    start = datetime(2024, 5, 1, 23, 59, 55, tzinfo=UTC)
    add_guano_metadata(directory / "guano.wav", Timestamp=start)
    comment = format_comment("23:59:55 01/05/2024 (UTC+2)")
    encode_media(directory / "moth.wav", scene.samples, "pcm_s16le", comment=comment)
    model.detect_all(directory, tmp_path / "out")
    last_times = read_tsv(tmp_path / "out/events.tsv").groupby("filename").clock_time.last()
    expected = f"2024-05-02T00:00:{scene_detections[-1].onset_s - 5:06.3f}"
    assert list(last_times) == [expected, expected + "+00:00", expected + "+02:00", ""]


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("0166_20240531_223911.wav", "2024-05-31T22:39:11"),
        ("audiomoth_gps.wav", "2024-05-28T10:00:00+00:00"),
        ("20230322_172000_selec2.wav", None),
        ("AudiomothNoBatCalls.WAV", "2024-09-03T19:31:30+01:00"),
    ],
)
def test_start_time_of_third_party_recordings(model, shared_data, filename, expected):
    start = model.detect(shared_data / "odd-audio" / filename).start
    assert (start and start.isoformat()) == expected


@pytest.mark.parametrize(
    "filename",
    [
        "19700101_000500.wav",
        "A_19800101_000000.wav",
        "19800214_101500.wav",
        "A_20000101_000553.wav",
        "20000109_120000.wav",
    ],
)
def test_unset_clock_gives_no_time_and_a_problem(model, scene, tmp_path, filename):
    scene.write_wav(tmp_path / filename)
    detection = model.detect(tmp_path / filename)
    assert detection.start is None
    (problem,) = detection.problems
    assert "clock was never set" in problem


def test_numbered_siblings_are_segments_not_milliseconds(tmp_path):
    paths = [tmp_path / f"20240501_053000_{number}.wav" for number in (120, 121, 500)]
    for path in paths:
        path.touch()
    times = [find_start_time(str(path), "", {}).time for path in paths]
    assert times == [None, None, datetime(2024, 5, 1, 5, 30, 0, 500_000)]


@pytest.mark.parametrize(
    ("path", "timestamp_format", "expected"),
    [
        ("pond_01.05.2024-0530_b.wav", "%d.%m.%Y-%H%M", "2024-05-01T05:30:00"),
        ("1.5.24 5h30.wav", "%d.%m.%y %Hh%M", "2024-05-01T05:30:00"),
        ("240501_053000.WAV", "%y%m%d_%H%M%S.wav", "2024-05-01T05:30:00"),
        ("a/01May2024/0530+0200.wav", "%d%b%Y/%H%M%z", "2024-05-01T05:30:00+02:00"),
        ("20240105_053000.wav", "%Y%d%m_%H%M%S", "2024-05-01T05:30:00"),
        ("20240501_053000.wav", "%d.%m.%Y-%H%M", "2024-05-01T05:30:00"),  # a known name
        ("240501_0530.wav", "%y%m%d_%H%M%S", None),
    ],
)
def test_timestamp_format_reads_other_names(path, timestamp_format, expected):
    start = find_start_time(path, "", {}, timestamp_format=timestamp_format).time
    assert (start and start.isoformat()) == expected


@pytest.mark.parametrize(
    "timestamp_format", ["%H%M%S", "%Y%m%d", "%Y%m%d%Q", "%Y%m%d%H%m", "%Y%m%d%I", "%"]
)
def test_invalid_timestamp_format_is_rejected(model, timestamp_format):
    with pytest.raises(EarmarkError, match=r"timestamp.format"):
        model.detect("a.wav", timestamp_format=timestamp_format)


def test_detect_command_applies_timestamp_format(model_path, scene, scene_detections, tmp_path):
    for filename in "01.05.2024-0530.wav", "other.wav":
        scene.write_wav(tmp_path / "in" / filename)
    options = ["-o", tmp_path / "out", "--timestamp-format", "%d.%m.%Y-%H%M"]
    result = invoke_cli("detect", model_path, tmp_path / "in", *options)
    assert "does not match 1 of 2 file names: other.wav" in result.stderr
    clock_time = read_tsv(tmp_path / "out/events.tsv").clock_time[0]
    assert clock_time == f"2024-05-01T05:30:{scene_detections[0].onset_s:06.3f}"
