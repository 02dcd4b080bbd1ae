import numpy as np
import pytest
import torch

from earmark.core.annotations import TeacherWindows
from earmark.training.net.dataset import Supervision, TrainingExample
from earmark.training.net.distillation import (
    DistillationBatch,
    DistillationSampler,
    create_distillation_head,
)
from tests.training.net.helpers import EVENT_LEVEL, LOW_BANDS, write_features


@pytest.fixture
def examples(tmp_path):
    """A tagged recording, and a segment with an event in only the second of its two windows."""
    windows = TeacherWindows(np.array([[0.0, 3], [7, 10]]), np.array([[0.0], [1]]))
    features = write_features(tmp_path / "segment", 500, [(400, 450, LOW_BANDS)])
    return [
        TrainingExample(write_features(tmp_path / "tagged", 500)),
        TrainingExample(features, Supervision(teacher_windows=windows)),
    ]


def test_each_target_is_paired_with_the_frames_of_its_window(examples):
    batch = DistillationSampler(examples, np.random.default_rng(0)).sample_batch("cpu")
    contrast = (batch.frames[:, :, 0] - batch.frames[:, :, 1]).amax(2)
    event_frame_counts = ((contrast > 0.7 * EVENT_LEVEL) * batch.mask).sum(1)
    assert set(batch.targets[:, 0].tolist()) == {0, 1}
    assert event_frame_counts.tolist() == pytest.approx(50 * batch.targets[:, 0].numpy(), abs=6)
    assert batch.mask.sum(1).tolist() == pytest.approx([150] * len(batch.mask), abs=14)


def test_loss_depends_only_on_the_teachers_window(examples):
    assert create_distillation_head(examples[:1]) is None
    embeddings = torch.randn(1, 192, 1, 4, requires_grad=True)
    batch = DistillationBatch(None, torch.tensor([[0.0, 0, 1, 1, 1, 1, 0, 0]]), torch.ones(1, 1))
    create_distillation_head(examples).compute_loss(embeddings, batch).backward()
    assert embeddings.grad.any(dim=1).flatten().tolist() == [False, True, True, False]
