"""A working-set method that fits a linear SVM to more instances than LIBLINEAR can hold.

Instances outside the margin do not affect the solution. LIBLINEAR is therefore run on the likely
support vectors, and margin violators are added until none remain. The result is exact unless the
working set exceeds the size limit of one call, in which case a weighted subsample is used.
"""

import warnings

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from earmark.mil.linear_model import LinearModel
from earmark.utils.types import FloatArray, IntArray

MARGIN_TOLERANCE = 0.01  # LIBLINEAR's default is 0.1
PRIMAL_TOLERANCE = 1e-4  # relative to the initial gradient, not to a margin
MAX_SOLVER_ITERATIONS = 10_000  # LIBLINEAR's default is 1,000
MAX_VALUES_PER_CALL = 12_000_000  # each matrix element takes 28 bytes
MIN_WORKING_ROW_COUNT = 300  # the minimum initial set size, and the minimum growth limit
MAX_DUAL_COST = 2  # of C * (row norm)^2; the primal solver is faster above it
MAX_SUBSAMPLED_ROUNDS = 2  # further subsamples would only produce different violators


def fit_linear_svm(
    instances: FloatArray,
    signs: IntArray,
    costs: FloatArray,
    loss: str,
    warm_start: LinearModel | None = None,
) -> LinearModel:
    """Minimize eq. 4 of Kumar and Raj 2016, with one of `costs` per instance instead of C.

    Instances with a cost of 0 are ignored. `warm_start`, the solution of a similar problem, selects
    the initial working set.
    """
    in_working_set = costs > 0
    max_row_count = max(MAX_VALUES_PER_CALL // instances.shape[1], 4 * MIN_WORKING_ROW_COUNT)
    solver = _create_solver(instances, float(costs[in_working_set].min()), loss)
    if warm_start:
        in_working_set[_find_easy_negatives(warm_start, instances, signs, costs)] = False
    subsampled_round_count = 0
    while True:
        working_rows = np.flatnonzero(in_working_set)
        rows, weights = _subsample_rows(working_rows, signs, max_row_count)
        model = _run_liblinear(instances[rows], signs[rows], costs[rows] * weights, solver)
        margins = np.where(costs > 0, signs * model.decision_function(instances), np.inf)
        violator_count = int((margins[~in_working_set] < 1 - MARGIN_TOLERANCE).sum())
        subsampled_round_count += len(working_rows) > max_row_count
        if not violator_count or subsampled_round_count == MAX_SUBSAMPLED_ROUNDS:
            return model
        # Near-violators are added too, since they would otherwise require another round.
        growth_limit = max(MIN_WORKING_ROW_COUNT, 2 * len(working_rows))
        added_count = min(2 * violator_count + MIN_WORKING_ROW_COUNT // 4, growth_limit)
        order = np.argsort(np.where(in_working_set, np.inf, margins), kind="stable")
        in_working_set[order[:added_count]] = True
        in_working_set &= costs > 0


def _find_easy_negatives(
    model: LinearModel, instances: FloatArray, signs: IntArray, costs: FloatArray
) -> IntArray:
    """Return the rows of the negatives that are least likely to be support vectors."""
    negative_rows = np.flatnonzero((costs > 0) & (signs < 0))
    scores = model.decision_function(instances)[negative_rows]
    violator_count, positive_count = int((scores > -1).sum()), int((signs > 0).sum())
    hard_negative_count = (
        MIN_WORKING_ROW_COUNT + min(2 * violator_count, 4 * MIN_WORKING_ROW_COUNT) + positive_count
    )
    return negative_rows[np.argsort(-scores, kind="stable")[hard_negative_count:]]


def _create_solver(instances: FloatArray, cost: float, loss: str) -> LinearSVC:
    sample = instances[:: 1 + len(instances) // 256]
    mean_norm = max(float(np.linalg.norm(sample, axis=1).mean()), 1)
    use_dual = loss == "hinge" or cost * mean_norm**2 < MAX_DUAL_COST
    return LinearSVC(
        loss=loss,
        dual=use_dual,
        tol=MARGIN_TOLERANCE if use_dual else PRIMAL_TOLERANCE,
        max_iter=MAX_SOLVER_ITERATIONS,
        intercept_scaling=mean_norm,  # weakens LIBLINEAR's regularization of the bias
        random_state=0,
    )


def _subsample_rows(rows: IntArray, signs: IntArray, max_count: int) -> tuple[IntArray, FloatArray]:
    """Return up to `max_count` of `rows`, evenly spaced in each class, with importance weights."""
    minority, majority = sorted((rows[signs[rows] > 0], rows[signs[rows] < 0]), key=len)
    minority_count = min(len(minority), max_count // 2)
    majority_count = min(len(majority), max_count - minority_count)
    samples, weights = [], []
    for class_rows, sample_count in (minority, minority_count), (majority, majority_count):
        samples.append(class_rows[np.arange(sample_count) * len(class_rows) // sample_count])
        weights.append(np.full(sample_count, len(class_rows) / sample_count))
    return np.concatenate(samples), np.concatenate(weights)


def _run_liblinear(
    instances: FloatArray, signs: IntArray, costs: FloatArray, solver: LinearSVC
) -> LinearModel:
    instances = instances.astype(float, copy=False)
    if len(instances) < instances.shape[1]:
        # The solution depends only on the Gram matrix. Its Cholesky factor has the same Gram
        # matrix, with far fewer values than `instances`.
        gram = instances @ instances.T
        gram[np.diag_indices(len(instances))] += (gram.max() + 1) * 1e-10
        factor = np.linalg.cholesky(gram)
        model = _run_liblinear(factor, signs, costs, solver)
        return LinearModel(solve_triangular(factor.T, model.weights) @ instances, model.bias)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        solver.fit(instances, signs, sample_weight=costs)
    return LinearModel(solver.coef_[0], solver.intercept_[0])
