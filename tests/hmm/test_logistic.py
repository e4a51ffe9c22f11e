import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from latchhmm.hmm import logistic


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_agrees_with_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    features = np.vstack([np.ones(300), rng.random((6, 300)) < 0.4])
    labels = (rng.integers(0, n_classes, 300) * features[1:3].max(axis=0)).astype(int)
    weights = rng.uniform(1, 3, 300)

    def evaluate(point, curved):
        errors = logistic.residuals(point.T @ features, labels, weights)
        return logistic.slopes(features, errors, curved)

    start = np.zeros((7, logistic.n_logits(n_classes)))
    ours = logistic.minimise(evaluate, start, np.full(7, 2.0), tolerance=1e-10, max_steps=200)
    theirs = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10, max_iter=1000)
    np.testing.assert_allclose(ours.T, theirs.fit(features.T, labels, weights).coef_, atol=1e-3)
