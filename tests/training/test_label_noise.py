import numpy as np

from earmark.training.label_noise import compute_label_noise_scores, find_likely_missing_labels


def test_likely_missing_labels_do_not_outnumber_tagged_recordings():
    peak_logits = np.array([[5, 4, 3, -9], [0, 2, -3, -5]]).T
    tag_matrix = np.array([[1, 0, 0, 0], [1, 0, 0, 1]], bool).T
    is_missing = find_likely_missing_labels(peak_logits, tag_matrix)
    assert np.argwhere(is_missing).tolist() == [[1, 0], [1, 1]]


def test_flipped_tags_get_the_highest_noise_scores():
    rng = np.random.default_rng(0)
    is_present = rng.random((100, 3)) < 0.3
    peak_logits = np.where(is_present, 5, -5) + rng.normal(size=is_present.shape)
    is_flipped = rng.random(is_present.shape) < 0.03
    is_validation = np.arange(100) % 5 == 0
    scores = compute_label_noise_scores(peak_logits, is_present ^ is_flipped, is_validation)
    assert scores[is_flipped].min() > 0.5 > scores[~is_flipped].max()
