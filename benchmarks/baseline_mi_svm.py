#!/usr/bin/env python3
"""An unoptimized mi-SVM baseline: librosa, GaussianMixture and a loop around LinearSVC.

    baseline_mi_svm.py TRAIN TEST OUT.tsv C

Prints the training time in seconds, and writes each test recording's maximum margin per label.
"""

import sys
import time
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

RELEVANCE_FACTOR = 0.3  # as in earmark
GMM_SAMPLE_FRAME_COUNT = 100_000  # as in earmark
SEGMENT_FRAME_COUNT, HOP_FRAME_COUNT = 100, 50
MAX_ITERATION_COUNT = 10  # earmark allows 50, so this limit favours the baseline's time


def _compute_mfccs(path: Path) -> np.ndarray:
    """Return shape (frames, 21), with windows of 20 ms and a hop of 10 ms."""
    samples, rate_hz = librosa.load(path, sr=None)
    mfccs = librosa.feature.mfcc(
        y=samples, sr=rate_hz, n_mfcc=21, n_fft=rate_hz // 50, hop_length=rate_hz // 100, n_mels=40
    )
    return mfccs.T.astype(float)


def _compute_segment_features(mfccs: np.ndarray, gmm: GaussianMixture) -> np.ndarray:
    """Return one row per segment with the F and M features (Kumar and Raj, eq. 11 to 14)."""
    posteriors, rows = gmm.predict_proba(mfccs), []
    for start_frame in range(0, max(len(mfccs) - HOP_FRAME_COUNT - 1, 1), HOP_FRAME_COUNT):
        frame_slice = slice(start_frame, start_frame + SEGMENT_FRAME_COUNT)
        soft_counts, weighted_sums = (
            posteriors[frame_slice].sum(axis=0),
            posteriors[frame_slice].T @ mfccs[frame_slice],
        )
        means = (weighted_sums + RELEVANCE_FACTOR * gmm.means_) / (
            soft_counts[:, None] + RELEVANCE_FACTOR
        )
        rows.append(np.concatenate([soft_counts / len(posteriors[frame_slice]), means.ravel()]))
    return np.array(rows)


def _fit_mi_svm(
    instances: np.ndarray, bag_indices: np.ndarray, is_positive_bag: np.ndarray, cost: float
) -> LinearSVC:
    labels = is_positive_bag[bag_indices]
    for _ in range(MAX_ITERATION_COUNT):
        svm = LinearSVC(C=cost).fit(instances, labels)
        margins, previous_labels = svm.decision_function(instances), labels
        labels = is_positive_bag[bag_indices] & (margins > 0)
        for bag_index in np.flatnonzero(is_positive_bag):
            instance_indices = np.flatnonzero(bag_indices == bag_index)
            labels[instance_indices[margins[instance_indices].argmax()]] = True
        if (labels == previous_labels).all():
            break
    return svm


def main(train_set: Path, test_set: Path, output_path: Path, cost: float) -> None:
    start_s = time.perf_counter()
    weak_labels = pd.read_csv(train_set / "weak.tsv", sep="\t", keep_default_na=False)
    tag_matrix = weak_labels.event_labels.str.get_dummies(",").astype(bool)
    train_mfccs = [
        _compute_mfccs(train_set / "audio" / filename) for filename in weak_labels.filename
    ]
    sampled_mfccs = np.random.default_rng(0).permutation(np.concatenate(train_mfccs))[
        :GMM_SAMPLE_FRAME_COUNT
    ]
    gmm = GaussianMixture(64, covariance_type="diag", random_state=0).fit(sampled_mfccs)
    bags = [_compute_segment_features(mfccs, gmm) for mfccs in train_mfccs]
    scaler = StandardScaler()
    instances = scaler.fit_transform(np.concatenate(bags))
    bag_indices = np.arange(len(bags)).repeat([len(bag) for bag in bags])
    svms = {
        label: _fit_mi_svm(instances, bag_indices, tag_matrix[label].to_numpy(), cost)
        for label in tag_matrix
    }
    print(time.perf_counter() - start_s)

    max_margins = {}
    for path in sorted((test_set / "audio").iterdir()):
        bag = scaler.transform(_compute_segment_features(_compute_mfccs(path), gmm))
        max_margins[path.name] = {
            label: svm.decision_function(bag).max() for label, svm in svms.items()
        }
    pd.DataFrame(max_margins).T.to_csv(output_path, sep="\t", index_label="filename")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), float(sys.argv[4]))
