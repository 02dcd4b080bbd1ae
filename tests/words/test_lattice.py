import math
from itertools import groupby, product

import numpy as np
from scipy.special import log_softmax

from earmark.words.decoding_graph import LANGUAGE_MODEL_WEIGHT, build_decoding_graph
from earmark.words.language_model import LanguageModel
from earmark.words.lattice import decode_lattice
from earmark.words.lexicon import read_lexicon
from earmark.words.tokens import Alphabet


def test_posteriors_and_best_path_match_enumeration_of_all_paths(monkeypatch):
    monkeypatch.setattr("earmark.words.lattice.BEAM", 99.0)
    monkeypatch.setattr("earmark.words.lattice.LATTICE_BEAM", 99.0)
    alphabet, priors = Alphabet(("", "", "a", "b"), 0, 1), {"a": 0.5, "ab": 0.3, "bb": 0.2}
    log_posteriors = log_softmax(np.random.default_rng(0).normal(size=(6, 4)), axis=1)
    expected, path_weights = np.zeros((6, 4)), {}
    for path in product(range(4), repeat=6):
        text = "".join(" ab"[token_id - 1] for token_id, _ in groupby(path) if token_id)
        if text[-1:] in " " and set(text.split()) <= priors.keys():
            prior = math.prod(priors[word] ** LANGUAGE_MODEL_WEIGHT for word in text.split())
            path_weights[path] = prior * math.exp(log_posteriors[range(6), path].sum())
            expected[range(6), path] += path_weights[path]

    model = LanguageModel({(word,): -math.log(prior) for word, prior in priors.items()}, {})
    graph = build_decoding_graph(alphabet, read_lexicon(priors, alphabet).spellings, model)
    lattice = decode_lattice(graph, log_posteriors)
    actual = lattice.compute_token_posteriors((6, 4))
    np.testing.assert_allclose(actual, expected / expected[0].sum(), atol=1e-3)
    assert tuple(lattice.best_token_ids) == max(path_weights, key=path_weights.get)
