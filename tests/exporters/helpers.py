import crowsetta
import numpy as np

OPTIONAL_FORMATS = ["raven", "audacity", "csv", "parquet"]
UNKNOWN_LABEL = "unknown bird"


def read_editor_boxes(directory, filename):
    """Return a recording's boxes from its Raven table and from its Audacity track."""
    raven = crowsetta.formats.bbox.Raven.from_file(directory / f"raven/{filename}.selections.txt")
    audacity = crowsetta.formats.bbox.AudBBox.from_file(directory / f"audacity/{filename}.txt")
    return raven.to_bbox(), audacity.to_bbox()


def assert_rows_match_events(rows, events):
    """Assert that the (onset_s, offset_s, label) `rows` equal `events`, which are not empty."""
    assert events
    assert [label for *_, label in rows] == [event.label for event in events]
    expected_times_s = [(event.onset_s, event.offset_s) for event in events]
    np.testing.assert_allclose([row[:2] for row in rows], expected_times_s, atol=1e-6)
