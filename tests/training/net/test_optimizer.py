import torch

from earmark.training.net.optimizer import MuonAdamW, orthogonalize_matrix


def test_orthogonalize_matrix_equalizes_singular_values():
    matrix = torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(matrix * torch.logspace(0, 1.5, 8)))
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.25


def test_step_applies_negative_gradient_to_both_groups_and_clears_gradients():
    kernel = torch.zeros(4, 4, 1, 1, requires_grad=True)
    bias = torch.zeros(4, requires_grad=True)
    optimizer = MuonAdamW([kernel], [bias], torch.float32)
    (kernel.flatten(1).trace() + bias.sum()).backward()
    optimizer.step(0.5)
    assert (kernel.flatten(1).diag() < 0).all()
    torch.testing.assert_close(bias.detach(), torch.full((4,), -0.002))
    assert (kernel.grad, bias.grad) == (None, None)
