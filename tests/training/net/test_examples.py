from dataclasses import replace

import numpy as np
import pytest

from earmark.core.recording import Recording
from earmark.training.net.dataset import ExampleSet, Supervision, TrainingExample
from earmark.training.net.examples import select_calibration_targets
from earmark.training.teacher.annotation import TeacherAnnotations
from tests.training.factories import create_dataset


@pytest.mark.parametrize(
    ("segment_count", "expected"),
    [(0, [False, True, True]), (9, [False, True, True]), (10, [False, True, False])],
)
def test_tags_calibrate_a_teachers_label_if_few_segments_have_a_tag(segment_count, expected):
    """The teacher knows "owl" and "wren". The user has tagged "pump" and "wren"."""
    dataset = replace(
        create_dataset([["pump", "wren"]]),
        teacher_annotations=TeacherAnnotations(None, {"owl": 0, "wren": 1}, {}),
        teacher_only_labels=frozenset({"owl"}),
    )
    recordings = [*dataset.bags, *(Recording("segment", str(i)) for i in range(segment_count))]
    example_set = ExampleSet(
        [TrainingExample(None, Supervision(uncertain_labels=np.array([0, 1])))] * len(recordings),
        tag_matrix=np.array([[0, 1, 1]] + [[0, 0, 1]] * segment_count, bool),
        is_validation=np.ones(len(recordings), bool),
    )
    with_uncertain, without_uncertain = select_calibration_targets(dataset, recordings, example_set)
    assert with_uncertain.tolist() == [expected] + [[True, False, True]] * segment_count
    assert without_uncertain.tolist() == [expected] + [[False, False, True]] * segment_count
