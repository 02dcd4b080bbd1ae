import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import earmark
from tests.reporting.helpers import RecordingSpec, add_answer, list_rows, write_results

START = "2024-05-01T05:00:00"


def count_events(directory):
    """Return the number of events and of confirmed events for each label that has events."""
    rows = earmark.summarize(directory).lines
    return {row.label: (row.events, row.confirmed) for row in rows if row.events}


def write_channels(directory, left_intervals_s, right_intervals_s):
    return write_results(
        directory,
        RecordingSpec("left/1.wav", START, 1, left_intervals_s),
        RecordingSpec("right/1.wav", START, 1, right_intervals_s),
    )


def test_event_that_pieces_split_counts_once(tmp_path):
    write_results(
        tmp_path,
        RecordingSpec("a.wav", START, 1, [(58, 60)]),
        RecordingSpec("b.wav", "2024-05-01T05:01:00", 1, [(0, 2)]),
        RecordingSpec("original.wav", START, 2, [(58, 62)]),
    )
    assert list_rows(tmp_path) == [("all", "2024-05-01", 2, 1, 2)]
    assert earmark.summarize(tmp_path).duplicates == [
        ("a.wav", "original.wav", 1, 1),
        ("b.wav", "original.wav", 1, 1),
    ]


def test_events_match_although_start_of_piece_is_rounded(tmp_path):
    write_results(
        tmp_path,
        RecordingSpec("original.wav", START, 2, [(20.6, 20.7), (30.6, 30.7)]),
        RecordingSpec("piece.wav", "2024-05-01T05:00:12", 1, [(8, 8.1), (18, 18.1)]),  # at 12.6 s
    )
    assert count_events(tmp_path) == {"owl": (2, 0)}


def test_event_in_only_one_channel_counts(tmp_path):
    write_channels(tmp_path, [(1, 2), (5, 6)], [(1.02, 1.98), (6.5, 7), (20, 21)])
    assert count_events(tmp_path) == {"owl": (4, 0)}


@pytest.mark.parametrize("name", ["left/1.wav", "right/1.wav"])
def test_answer_in_one_copy_applies_to_both(tmp_path, name):
    intervals_s = [(1, 2), (2.05, 3), (3.05, 4), (10, 11)]
    write_channels(tmp_path, intervals_s, intervals_s)
    add_answer(tmp_path, name, (1, 2), "no")
    add_answer(tmp_path, name, (3.05, 4), "yes")
    add_answer(tmp_path, name, (10, 11), "yes", label="bat")
    assert count_events(tmp_path) == {"owl": (2, 1), "bat": (1, 1)}


def test_confirmation_counts_once_and_outweighs_rejection(tmp_path):
    write_channels(tmp_path, [(1, 2), (5, 6)], [(1, 2), (5, 6)])
    add_answer(tmp_path, "left/1.wav", (1, 2), "no")
    add_answer(tmp_path, "left/1.wav", (5, 6), "yes")
    for interval_s in (1, 2), (5, 6):
        add_answer(tmp_path, "right/1.wav", interval_s, "yes")
    assert count_events(tmp_path) == {"owl": (2, 2)}


def test_completed_minute_keeps_event_of_other_channel(tmp_path):
    write_channels(tmp_path, [(1, 2)], [(1, 2), (30, 31)])
    add_answer(tmp_path, "left/1.wav", (0, 60), "complete")
    assert count_events(tmp_path) == {"owl": (1, 0)}


@given(
    st.lists(
        st.tuples(st.integers(0, 30), st.integers(2, 20), st.booleans(), st.booleans()),
        min_size=1,
        max_size=6,
    )
)
def test_effort_and_events_equal_union_of_minutes(tmp_path_factory, pieces):
    """Each minute of the audio has one owl. A piece may lack its second minute, or the bat band."""
    specs, owl_minutes, bat_minutes = [], set(), set()
    for index, (first_minute, minute_count, has_gap, has_bat_band) in enumerate(pieces):
        minutes = [minute for minute in range(minute_count) if not (has_gap and minute == 1)]
        owl_minutes.update(first_minute + minute for minute in minutes)
        bat_minutes.update(first_minute + minute for minute in minutes if has_bat_band)
        specs.append(
            RecordingSpec(
                f"{index}.wav",
                f"2024-05-01T05:{first_minute:02}:00",
                minute_count,
                [(60 * minute + 5, 60 * minute + 6) for minute in minutes],
                gaps_s=((60, 120),) if has_gap else (),
                probabilities=(0.9, 0.1 if has_bat_band else np.nan),
            )
        )
    summary = earmark.summarize(write_results(tmp_path_factory.mktemp("pieces"), *specs))
    owl, bat = summary.lines
    assert (owl.minutes_analysed, owl.events) == (len(owl_minutes), len(owl_minutes))
    assert bat.minutes_analysed == len(bat_minutes)
    all_event_count = sum(len(spec.event_intervals_s) for spec in specs)
    assert sum(row.events_not_counted for row in summary.duplicates) == all_event_count - owl.events
