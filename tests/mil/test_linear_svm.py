import numpy as np
import pytest
from sklearn.svm import LinearSVC

from earmark.mil import linear_svm
from earmark.mil.linear_model import LinearModel
from earmark.mil.linear_svm import fit_linear_svm


@pytest.fixture
def liblinear_shapes(monkeypatch):
    """The shape of the instance matrix in each call of LIBLINEAR."""
    shapes = []

    class SpySVC(LinearSVC):
        def fit(self, X, y, sample_weight=None):
            shapes.append(X.shape)
            return super().fit(X, y, sample_weight)

    monkeypatch.setattr(linear_svm, "LinearSVC", SpySVC)
    return shapes


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("row_count", "feature_count"), [(4000, 10), (200, 400)])
def test_working_set_solution_matches_full_solution(
    loss, row_count, feature_count, liblinear_shapes
):
    rng = np.random.default_rng(0)
    signs = np.where(np.arange(row_count) < row_count / 20, 1, -1)
    instances = rng.normal(size=(row_count, feature_count)) + 0.7 * signs[:, None]
    random_model = LinearModel(rng.normal(size=feature_count), np.array(-20.0))
    model = fit_linear_svm(instances, signs, np.full(row_count, 0.05), loss, random_model)
    mean_norm = np.linalg.norm(instances, axis=1).mean()
    reference = LinearSVC(C=0.05, loss=loss, intercept_scaling=mean_norm, max_iter=10**5)
    np.testing.assert_allclose(model.weights, reference.fit(instances, signs).coef_[0], atol=0.02)
    assert max(shape[0] for shape in liblinear_shapes) <= min(row_count, 2000)


def test_subsampling_limits_call_size_and_approximates_solution(liblinear_shapes, monkeypatch):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], 20_000, p=[0.9, 0.1])
    instances = rng.normal(size=(len(signs), 4)) + [0.5, 0, 0, 0] * signs[:, None]
    costs = np.full(len(signs), 0.01)
    exact = fit_linear_svm(instances, signs, costs, "squared_hinge")
    monkeypatch.setattr(linear_svm, "MAX_VALUES_PER_CALL", 20_000)
    subsampled = fit_linear_svm(instances, signs, costs, "squared_hinge")
    assert liblinear_shapes == [(20_000, 4), (5_000, 4)]
    np.testing.assert_allclose(
        [*subsampled.weights, subsampled.bias], [*exact.weights, exact.bias], atol=0.03
    )


def test_subsampled_rounds_are_bounded(liblinear_shapes, monkeypatch):
    rng = np.random.default_rng(0)
    signs, instances = rng.choice([-1, 1], 30_000, p=[0.9, 0.1]), rng.normal(size=(30_000, 20))
    monkeypatch.setattr(linear_svm, "MAX_VALUES_PER_CALL", 24_000)
    fit_linear_svm(instances, signs, np.ones(30_000), "squared_hinge", LinearModel(np.ones(20), 0))
    assert len(liblinear_shapes) == linear_svm.MAX_SUBSAMPLED_ROUNDS
