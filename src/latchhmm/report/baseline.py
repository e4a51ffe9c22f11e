"""What an analyst would otherwise fit: scikit-learn's boosted trees, on counts and on summaries of
the same times and columns as the model had. Of the order of events they see only
the first and the last."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.performance import Figures, Performance
from latchhmm.hmm.logistic import spread
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.learner.conjunctions import ALWAYS
from latchhmm.latches.learner.ensemble import UNLIMITED, Ensemble

N_FOLDS = 3
MOST_TO_LEARN_FROM = 16_000
_MOST_TO_JUDGE = 20_000
_MOST_FEATURES = 300
_MOST_TREES, _FEWEST_ROUNDS = 300, 10  # A round has a tree for each class.


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """A random sample, the same every time, in the given order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def boosted(examples: Examples, is_held_out: np.ndarray | None, is_blind: bool = False) -> Figures:
    """Its quality on the moments held out. With none, each moment is judged by trees that did not
    learn from its group. If it `is_blind`, it knows the stage alone."""
    rows = at_most(np.arange(len(examples)), MOST_TO_LEARN_FROM)
    if is_held_out is not None:
        sides = (~is_held_out, MOST_TO_LEARN_FROM), (is_held_out, _MOST_TO_JUDGE)
        rows = np.union1d(*(at_most(np.flatnonzero(side), most) for side, most in sides))
    sample = examples.take(rows)
    # Events that the model never saw become one more kind.
    symbols, codes = (*sample.events.symbols, ""), sample.events.codes
    events = replace(sample.events, symbols=symbols, codes=codes % np.int32(len(symbols)))
    sample = sample.with_events(events)
    # Each fold gets about as much of each class.
    group = dense(sample.groups)
    fold = np.bincount(group, sample.targets).argsort(kind="stable").argsort()[group] % N_FOLDS
    tests = [fold == k for k in range(N_FOLDS)] if is_held_out is None else [is_held_out[rows]]
    binned = Binned(sample.moments, sample.question)
    candidates = Candidates(sample.events, sample.question)
    binned.add(candidates.of_stage() if sample.question.has_stage or not is_blind else ())
    if not is_blind:
        binned.add(candidates.of_one_event())
    answers = np.zeros((len(sample), len(sample.classes) or 1))
    for test in tests:
        answers[test] = _answers(binned, sample, test)

    def measured(rows: np.ndarray) -> Figures:
        return Performance.of(Cohort(sample.take(rows)), answers[rows]).to_json()

    figures = measured(np.flatnonzero(np.any(tests, axis=0)))
    if figures.get("auc") and len(tests) > 1:  # One fold's trees do not rank another's cases.
        aucs = [measured(np.flatnonzero(test))["auc"] for test in tests if test.any()]
        known = [auc for auc in aucs if auc is not None]
        figures["auc"] = float(np.mean(known)) if known else None
    return figures


def _answers(binned: Binned, examples: Examples, is_test: np.ndarray) -> np.ndarray:
    """(test moments, outputs). A tenth of the other groups says when to stop."""
    y, weights, n_classes = examples.targets, examples.weights, len(examples.classes)
    is_checked = ~is_test & (dense(examples.groups) % 10 == 9)
    is_learnt = ~is_test & ~is_checked
    if n_classes:
        is_checked &= np.isin(y, y[is_learnt])
        sizes = np.bincount(y[~is_test], weights[~is_test], n_classes) + 0.5
        answers = np.tile(sizes / sizes.sum(), (is_test.sum(), 1))
    else:
        typical = np.median if examples.question.is_duration else np.mean
        answers = np.full((is_test.sum(), 1), typical(y if is_test.all() else y[~is_test]))
    has_rows = is_test.any() and is_checked.any() and len(np.unique(y[is_learnt])) > 1
    if not (len(binned) and has_rows):
        return answers

    features = _most_telling(binned, examples, is_learnt)
    X = binned.bins[features].T
    settings = {
        "categorical_features": [bool(binned.features[f].names) for f in features.tolist()],
        "max_iter": max(_MOST_TREES // (n_classes if n_classes > 2 else 1), _FEWEST_ROUNDS),
        "max_leaf_nodes": 15,
        "l2_regularization": 1.0,
        "early_stopping": True,
        "random_state": 0,
    }
    loss = "absolute_error" if examples.question.is_duration else "squared_error"
    trees = (
        HistGradientBoostingClassifier(**settings)
        if n_classes
        else HistGradientBoostingRegressor(loss, **settings)
    )
    with threadpool_limits(1):  # Its threads spin for minutes on a busy machine.
        trees.fit(
            X[is_learnt],
            y[is_learnt],
            weights[is_learnt],
            X_val=X[is_checked],
            y_val=y[is_checked],
            sample_weight_val=weights[is_checked],
        )
        if not n_classes:
            return trees.predict(X[is_test])[:, None]
        answers[:, trees.classes_] = trees.predict_proba(X[is_test])
    return answers / answers.sum(axis=1, keepdims=True)


def _most_telling(binned: Binned, examples: Examples, is_learnt: np.ndarray) -> np.ndarray:
    """The features, where they are too many for a quick report, that say most by themselves."""
    features = np.arange(len(binned))
    if len(features) <= _MOST_FEATURES:
        return features
    if not examples.classes:
        examples = replace(examples, targets=examples.targets / spread(examples.targets))
    ensemble = Ensemble.empty(examples, binned, UNLIMITED, examples.weights)
    ensemble = ensemble.on(examples.weights * is_learnt)
    gains = ensemble.proposer(1.0).scan(ALWAYS).gains
    return np.sort(np.argsort(-gains, kind="stable")[:_MOST_FEATURES])
