import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from earmark.datasets.synthetic import RATE_HZ
from earmark.features.gmm import Mixture
from earmark.features.mfcc import Cepstra


def test_posteriors_and_fitted_likelihood_match_scikit_learn(scene):
    frames = Cepstra(50, 8000).of(scene.samples, RATE_HZ)
    reference = GaussianMixture(8, covariance_type="diag", random_state=0).fit(frames.astype(float))
    mixture = Mixture(reference.weights_, reference.means_, reference.covariances_)
    expected_posteriors = reference.predict_proba(frames)
    np.testing.assert_allclose(mixture.posteriors(frames), expected_posteriors, atol=2e-3)
    log_likelihood = Mixture.fit(frames, components=8).compute_statistics(frames).log_likelihood
    assert log_likelihood / len(frames) == pytest.approx(reference.score(frames), abs=0.5)
