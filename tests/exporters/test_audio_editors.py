import crowsetta
import numpy as np

from tests.exporters.helpers import assert_rows_match_events, read_editor_boxes
from tests.helpers import read_tsv

PITCHES_HZ = {"bark": 450, "chirp": 3500, "engine": 200, "hiss": 5500, "trill": 3600}


def test_crowsetta_reads_raven_and_audacity_files(exported_directory, expected_events):
    for boxes in read_editor_boxes(exported_directory, "04.wav"):
        rows = [(box.onset, box.offset, box.label) for box in boxes]
        assert_rows_match_events(rows, expected_events)
        assert all(box.low_freq < PITCHES_HZ[box.label] < box.high_freq for box in boxes)
        assert all(box.high_freq - box.low_freq < 6000 for box in boxes)


def test_multi_file_raven_table_has_cumulative_times(
    exported_directory, expected_events, demo_directory
):
    table = crowsetta.formats.bbox.Raven.from_file(exported_directory / "raven.selections.txt").df
    event_count = len(read_tsv(exported_directory / "events.tsv"))
    assert list(table.Selection) == list(range(1, event_count + 1))
    selections = table[table["Begin Path"] == str(demo_directory / "test/04.wav")]
    file_start_s = 40
    onsets_s = selections.begin_time_s - file_start_s
    offsets_s = selections.end_time_s - file_start_s
    rows = list(zip(onsets_s, offsets_s, selections.annotation, strict=True))
    assert_rows_match_events(rows, expected_events)
    np.testing.assert_allclose(selections["File Offset (s)"], onsets_s, atol=1e-6)
