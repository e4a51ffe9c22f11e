"""What can be predicted from how often each event occurs, in whatever order."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from latchhmm.data.events import Events
from latchhmm.explain.quality import Quality
from latchhmm.learning.cases import Cases

MOST_TO_LEARN_FROM = 50_000
MOST_EVENTS = 300
N_FOLDS = 3
_BATCH = 20_000
_MOST_TREES = 1000


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """A random sample, the same every time, in the given order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def baselines(cases: Cases, test: np.ndarray, n_classes: int) -> tuple[Quality, Quality]:
    """Boosting on counts, and the classes' shares: learnt from all but `test`, and judged on it."""
    trained = cases.take(at_most(np.flatnonzero(~test), MOST_TO_LEARN_FROM))
    sizes = np.bincount(trained.labels, minlength=n_classes)
    shares, rows = (sizes + 0.5) / (sizes + 0.5).sum(), np.flatnonzero(test)
    blind = np.tile(shares, (len(rows), 1))
    boosted, n_present = blind.copy(), np.count_nonzero(sizes)
    if n_present > 1 and len(trained.sequences.codes):
        frequencies = np.bincount(trained.sequences.codes)
        events = np.argsort(-frequencies, kind="stable")[:MOST_EVENTS]
        boosting = HistGradientBoostingClassifier(
            max_iter=int(np.clip(_MOST_TREES // n_present, 10, 100)),
            l2_regularization=1.0,
            early_stopping=bool(sizes[sizes > 0].min() >= 10),
            random_state=0,
        )
        with threadpool_limits(1):
            boosting.fit(_counts(trained.sequences, events), trained.labels)
            for first in range(0, len(rows), _BATCH):
                counts = _counts(cases.sequences.take(rows[first : first + _BATCH]), events)
                boosted[first : first + _BATCH, boosting.classes_] = boosting.predict_proba(counts)
        boosted /= boosted.sum(axis=1, keepdims=True)
    return Quality.of(boosted, cases.labels[rows]), Quality.of(blind, cases.labels[rows])


def cross_validated(cases: Cases, n_classes: int) -> tuple[Quality, Quality]:
    """The same, with every case judged by a baseline that did not learn from it."""
    fold = np.empty(len(cases), np.int64)
    fold[np.argsort(cases.labels, kind="stable")] = np.arange(len(cases)) % N_FOLDS
    parts = [baselines(cases, fold == k, n_classes) for k in np.unique(fold)]
    boosted, blind = (sum(of_kind[1:], of_kind[0]) for of_kind in zip(*parts, strict=True))
    return boosted, blind


def _counts(sequences: Events, events: np.ndarray) -> np.ndarray:
    """(cases, events + 1): the last column counts all other events."""
    width = len(events) + 1
    column = np.full(len(sequences.symbols), len(events))
    column[events] = np.arange(len(events))
    cells = (
        np.repeat(np.arange(len(sequences)) * width, sequences.lengths) + column[sequences.codes]
    )
    return np.bincount(cells, minlength=len(sequences) * width).reshape(-1, width).astype(float)
