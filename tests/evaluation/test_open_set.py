from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import earmark
from earmark import Event
from earmark.core.hierarchy import Link
from earmark.exporters.frame_scores import get_scores_path
from tests.evaluation.helpers import FRAMES_PER_S, write_frame_scores, write_run
from tests.helpers import read_tsv

UNKNOWN_LABEL = "unknown bird"
LABELS = ("bark", "chirp", "trill", UNKNOWN_LABEL)
LINKS = (Link("chirp", "bird"), Link("trill", "bird"))


def write_perfect_run(directory, links=LINKS):
    """Store a run that detects every event, and reports each warble as an unknown bird.

    Each of the 12 recordings has a known bird, 0 to 2 warbles and a bark. Returns those events.
    """
    rng, references, recordings = np.random.default_rng(5), {}, []
    for index in range(12):
        sounds = ["chirp" if index % 2 else "trill", *["warble"] * (index % 3), "bark"]
        events = [Event(2 * i + 0.25, 2 * i + 1.03, sound, 0.9) for i, sound in enumerate(sounds)]
        predictions = [
            replace(e, label=UNKNOWN_LABEL, nearest="trill") if e.label == "warble" else e
            for e in events
        ]
        logits, probabilities = rng.normal(-3, 1, (8 * FRAMES_PER_S, len(LABELS))), [0.1] * 4
        for event in predictions:
            frames = slice(int(event.onset_s * FRAMES_PER_S), int(event.offset_s * FRAMES_PER_S))
            logits[frames, LABELS.index(event.label)] += 5
            probabilities[LABELS.index(event.label)] = 0.9
        references[name := f"{index:02}.wav"] = events
        recording = write_frame_scores(directory, name, logits, LABELS, probabilities)
        recordings.append((recording, predictions))
    write_run(directory, LABELS, recordings, parents={"bird": ["chirp", "trill"]}, links=links)
    return references


def rename_labels(events, new_labels):
    return [replace(event, label=new_labels.get(event.label, event.label)) for event in events]


def test_open_set_metrics_match_scikit_learn_and_manual_counts(tmp_path):
    references = write_perfect_run(tmp_path)
    # One known event becomes novel and one novel event becomes known, so no metric is perfect.
    references["00.wav"] = rename_labels(references["00.wav"], {"trill": "owl"})
    references["01.wav"] = rename_labels(references["01.wav"], {"warble": "trill"})
    is_novel, mean_scores = [], []
    for name, events in references.items():
        scores = read_tsv(get_scores_path(tmp_path, name))
        for event in events:
            overlaps_s = scores.offset.clip(upper=event.offset_s) - scores.onset.clip(event.onset_s)
            is_novel.append(event.label in ("owl", "warble"))
            mean_scores.append(np.average(scores[UNKNOWN_LABEL], weights=overlaps_s.clip(0)))
    evaluation = earmark.evaluate(tmp_path, times=references, resamples=20)
    overall = evaluation.overall
    assert overall["unknown_auc"].value == pytest.approx(roc_auc_score(is_novel, mean_scores))
    assert overall["unknown_found"].value == pytest.approx(11 / 12)
    assert overall["known_called_unknown"].value == pytest.approx(1 / 24)
    assert overall["false_unknown_per_hour"].value == 0
    assert UNKNOWN_LABEL not in evaluation.labels
    assert "Unknown against known" in evaluation.save(tmp_path / "report")[1].read_text()


def test_recording_tagged_with_parent_only_is_not_negative_for_subclasses(tmp_path):
    references = write_perfect_run(tmp_path)
    tags = {name: {event.label for event in events} for name, events in references.items()}
    tags["00.wav"] = {"bird", "bark"}
    tags["01.wav"] = {"Bird", "bark", "rain"}
    tags["02.wav"] = {UNKNOWN_LABEL, "bark"}
    labels = earmark.evaluate(tmp_path, tags, resamples=0).labels
    assert [labels[name]["precision"].value for name in ("trill", "chirp", "bark")] == [1, 1, 1]
    assert [labels[name]["tagged"].value for name in ("trill", "chirp", "bark")] == [4, 5, 12]


def test_ground_truth_is_interpreted_under_model_hierarchy(tmp_path):
    extra_links = Link("bird", "animal"), Link("bark", "duet", "part"), Link("car", "machine")
    references = write_perfect_run(tmp_path, (*LINKS, *extra_links))
    tags = {
        name: {event.label for event in rename_labels(events, {"bark": "duet"})} | {"animal", "car"}
        for name, events in references.items()
    }
    evaluation = earmark.evaluate(tmp_path, tags, resamples=0)
    assert evaluation.labels["bark"]["precision"].value == 1
    assert evaluation.overall["unknown_tag_auc"].value == 1


@pytest.mark.parametrize(
    ("extra_links", "novel"), [([Link("warble", "bird")], None), ([], "Warble")]
)
def test_stray_label_is_not_novel_if_novel_labels_are_declared(
    tmp_path, caplog, extra_links, novel
):
    references = write_perfect_run(tmp_path, (*LINKS, *extra_links))
    references["00.wav"].append(Event(6, 7, "rain", 1))
    overall = earmark.evaluate(tmp_path, times=references, novel=novel, resamples=0).overall
    assert overall["unknown_found"].value == overall["unknown_tag_auc"].value == 1
    assert "not evaluated: rain. Give those" in caplog.text


def test_detections_in_unlabelled_selections_are_no_false_positives(tmp_path):
    references = write_perfect_run(tmp_path / "run")
    rows = [
        f"{name},{e.onset_s},{e.offset_s},{'' if name < '04' and e.label == 'bark' else e.label}"
        for name, events in references.items()
        for e in events
    ]
    (path := tmp_path / "times.csv").write_text("\n".join(["filename,onset,offset,label", *rows]))
    metrics = earmark.evaluate(tmp_path / "run", times=path, resamples=0).labels["bark"]
    assert (metrics["events"].value, metrics["false_per_hour"].value) == (8, 0)
    assert metrics["precision"].value == metrics["event_f1"].value == 1
    assert metrics["segment_auc"].value == pytest.approx(1, abs=0.001)
