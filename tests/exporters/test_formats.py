from dataclasses import replace

import pandas as pd
import pytest

from earmark import EarmarkError
from earmark.exporters.formats import resolve_formats
from earmark.io.strong_labels import read_strong_labels
from tests.exporters.helpers import OPTIONAL_FORMATS, assert_rows_match_events
from tests.helpers import read_exported_files


def test_resolve_formats_normalizes_and_validates_names():
    assert resolve_formats(["Raven, csv"], "raven") == ("tsv", "csv", "raven")
    with pytest.raises(EarmarkError, match='no format "excel"'):
        resolve_formats("excel")


def test_special_labels_are_escaped_and_round_trip_in_all_formats(model, demo_directory, tmp_path):
    labels = ("=1+1", "Chewing, mastication", "../x", "<b>", "鳥")
    relabelled = replace(model, labels=labels)
    relabelled.detect_all(demo_directory / "test", tmp_path, formats=OPTIONAL_FORMATS)
    table = pd.read_parquet(tmp_path / "events.parquet")
    assert set(table.event_label) == set(labels)
    rows = table[["onset", "offset", "event_label"]].values.tolist()
    for name in "events.tsv", "events.csv", "raven", "raven.selections.txt", "audacity":
        records = read_strong_labels(tmp_path / name)
        assert_rows_match_events(rows, [record.event for record in records if record.event])
    for name, content in read_exported_files(tmp_path).items():
        if not name.endswith(".parquet"):
            assert b"\t=" not in content
            assert b",=" not in content
