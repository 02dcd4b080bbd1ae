#!/usr/bin/env python3
"""Score a results directory of `earmark detect --scores` against weak and strong labels.

    score.py TRUTH RESULTS

TRUTH contains audio/, weak.tsv and strong.tsv. RESULTS contains recordings.tsv, events.tsv and
scores/. Prints one JSON object. Needs pandas, soundfile and scikit-learn.

tag_auc, tag_ap  tagging: AUC and average precision over recordings (mean over classes)
timing_auc       localization: frame AUC within each recording that contains the class;
                 a constant score gets 0.5, and loudness alone gets 0.77 on field
frame_ap         the main metric: average precision over all 20 ms frames (mean over classes)
frame_f1         F1 of the frames that events.tsv covers, at the model's thresholds (pooled)
event_f1         F1 of events.tsv, matched one to one at intersection over union >= 0.3 (pooled)
unknown_auc      if TRUTH has unseen.txt, which lists the classes excluded from training: AUC of
                 the `unknown ...` scores for novel against known reference events
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile as sf
from sklearn.metrics import average_precision_score, roc_auc_score

FRAMES_PER_S = 50
MIN_IOU = 0.3
MAX_UNSCORED_TAIL_S = 0.1


class EventNovelty(NamedTuple):
    is_novel: bool
    score: float  # the mean over the event's frames of the highest `unknown ...` score


class _FrameGrids(NamedTuple):
    """One recording's arrays of shape (frames, classes)."""

    is_reference: np.ndarray
    is_predicted: np.ndarray
    is_evaluated: np.ndarray
    scores: np.ndarray


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", keep_default_na=False)


def read_frame_scores(path: Path, frame_count: int) -> pd.DataFrame:
    """Return the rows of a table in scores/ that contain the centers of the 20 ms frames."""
    rows = read_table(path)
    end_s, duration_s = rows.offset.iloc[-1], frame_count / FRAMES_PER_S
    if end_s < duration_s - MAX_UNSCORED_TAIL_S:
        sys.exit(f"{path} ends at {end_s} s, but its recording lasts {duration_s} s")
    centers_s = (np.arange(frame_count) + 0.5) / FRAMES_PER_S
    return rows.iloc[np.searchsorted(rows.offset, centers_s).clip(max=len(rows) - 1)]


def rasterize_events(events: pd.DataFrame, classes: list[str], frame_count: int) -> np.ndarray:
    """Return a Boolean array of shape (frames, classes) that is true within `events`."""
    grid = np.zeros((frame_count, len(classes)), bool)
    for event in events.itertuples():
        grid[_get_frame_slice(event.onset, event.offset), classes.index(event.event_label)] = True
    return grid


def compute_event_novelties(
    references: pd.DataFrame, novel_classes: set[str], frame_scores: pd.DataFrame
) -> list[EventNovelty]:
    """Score each reference event, except known events that overlap a novel event."""
    unknown_scores = frame_scores.filter(regex="^unknown ").max(axis=1).to_numpy()
    novel_events = references[references.event_label.isin(novel_classes)]
    novel_grid = rasterize_events(novel_events, sorted(novel_classes), len(frame_scores))
    novelties = []
    for event in references.itertuples():
        frame_slice = _get_frame_slice(event.onset, event.offset)
        is_novel = event.event_label in novel_classes
        if len(unknown_scores[frame_slice]) and (is_novel or not novel_grid[frame_slice].any()):
            novelties.append(EventNovelty(is_novel, unknown_scores[frame_slice].mean()))
    return novelties


def compute_novelty_auc(novelties: list[EventNovelty]) -> float:
    return roc_auc_score(
        [novelty.is_novel for novelty in novelties], [novelty.score for novelty in novelties]
    )


def score_results(truth_directory: Path, results_directory: Path) -> dict[str, float]:
    tags_by_filename = {
        row.filename: set(filter(None, row.event_labels.split(",")))
        for row in read_table(truth_directory / "weak.tsv").itertuples()
    }
    unseen_path = truth_directory / "unseen.txt"
    novel_classes = set(unseen_path.read_text().split()) if unseen_path.exists() else set()
    classes = sorted(set().union(*tags_by_filename.values()) - novel_classes)
    recordings = read_table(results_directory / "recordings.tsv").set_index("filename")
    recording_scores = recordings.loc[list(tags_by_filename)].reindex(columns=classes, fill_value=0)
    is_tagged = np.array(
        [[label in tags for label in classes] for tags in tags_by_filename.values()]
    )

    all_references = read_table(truth_directory / "strong.tsv")
    all_predictions = read_table(results_directory / "events.tsv")
    grids, novelties = [], []
    match_count = event_count = 0
    for filename, tags in tags_by_filename.items():
        frame_count = int(sf.info(truth_directory / "audio" / filename).duration * FRAMES_PER_S)
        scores = read_frame_scores(results_directory / "scores" / f"{filename}.tsv", frame_count)
        references = all_references[all_references.filename == filename]
        predictions = all_predictions[all_predictions.filename == filename]
        if novel_classes:
            novelties += compute_event_novelties(references, novel_classes, scores)
        # A class that is tagged but has no strong label cannot be evaluated in this recording.
        evaluated_classes = set(classes) - (tags - set(references.event_label))
        references = references[references.event_label.isin(evaluated_classes)]
        predictions = predictions[predictions.event_label.isin(evaluated_classes)]
        match_count += _count_matches(references, predictions)
        event_count += len(references) + len(predictions)
        grids.append(
            _FrameGrids(
                is_reference=rasterize_events(references, classes, frame_count),
                is_predicted=rasterize_events(predictions, classes, frame_count),
                is_evaluated=np.tile(
                    [label in evaluated_classes for label in classes], (frame_count, 1)
                ),
                scores=scores.reindex(columns=classes, fill_value=0).to_numpy(np.float32),
            )
        )

    pooled_grids = _FrameGrids(*(np.concatenate(arrays) for arrays in zip(*grids, strict=True)))
    metrics = {
        "tag_auc": roc_auc_score(is_tagged, recording_scores),
        "tag_ap": average_precision_score(is_tagged, recording_scores),
        "timing_auc": _compute_timing_auc(grids),
        "frame_ap": _compute_frame_ap(pooled_grids),
        "frame_f1": _compute_frame_f1(pooled_grids),
        "event_f1": 2 * match_count / event_count,
    }
    if novel_classes:
        metrics["unknown_auc"] = compute_novelty_auc(novelties)
    return {name: round(float(value), 3) for name, value in metrics.items()}


def _get_frame_slice(onset_s: float, offset_s: float) -> slice:
    """Return the slice of frames from `onset_s` to `offset_s`, with at least one frame."""
    start_frame = round(onset_s * FRAMES_PER_S)
    return slice(start_frame, max(start_frame + 1, round(offset_s * FRAMES_PER_S)))


def _count_matches(references: pd.DataFrame, predictions: pd.DataFrame) -> int:
    """Greedily match each reference to the unmatched prediction of its label with the best IoU."""
    match_count = 0
    for label, label_references in references.groupby("event_label"):
        label_predictions = predictions[predictions.event_label == label]
        unmatched_intervals_s = label_predictions[["onset", "offset"]].to_numpy(float)
        for onset_s, offset_s in label_references[["onset", "offset"]].to_numpy():
            onsets_s, offsets_s = unmatched_intervals_s.T
            intersections_s = np.minimum(offsets_s, offset_s) - np.maximum(onsets_s, onset_s)
            unions_s = np.maximum(offsets_s, offset_s) - np.minimum(onsets_s, onset_s)
            ious = intersections_s / unions_s
            if len(ious) and ious.max() >= MIN_IOU:
                match_count += 1
                unmatched_intervals_s = np.delete(unmatched_intervals_s, ious.argmax(), axis=0)
    return match_count


def _compute_timing_auc(recording_grids: Iterable[_FrameGrids]) -> float:
    """Return the mean AUC over each recording's classes with both positive and negative frames."""
    aucs = []
    for grids in recording_grids:
        is_defined = grids.is_reference.any(axis=0) & ~grids.is_reference.all(axis=0)
        for class_index in np.flatnonzero(is_defined):
            aucs.append(
                roc_auc_score(grids.is_reference[:, class_index], grids.scores[:, class_index])
            )
    return float(np.mean(aucs))


def _compute_frame_ap(grids: _FrameGrids) -> float:
    """Return the mean average precision over the classes that have a reference event."""
    precisions = []
    for class_index in np.flatnonzero(grids.is_reference.any(axis=0)):
        frame_mask = grids.is_evaluated[:, class_index]
        precisions.append(
            average_precision_score(
                grids.is_reference[frame_mask, class_index], grids.scores[frame_mask, class_index]
            )
        )
    return float(np.mean(precisions))


def _compute_frame_f1(grids: _FrameGrids) -> float:
    true_positive_count = (grids.is_reference & grids.is_predicted).sum()
    return 2 * true_positive_count / (grids.is_reference.sum() + grids.is_predicted.sum())


if __name__ == "__main__":
    print(json.dumps(score_results(Path(sys.argv[1]), Path(sys.argv[2]))))
