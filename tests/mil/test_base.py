import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from earmark.mil import BPMIL, MISVM, miSVM


def make_bags(bag_count, seed):
    """Return bags and their classes. The first instance of each even-indexed bag is positive."""
    rng = np.random.default_rng(seed)
    bags = [rng.normal(size=(rng.integers(1, 6), 4)) for _ in range(bag_count)]
    for bag in bags[::2]:
        bag[0, :2] += 4
    return bags, np.array(["yes", "no"] * (bag_count // 2))


@pytest.mark.parametrize("estimator", [miSVM(kernel="rbf"), MISVM(), BPMIL(10)])
def test_grid_search_finds_synthetic_instances(estimator):
    search = GridSearchCV(estimator, {"standardize": [True, False]}, scoring="roc_auc", cv=3)
    best = search.fit(*make_bags(120, seed=0)).best_estimator_
    bags, labels = make_bags(100, seed=1)
    assert best.score(bags, labels) > 0.85
    assert np.mean([scores.argmax() == 0 for scores in best.instance_scores(bags[::2])]) > 0.9
    with pytest.raises(NotFittedError):
        clone(best).predict(bags)


@pytest.mark.parametrize(
    ("bags", "labels", "message"),
    [
        ([[[1]], [1]], [0, 1], "bag 1 has shape"),
        ([[[1]], np.empty((0, 1))], [0, 1], "bag 1 has shape"),
        ([[[1]], [[np.nan]]], [0, 1], "NaN"),
        ([[[1]], [[2]]], [1, 1], "two classes"),
        ([[[1]], [[2]]], [0, 1, 1], "inconsistent"),
    ],
)
def test_fit_rejects_invalid_bags(bags, labels, message):
    with pytest.raises(ValueError, match=message):
        miSVM().fit(bags, labels)
