from itertools import combinations

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from earmark.incongruence import CosineMargins, Fusion, OneClassMargins, PairwiseMargins
from earmark.incongruence.discriminative import select_by_majority_vote


def make_gaussian_classes(class_count, items_per_class, seed):
    labels = np.arange(class_count).repeat(items_per_class)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 8))
    return 4 * np.eye(8)[labels] + noise, labels


@pytest.mark.parametrize("class_count", [2, 4])
def test_pairwise_margins_match_separate_binary_svms(class_count):
    train_items, train_labels = make_gaussian_classes(class_count, 20, seed=0)
    test_items, _ = make_gaussian_classes(6, 5, seed=1)
    votes = [[[] for _ in range(class_count)] for _ in test_items]  # margins by item and winner
    for first, second in combinations(range(class_count), 2):
        in_pair = np.isin(train_labels, (first, second))
        svm = SVC(gamma=0.05).fit(train_items[in_pair], train_labels[in_pair])
        for item_votes, margin in zip(votes, svm.decision_function(test_items), strict=True):
            item_votes[second if margin > 0 else first].append(abs(margin))
    winning_votes = [max(row, key=lambda margins: (len(margins), sum(margins))) for row in votes]

    labels, margins = PairwiseMargins(gamma=0.05).fit(train_items, train_labels).assign(test_items)
    assert list(labels) == list(map(list.index, votes, winning_votes, strict=True))
    np.testing.assert_allclose(margins, list(map(np.mean, winning_votes)), atol=1e-3)


def test_majority_vote_excludes_negative_margins_from_mean():
    margins = np.triu([[0, 1, 3, -9], [0, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]]).astype(float)
    class_indices, mean_margins = select_by_majority_vote((margins - margins.T)[None])
    assert (class_indices.item(), mean_margins.item()) == (0, 2)


@pytest.mark.parametrize("estimator", [PairwiseMargins(), OneClassMargins(), CosineMargins()])
def test_novel_classes_get_low_margins(estimator):
    items, labels = make_gaussian_classes(6, 40, seed=1)
    fitted = clone(estimator).fit(*make_gaussian_classes(4, 40, seed=0))
    is_known = labels < 4
    assert fitted.score(items[is_known], labels[is_known]) > 0.9
    assert roc_auc_score(is_known, fitted.score_samples(items)) > 0.85


def test_fusion_matches_manual_calculation():
    fusion = Fusion().fit([[1, 100], [3, 300], [np.nan, np.nan]])
    scores = fusion.score_samples([[4, 100], [0, np.nan], [np.nan, np.nan]])
    np.testing.assert_allclose(scores, [(2 - 1) / 2, -2, np.nan])
