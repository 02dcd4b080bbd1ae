"""The method "mi-svm". With strong labels for all recordings, it is the paper's supervised SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, override

import numpy as np

from earmark.datasets.splits import assign_stratified_group_folds
from earmark.metrics.ranking import compute_auc_and_ap
from earmark.metrics.segments import find_positive_segments
from earmark.mil.base import NO_BAG
from earmark.mil.linear_model import LinearModel
from earmark.mil.svm import miSVM
from earmark.training.config import ExecutorConfig, MiSvmConfig
from earmark.training.segmental.base import (
    FitTask,
    SegmentalTrainer,
    SegmentSupervision,
    run_fit_tasks,
)
from earmark.training.segmental.features import SegmentTable
from earmark.utils.intervals import compute_overlaps
from earmark.utils.types import BoolArray, FloatArray, IntArray

TUNING_FOLD_COUNT = 4
NO_FOLD = -1
TUNING_LABEL_COUNT = 8
# The candidates for C times the number of features, which is a standardized row's squared norm.
NORMALIZED_COSTS = (0.02, 0.1, 0.5)
# The default class weight gives the positive segments at least this total per negative recording.
MIN_POSITIVE_WEIGHT_RATIO = 4

NEGATIVE_SEGMENT, AMBIGUOUS_SEGMENT, POSITIVE_SEGMENT = -1, 0, 1


class MiSvmTrainer(SegmentalTrainer[MiSvmConfig, LinearModel]):
    """Trains one linear mi-SVM for each label (Kumar and Raj 2016, algorithm 1)."""

    @override
    def tune_hyperparameters(
        self,
        table: SegmentTable,
        supervision: SegmentSupervision,
        is_training: BoolArray,
        executor: ExecutorConfig,
        seed: int,
    ) -> Self:
        """Unless C is set, select one for all labels by cross-validation within `is_training`.

        The criterion is the mean AUC of the labels that have the largest minority class.
        """
        if self.config.C is not None:
            return self
        tag_matrix = supervision.tag_matrix[is_training]
        minority_counts = np.minimum(tag_matrix.sum(axis=0), (~tag_matrix).sum(axis=0))
        label_indices = np.argsort(-minority_counts, kind="stable")[:TUNING_LABEL_COUNT].tolist()
        targets = supervision.tag_matrix[:, label_indices]
        fold_indices = np.full(len(targets), NO_FOLD)
        fold_indices[is_training] = assign_stratified_group_folds(
            targets[is_training],
            supervision.duplicate_groups[is_training],
            TUNING_FOLD_COUNT,
            np.random.default_rng(seed),
        )
        trainers = [
            type(self)(replace(self.config, C=cost / table.feature_count))
            for cost in NORMALIZED_COSTS
        ]
        tasks: list[FitTask[LinearModel]] = []
        for trainer in trainers:
            for fold in range(TUNING_FOLD_COUNT):
                is_fitted = is_training & (fold_indices != fold)
                label_tasks = trainer.create_fit_tasks(table, supervision, is_fitted, seed)
                tasks += [label_tasks[index] for index in label_indices]
        classifiers = run_fit_tasks(tasks, table, executor, "Selecting C")

        margins = self.concatenate_classifiers(classifiers).decision_function(table.rows)
        peak_margins = np.maximum.reduceat(margins, table.bag_starts)
        grid_shape = len(trainers), TUNING_FOLD_COUNT, len(label_indices)
        peak_margins = peak_margins.reshape(len(targets), *grid_shape)
        aucs = np.empty(grid_shape)
        for trainer_index, fold, column in np.ndindex(grid_shape):
            is_test = fold_indices == fold
            aucs[trainer_index, fold, column], _ = compute_auc_and_ap(
                peak_margins[is_test, trainer_index, fold, column], targets[is_test, column]
            )
        auc_sums = np.nan_to_num(aucs).reshape(len(trainers), -1).sum(axis=1)
        return trainers[int(auc_sums.argmax())]

    @override
    def create_fit_tasks(
        self,
        table: SegmentTable,
        supervision: SegmentSupervision,
        is_training: BoolArray,
        seed: int,
    ) -> list[FitTask[LinearModel]]:
        """Return one task for each label."""
        # By label index, then by recording index.
        segment_labels: list[dict[int, IntArray]] = [{} for _ in supervision.tag_matrix.T]
        for index in np.flatnonzero(is_training).tolist():
            for label_index, events_s in supervision.strong_labels[index].items():
                segments_s = supervision.segments_s[index]
                segment_labels[label_index][index] = label_segments(segments_s, events_s)
        return [
            partial(_fit_label_svm, self.config, table, is_training, is_tagged, labels)
            for is_tagged, labels in zip(supervision.tag_matrix.T, segment_labels, strict=True)
        ]

    @override
    def concatenate_classifiers(self, classifiers: Sequence[LinearModel]) -> LinearModel:
        return LinearModel(
            weights=np.concatenate([model.weights for model in classifiers]),
            bias=np.concatenate([model.bias for model in classifiers]),
        )


def _fit_label_svm(
    config: MiSvmConfig,
    table: SegmentTable,
    is_training: BoolArray,
    is_tagged: BoolArray,
    segment_labels: Mapping[int, IntArray],
) -> LinearModel:
    """Fit the SVM of one label, for which `segment_labels` has strong labels by recording index.

    Each training recording is a bag. If it has strong labels, only its negative segments stay in
    that bag, and each positive segment becomes a singleton bag, whose label mi-SVM cannot change.
    """
    recording_count = len(is_tagged)
    bag_indices = np.where(is_training, np.arange(recording_count), NO_BAG).repeat(table.bag_sizes)
    # The singleton bag of a row has the index `recording_count + row`.
    is_positive_bag = np.concatenate([is_tagged, np.ones(len(bag_indices), bool)])
    for recording_index, labels in segment_labels.items():
        rows = table.bag_starts[recording_index] + np.arange(len(labels))
        is_positive_bag[recording_index] = False
        bag_indices[rows] = np.select(
            [labels == NEGATIVE_SEGMENT, labels == POSITIVE_SEGMENT],
            [recording_index, recording_count + rows],
            default=NO_BAG,
        )

    in_positive_bag = is_positive_bag[bag_indices[bag_indices != NO_BAG]]
    if in_positive_bag.all() or not in_positive_bag.any():
        # With only one class to train on, every segment gets a negative margin.
        return LinearModel(np.zeros((1, table.feature_count), np.float32), np.array([-1.0]))
    negative_count = (is_training & ~is_tagged).sum()
    default_weight = max(MIN_POSITIVE_WEIGHT_RATIO * negative_count / in_positive_bag.sum(), 1)
    class_weight = {False: 1.0, True: config.positive_weight or default_weight}
    assert config.C is not None
    svm = miSVM(config.C, loss=config.loss, class_weight=class_weight)
    svm.fit_instances(np.asarray(table.rows), bag_indices, is_positive_bag)
    return LinearModel(svm.svm_.weights[None].astype(np.float32), svm.svm_.bias[None])


def label_segments(segments_s: FloatArray, events_s: FloatArray) -> IntArray:
    """Return each segment's label. Both arguments have (onset_s, offset_s) rows.

    A segment is positive if events cover at least half of it, negative if none overlaps it, and
    otherwise ambiguous. The segment whose center is nearest to an event's center is also positive,
    so that a short event has one.
    """
    has_overlap = compute_overlaps(segments_s, events_s) > 0
    labels = np.where(has_overlap, AMBIGUOUS_SEGMENT, NEGATIVE_SEGMENT)
    labels[find_positive_segments(segments_s, events_s)] = POSITIVE_SEGMENT
    centers_s = segments_s.mean(axis=1)
    boundaries_s = (centers_s[1:] + centers_s[:-1]) / 2
    labels[np.searchsorted(boundaries_s, events_s.mean(axis=1))] = POSITIVE_SEGMENT
    return labels
