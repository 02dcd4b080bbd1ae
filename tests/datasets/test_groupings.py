import numpy as np
import pytest
import soundfile

from earmark import EarmarkError
from earmark.datasets.groupings import find_groupings
from earmark.datasets.loading import load_bags
from tests.helpers import add_guano_metadata

NAMES = ["a.wav", "b.wav", "c.wav", "d.wav"]


def write_recordings(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / name, np.zeros(80), 8000)


def list_groupings(directory, names, tags=None, group=None):
    """Return each grouping's description and its group indices, in the order of `names`."""
    bags = load_bags(directory, tags)
    recordings = {bag.recording.name: bag.recording for bag in bags}
    return [
        (grouping.description, grouping.get_group_indices(map(recordings.get, names)).tolist())
        for grouping in find_groupings(bags, group, tags)
    ]


@pytest.mark.parametrize(
    ("names", "expected_unit"),
    [
        ("wren/wood/a.wav robin/wood/b.wav wren/pond/c.wav robin,wren/pond/d.wav", "site"),
        ("wren/2024-05-01/wood/a.wav wren/wood/b.wav wren/pond/c.wav robin/pond/d.wav", "site"),
        (
            "wren/A_20240501_050000.wav robin/A_20240502_050000.wav "
            "wren/B_20240501_060000.wav robin/B_20240503_050000.wav",
            "site",
        ),
        (
            "wren/20240501_050000.wav robin/20240501_060000.wav "
            "wren/20240502_050000.wav robin/20240502_060000.wav",
            "day",
        ),
        ("wren/XC12_1.wav robin/XC12_2.wav wren/XC34 part1.wav wren/XC34 part2.wav", "source"),
        ("wren/a_0.0_3.0.wav wren/a_3.0_6.0.wav wren/b_0s-3s.wav robin/b_3s-6s.wav", "source"),
        ("wren/tape_01-000.wav wren/tape_01-005.wav wren/tape_02-0.wav a/tape_02-5.wav", "source"),
    ],
)
def test_paths_give_groups_across_class_directories(tmp_path, names, expected_unit):
    names = [name + "wav" for name in (names + " ").split("wav ")[:-1]]
    write_recordings(tmp_path, names)
    description, indices = list_groupings(tmp_path, names)[0]
    assert (description.split()[0], indices) == (expected_unit, [0, 0, 1, 1])


@pytest.mark.parametrize(
    "names",
    [
        "wren/wren_1.wav wren/wren_2.wav robin/robin_1.wav robin/robin_2.wav",
        "wren/clip_1.wav wren/clip_2.wav robin/clip_3.wav robin/clip_4.wav",
        "wren/XC11.wav wren/XC12.wav robin/XC13.wav robin/XC14.wav",
    ],
)
def test_labels_and_serial_numbers_are_no_groups(tmp_path, names):
    write_recordings(tmp_path, names.split())
    assert list_groupings(tmp_path, names.split()) == []


@pytest.fixture
def table_path(tmp_path):
    write_recordings(tmp_path, NAMES)
    path = tmp_path / "tags.csv"
    path.write_text(
        "filename,tags,Author,Site name,weather\n"
        "a.wav,wren,Ann,Wood,dry\nb.wav,,Bo, wood,wet\nc.wav,wren,ann,Pond,wet\nd.wav,,Cy,,dry\n"
    )
    return path


def test_site_column_precedes_recordist_column(tmp_path, table_path):
    assert list_groupings(tmp_path, NAMES, table_path) == [
        ('site (from the column "Site name")', [0, 0, 1, 2]),
        ('recordist (from the column "Author")', [0, 1, 0, 2]),
    ]


def test_group_option_replaces_the_inferred_groupings(tmp_path, table_path):
    assert list_groupings(tmp_path, NAMES, table_path, "none") == []
    assert list_groupings(tmp_path, NAMES, table_path, "weather") == [("weather", [0, 1, 1, 0])]
    sites_path = tmp_path / "sites.csv"
    sites_path.write_text("filename,site\na.wav,x\nb.wav,y\nc.wav,y\nd.wav,y\n")
    assert list_groupings(tmp_path, NAMES, table_path, sites_path) == [
        ("site (from the table of sites)", [0, 1, 1, 1])
    ]
    with pytest.raises(EarmarkError, match='cannot group by "wind"'):
        list_groupings(tmp_path, NAMES, table_path, "wind")


def test_guano_position_and_serial_number_give_groups(tmp_path):
    write_recordings(tmp_path, NAMES)
    positions = [(52.1011, 4.3002), (52.1013, 4.3004), (52.31, 4.3), (-52.1, 4.3)]
    for name, position, serial in zip(NAMES, positions, "ABAB", strict=True):
        add_guano_metadata(tmp_path / name, **{"Loc Position": position, "Serial": serial})
    assert list_groupings(tmp_path, NAMES, dict.fromkeys(NAMES, "bat")) == [
        ("site (from the GUANO position)", [0, 0, 1, 2]),
        ("recorder (from its serial number)", [0, 1, 0, 1]),
    ]
