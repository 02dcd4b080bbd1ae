import csv
from datetime import datetime

import pytest

from earmark.audio.filename_times import get_filename_prefix
from earmark.audio.timestamps import find_start_time


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("HYD1_20240501T053000Z_20240501T063000Z.wav", "2024-05-01T05:30:00Z"),
        ("20240501_233000-20240502_003000.wav", "2024-05-01T23:30:00"),
        ("20240501_053000_to_20240501_063000.wav", "2024-05-01T05:30:00"),
        ("20240501_053000-063000.wav", "2024-05-01T05:30:00"),
        (
            "S20240501T053000.250000+0930_E20240501T063000.100000+0930_-1.23456+7.89012.wav",
            "2024-05-01T05:30:00.25+09:30",
        ),
        ("S20240501T053000250-0400_E20240501T063000100-0400.wav", "2024-05-01T05:30:00.25-04:00"),
        ("20240501T053000+1000_REC.wav", "2024-05-01T05:30:00+10:00"),
        ("20240501_053000_Dawn [-27.3884 152.8808].wav", "2024-05-01T05:30:00"),
        ("5678.240501123000.wav", "2024-05-01T12:30:00"),
        ("Swift01_20240501_053000(-0400).wav", "2024-05-01T05:30:00-04:00"),
        ("Swift01_20240501_053000_250Z.flac", "2024-05-01T05:30:00.25Z"),
        ("2024-05-01-birdnet-05:30:00.wav", "2024-05-01T05:30:00"),
        ("2024-05-01-birdnet-RTSP_2-05:30:00.wav", "2024-05-01T05:30:00"),
        ("2022-08-30_12-08-00.wav", "2022-08-30T12:08:00"),
        ("2022-08-30 12-08-00.wav", "2022-08-30T12:08:00"),
        ("2022-08-30T12_08_00.594Z.mp3", "2022-08-30T12:08:00.594Z"),
        ("pond 2022-08-30_12h08m00s.wav", "2022-08-30T12:08:00"),
        ("Audio 2022-08-30 at 02.08.00 PM.m4a", "2022-08-30T14:08:00"),
        ("20220830_120800_AM12.wav", "2022-08-30T12:08:00"),  # a recorder's name
        ("20220830_053000_PM.wav", "2022-08-30T05:30:00"),
        ("20220830120800.wav", "2022-08-30T12:08:00"),
        ("20240501_020010_123.WAV", "2024-05-01T02:00:10.123"),
        ("20240501_053000 (1).wav", "2024-05-01T05:30:00"),
        ("20240501_053000+05:45.wav", "2024-05-01T05:30:00+05:45"),
        ("20240501_053000_UTC+10.wav", "2024-05-01T05:30:00+10:00"),
        ("20240501_053000_UTC.wav", "2024-05-01T05:30:00Z"),
        ("20240501_053000-2359.wav", "2024-05-01T05:30:00"),  # no zone has these offsets
        ("20240501_053000-0615.wav", "2024-05-01T05:30:00"),
        ("20240501_053000+9999.wav", "2024-05-01T05:30:00"),
        ("19950612_053000.wav", "1995-06-12T05:30:00"),
        ("20000612_053000.wav", "2000-06-12T05:30:00"),
        ("20240501_053000-0002.wav", None),
        ("20240501_053000-02.wav", None),
        ("20240501_053000_3.wav", None),
        ("20240501_053000_clip.wav", None),
        ("20240501_053000_00015_000.wav", None),
        ("20240501_053000_12.0s_15.0s.wav", None),
        ("20240501_053000_robin_12-15.wav", None),
        ("20240501_063000_20240501_053000.wav", None),
        ("20240501_053000_wren_20240501_054000.wav", None),
        ("20240431_053000.wav", None),
        ("20240501_250000.wav", None),
        ("20240501_0001.wav", None),
        ("01-05-2024_05-30-00.wav", None),
        ("240501_053000.wav", None),
        ("120240501053000.wav", None),
    ],
)
def test_start_time_is_read_from_name_only_if_certain(filename, expected):
    start = find_start_time(filename, "", {}).time
    assert str(start) == str(expected and datetime.fromisoformat(expected))


def test_most_third_party_names_are_read_and_none_wrongly(shared_data):
    with (shared_data.parent / "inputs/audio/filenames.csv").open() as file:
        rows = list(csv.DictReader(file))
    read_count = 0
    for row in rows:
        if start := find_start_time(row["Filename"], "", {}).time:
            expected = datetime.fromisoformat(row["ExpectedDateTime"] + row["ExpectedTzOffset"])
            assert start.isoformat() == expected.isoformat(), row
            read_count += 1
    assert read_count >= 47


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("SITE_A_20240501_053000.wav", "SITE_A"),
        ("SITE_1_20240501_053000.wav", "SITE_1"),
        ("SITE__1_20240501_053000.wav", "SITE"),
        ("SITE_1_20240501_053000_000.wav", "SITE"),
        ("SITE_left_20240501_053000.wav", "SITE"),
        ("SITE_S_20240501_053000.wav", "SITE_S"),
        ("HYD1_20240501T053000Z_20240501T063000Z.wav", "HYD1"),
        ("Swift01_20240501_053000(-0400).wav", "Swift01"),
        ("5678.240501123000.wav", "5678"),
        ("20240501T053000+1000_Pond2_-1.2345+6.7890.wav", "Pond2"),
        ("S20240501T053000+1000_E20240501T063000+1000.wav", ""),
        ("Robin-85-2024-05-01-birdnet-05:30:00.mp3", ""),
    ],
)
def test_prefix_names_the_site(filename, expected):
    assert get_filename_prefix(filename) == expected
