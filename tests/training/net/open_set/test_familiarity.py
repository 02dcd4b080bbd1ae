import pytest
import torch

from earmark import EarmarkError
from earmark.inference.open_set.novel_class import CLUSTER_EMBEDDING_DIM
from earmark.training.net.open_set.familiarity import EmbeddingSample, fit_familiarity_head


def make_sample(*classes, item_count=200):
    """Return Gaussian embeddings, with each class displaced along the axis of its index."""
    labels = torch.tensor(classes).repeat(item_count)
    return EmbeddingSample(10 * torch.eye(96)[labels] + torch.randn(len(labels), 96), labels)


def test_familiarity_is_higher_for_known_than_for_unseen_classes():
    torch.manual_seed(0)
    fit = fit_familiarity_head(make_sample(0, 1), make_sample(5, 6), label_count=3)
    known, cluster_embeddings = fit.head(make_sample(0, 1).embeddings)
    transposed, _ = fit.head(make_sample(5, 6).embeddings)
    unseen, _ = fit.head(make_sample(9).embeddings)
    assert known.quantile(0.05) > unseen.quantile(0.95)
    assert known.quantile(0.05) > 0 > transposed.quantile(0.95)
    assert fit.novel_familiarity == pytest.approx(transposed.median().item(), abs=0.3)
    assert cluster_embeddings.shape == (400, CLUSTER_EMBEDDING_DIM)


def test_fit_without_events_is_rejected():
    with pytest.raises(EarmarkError, match="above the noise floor"):
        fit_familiarity_head(make_sample(0, item_count=1), make_sample(1), label_count=1)
