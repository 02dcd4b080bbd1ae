import shutil
from collections import Counter

import pandas as pd

import earmark
from earmark.audio.discovery import find_recordings
from earmark.core.answers import Answer
from earmark.inference.batch import detect_recordings
from earmark.storage.results import open_results
from tests.exporters.helpers import UNKNOWN_LABEL
from tests.helpers import read_exported_files, read_tsv


def test_cluster_examples_come_from_distinct_recordings(open_set_results):
    clusters = read_tsv(open_set_results / "clusters.tsv")
    assert clusters[["cluster", "events", "recordings"]].values.tolist() == [[1, 12, 8]] * 5
    assert clusters.filename.is_unique
    events = read_tsv(open_set_results / "events.tsv")
    assert set(events.cluster[events.event_label == UNKNOWN_LABEL]) == {"1"}
    assert set(events.cluster[events.event_label != UNKNOWN_LABEL]) == {""}


def test_clusters_table_omits_rejected_events(open_set_results, tmp_path):
    directory = shutil.copytree(open_set_results, tmp_path / "out")
    with open_results(directory) as results:
        results.answers.insert_answers(
            (results.list_recordings_by_name(name)[0].key, Answer(example, "no"))
            for name, example in list(results.iter_cluster_examples())
        )
    earmark.export(directory)
    members = read_tsv(directory / "events.tsv").query("cluster == '1'")
    (row,) = read_tsv(directory / "clusters.tsv").itertuples()
    assert (row.events, row.recordings) == (12 - 5, members.filename.nunique())
    assert (row.filename, row.onset) == (members.filename.iloc[0], members.onset.iloc[0])


def test_clusters_depend_on_thresholds_but_not_on_run_order(
    open_set_model, open_set_audio, open_set_results, tmp_path
):
    paths = sorted(open_set_audio.iterdir())
    for subset in paths[6:], paths:
        open_set_model.detect_all(subset, tmp_path, scores=True)
    assert read_exported_files(tmp_path) == read_exported_files(open_set_results)
    assert earmark.export(tmp_path, threshold={UNKNOWN_LABEL: 1}, formats="parquet").clusters == 0
    assert read_tsv(tmp_path / "clusters.tsv").empty
    earmark.export(tmp_path, threshold={UNKNOWN_LABEL: 0.5})
    assert pd.read_parquet(tmp_path / "events.parquet").cluster.sum() == 12


def test_events_without_stored_embeddings_are_not_clustered(
    open_set_model, open_set_audio, tmp_path
):
    recordings = find_recordings(open_set_audio)[:3]
    tally = detect_recordings(open_set_model, recordings, tmp_path, store_embeddings=False)
    assert (tally.unknown, tally.clusters) == (3, 0)


def test_summary_counts_unknown_events_by_nearest_label(open_set_results):
    expected_counts = Counter(filter(None, read_tsv(open_set_results / "events.tsv").nearest))
    rows = [row for row in earmark.summarize(open_set_results).lines if row.label == UNKNOWN_LABEL]
    assert {row.nearest: row.events for row in rows} == expected_counts
