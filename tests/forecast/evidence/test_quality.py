import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from latchhmm.forecast.evidence import quality
from latchhmm.forecast.evidence.quality import Quality
from latchhmm.forecast.evidence.significance import interval


def scored(n_classes, n=400):
    rng = np.random.default_rng(n_classes)
    p = rng.dirichlet(np.ones(n_classes), 60)[rng.integers(60, size=n)]  # with ties
    return p, (rng.random((n, 1)) > p.cumsum(axis=1)).sum(axis=1), rng.random(n) + 0.1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_agrees_with_scikit_learn(n_classes):
    p, y, w = scored(n_classes)
    ours, called, weighted = Quality.of(p, y, w), p.argmax(axis=1), {"sample_weight": w}
    aucs = [metrics.roc_auc_score(y == k, p[:, k], **weighted) for k in range(n_classes)]
    precision, recall, *_ = metrics.precision_recall_fscore_support(y, called, **weighted)
    assert ours.accuracy == pytest.approx(metrics.accuracy_score(y, called, **weighted))
    assert ours.log_loss == pytest.approx(metrics.log_loss(y, p, **weighted))
    assert ours.auc == pytest.approx(np.mean(aucs))
    assert ours.confusion == pytest.approx(metrics.confusion_matrix(y, called, **weighted))
    assert (ours.precision(1), ours.recall(1)) == pytest.approx((precision[1], recall[1]))
    observed, predicted = calibration_curve(y == 1, p[:, 1], n_bins=10)
    np.testing.assert_allclose(Quality.of(p, y).calibration([1])[:2], [predicted, observed])


@pytest.mark.parametrize("most_scores", [1000, 10])
def test_shards_add_up_even_when_scores_are_rounded(most_scores, monkeypatch):
    p, y, w = scored(3)
    whole = Quality.of(p, y, w)
    monkeypatch.setattr(quality, "_MOST_SCORES", most_scores)
    added = Quality.of(p[:150], y[:150], w[:150]) + Quality.of(p[150:], y[150:], w[150:])
    for figure in "cases", "accuracy", "log_loss", "auc":
        assert getattr(added, figure) == pytest.approx(getattr(whole, figure), rel=1e-4)


def test_what_is_undefined_is_none():
    one_class = Quality.of(np.array([[0.9, 0.1], [0.8, 0.2]]), np.array([0, 0]))
    assert (one_class.auc, one_class.precision(1), one_class.recall(1)) == (None, None, None)


@pytest.mark.parametrize(("hits", "cases"), [(0, 5), (293, 312), (7, 7)])
def test_the_interval_is_wilsons(hits, cases):
    assert interval(hits, cases) == pytest.approx(
        binomtest(hits, cases).proportion_ci(method="wilson")
    )
