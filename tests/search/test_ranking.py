import numpy as np
import pytest

import earmark
from earmark.search import ranking
from earmark.search.index import open_index
from earmark.search.query import Query
from earmark.search.ranking import create_shortlist, scan_index
from earmark.storage.results import open_results
from tests.search.helpers import find_true_event, synthesize_recording, write_audio


def read_first_recording(directory):
    with open_results(directory) as results:
        return next(results.iter_analyzed_recordings())


def list_hit_labels(archive, hits):
    events = (find_true_event(archive.events_by_name, h.recording.name, *h[1:3]) for h in hits)
    return [event and event.label for event in events]


def test_coarse_scan_finds_the_best_segments_of_an_exact_scan(archive, monkeypatch):
    index = open_index(archive.index_directory)
    vector = index.embed_interval(read_first_recording(archive.index_directory), 0.5, 0.75)
    features = index.metric.compute_features(index.sample.table.get_vectors())
    expected = np.sort(features @ index.metric.compute_features(vector[None])[0])[-4:]
    monkeypatch.setattr(ranking, "MIN_RESCORED_COUNT", len(features) // 4)
    monkeypatch.setattr(ranking, "BATCH_SEGMENT_COUNT", 1)
    (matches,), best_similarities = scan_index(
        index, [Query([vector] * 5)], 4
    )  # too many to expand
    np.testing.assert_allclose(np.sort(matches.similarities), expected, atol=1e-5)
    assert best_similarities.max() == pytest.approx(expected[-1], abs=1e-5)


def test_negatives_rerank_a_shortlist(archive):
    index = open_index(archive.index_directory)
    recording = read_first_recording(archive.index_directory)
    vectors = {
        event: index.embed_interval(recording, event.onset_s, event.offset_s)
        for event in archive.events_by_name[recording.name]
    }
    barks, chirps = ([vectors[e] for e in vectors if e.label == n] for n in ("bark", "chirp"))
    ambiguous = (barks[0] + chirps[0]) / 2
    shortlist = create_shortlist(index, Query([ambiguous]))
    for negatives, expected_label in (barks, "chirp"), (chirps, "bark"):
        hits = shortlist.rank_hits(Query([ambiguous], negatives), 3)
        assert list_hit_labels(archive, hits) == [expected_label] * 3


def test_band_selects_one_of_two_simultaneous_sounds(archive, tmp_path):
    samples, _ = synthesize_recording(50, {"bark": [1], "trill": [1]}, duration_s=3)
    earmark.build_index(write_audio(tmp_path / "both.wav", samples), tmp_path / "index")
    index, recording = open_index(archive.index_directory), read_first_recording(tmp_path / "index")
    for band_hz, expected_label in ((100, 2300), "bark"), ((2600, 4800), "trill"):
        query = Query([index.embed_interval(recording, 1, 1.3, band_hz)])
        hits = create_shortlist(index, query).rank_hits(query, 3)
        assert list_hit_labels(archive, hits) == [expected_label] * 3


def test_hits_keep_their_times_across_chunks_and_need_no_audio(archive, tmp_path):
    onsets_s = [3, 81.8, 86]  # the second call spans the end of the first chunk
    samples, events = synthesize_recording(51, {"chirp": onsets_s, "bark": [20, 50]}, 90)
    earmark.build_index(write_audio(tmp_path / "long.wav", samples), tmp_path / "index")
    index, recording = open_index(tmp_path / "index"), read_first_recording(tmp_path / "index")
    query = Query([index.embed_interval(recording, e.onset_s, e.offset_s) for e in events[:3]])
    hits = sorted(create_shortlist(index, query).rank_hits(query, 3))
    expected_intervals_s = [(event.onset_s, event.offset_s) for event in events[:3]]
    np.testing.assert_allclose([hit[1:3] for hit in hits], expected_intervals_s, atol=0.06)
    (tmp_path / "long.wav").unlink()
    query = Query([index.embed_interval(recording, *hits[2][1:3])])
    (hit,) = create_shortlist(index, query).rank_hits(query, 1)
    assert hit.onset_s == pytest.approx(86, abs=0.06)
