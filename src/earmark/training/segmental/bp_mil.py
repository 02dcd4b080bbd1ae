"""The method "bp-mil"."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import override

import numpy as np

from earmark.io.archive import MAX_UNCOMPRESSED_BYTES
from earmark.mil.mlp import PerLabelMlp, compute_learning_rates
from earmark.training.config import BpMilConfig
from earmark.training.dataset import TrainingDataset
from earmark.training.segmental.base import FitTask, SegmentalTrainer, SegmentSupervision
from earmark.training.segmental.features import FLOAT32_BYTES, SegmentTable
from earmark.utils.errors import EarmarkError, format_option
from earmark.utils.types import BoolArray

MAX_WEIGHTS_PER_TASK = 1 << 17  # so that the networks of one task fit in the CPU cache
MIN_TASK_COUNT = 2


class BpMilTrainer(SegmentalTrainer[BpMilConfig, PerLabelMlp]):
    """Trains one network with a single hidden layer for each label (Kumar and Raj 2016, 4.3)."""

    @override
    def check_dataset(self, dataset: TrainingDataset, feature_count: int) -> None:
        if any(bag.events for bag in dataset.bags.values()):
            raise EarmarkError(
                f"the method bp-mil trains on tags only. For {format_option('times')}, "
                "use net or mi-svm."
            )
        parameter_count = len(dataset.labels) * self.config.hidden * (feature_count + 2)
        if FLOAT32_BYTES * parameter_count > 0.99 * MAX_UNCOMPRESSED_BYTES:
            raise EarmarkError(
                "the model would exceed the size limit of 1 GiB. "
                f"Use a smaller {format_option('hidden')} than {self.config.hidden}."
            )

    @override
    def create_fit_tasks(
        self,
        table: SegmentTable,
        supervision: SegmentSupervision,
        is_training: BoolArray,
        seed: int,
    ) -> list[FitTask[PerLabelMlp]]:
        """Return one task for each group of consecutive labels."""
        label_count = supervision.tag_matrix.shape[1]
        weight_count = label_count * self.config.hidden * table.feature_count
        task_count = max(math.ceil(weight_count / MAX_WEIGHTS_PER_TASK), MIN_TASK_COUNT)
        tag_matrices = np.array_split(supervision.tag_matrix, min(task_count, label_count), axis=1)
        return [
            partial(_fit_networks, self.config, table, is_training, tag_matrix, seed)
            for tag_matrix in tag_matrices
        ]

    @override
    def concatenate_classifiers(self, classifiers: Sequence[PerLabelMlp]) -> PerLabelMlp:
        return PerLabelMlp(
            hidden_weights=np.concatenate([mlp.hidden_weights for mlp in classifiers]),
            hidden_bias=np.concatenate([mlp.hidden_bias for mlp in classifiers]),
            output_weights=np.concatenate([mlp.output_weights for mlp in classifiers]),
            output_bias=np.concatenate([mlp.output_bias for mlp in classifiers]),
        )


def _fit_networks(
    config: BpMilConfig,
    table: SegmentTable,
    is_training: BoolArray,
    tag_matrix: BoolArray,
    seed: int,
) -> PerLabelMlp:
    """Train one network for each column of `tag_matrix` on the recordings in `is_training`."""
    rng = np.random.default_rng(seed)
    mlp = PerLabelMlp.from_random_weights(
        tag_matrix.shape[1], table.feature_count, config.hidden, rng
    )
    bags = list(compress(table.bags, is_training))
    learning_rates = compute_learning_rates(config.learning_rate, config.schedule, config.epochs)
    for _loss in mlp.train_epochs(bags, tag_matrix[is_training], learning_rates, rng):
        pass
    return mlp
