import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from earmark.incongruence.clustering import cluster_embeddings


@given(st.integers(0, 1000), st.integers(2, 80), st.floats(0, 0.9))
def test_clusters_match_scipy_average_linkage(seed, item_count, min_similarity):
    embeddings = np.random.default_rng(seed).normal(size=(item_count, 5))
    cluster_indices, similarities = cluster_embeddings(embeddings, min_similarity)
    expected = fcluster(linkage(embeddings, "average", "cosine"), 1 - min_similarity, "distance")
    assert adjusted_rand_score(cluster_indices, expected) == 1
    sizes = np.bincount(cluster_indices)
    assert (np.diff(sizes) <= 0).all()
    assert (similarities[sizes[cluster_indices] == 1] > 0.999).all()


def test_class_that_spans_several_batches_forms_one_cluster():
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.repeat([0, 1, 2], [4000, 1000, 10]))
    embeddings = np.eye(3, 48)[classes] * 8 + rng.normal(size=(len(classes), 48)) / 2
    assert (cluster_embeddings(embeddings, 0.35).cluster_indices == classes).all()
