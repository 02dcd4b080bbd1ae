import numpy as np
import pytest

from earmark.mil import MISVM, miSVM


@pytest.mark.parametrize(("estimator_class", "positive_support"), [(miSVM, 2), (MISVM, 3)])
def test_margins_match_manual_solution(estimator_class, positive_support):
    """The support vectors are -1 and 2 in mi-SVM, and -1 and 3 (the bag's maximum) in MI-SVM."""
    bags = [[[2], [3], [-2]], [[4]], [[-1], [-3]], [[-2]], [[-2]]]
    estimator = estimator_class(C=100, standardize=False).fit(bags, [1, 1, 0, 0, 0])
    margins = estimator.decision_function([[[-1]], [[positive_support]]])
    np.testing.assert_allclose(margins, [-1, 1], atol=1e-2)


def test_fit_stops_when_imputed_labels_cycle():
    class CyclingSVM(miSVM):
        def compute_margins(self, instances):
            return np.array([1.0, -1, -1] if self.n_iter_ % 2 else [-1.0, 1, -1])

    assert CyclingSVM().fit([[[1], [2]], [[0]]], [1, 0]).n_iter_ == 3
