"""Counts of events and of bigrams, for the rivals that need a table."""

from collections import defaultdict
from itertools import chain

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

MOST_PLACES = 64  # events that get summaries of their own, as they do in latchhmm


class Counts(TransformerMixin, BaseEstimator):
    """In NumPy, and so several times faster than scikit-learn's CountVectorizer."""

    def __init__(self, n_bigrams=0, presence=False):
        self.n_bigrams, self.presence = n_bigrams, presence

    def fit(self, sequences, labels=None):
        symbols = sorted(set(chain.from_iterable(sequences)))
        self.width_ = len(symbols) + 1  # The last column is for unseen symbols.
        self.codes_ = {symbol: code for code, symbol in enumerate(symbols)}
        self.columns_ = np.full(self.width_**2, -1)
        if self.n_bigrams:
            seen = np.bincount(self._bigrams(*self._encode(sequences))[1])
            common = np.argsort(-seen, kind="stable")[: min(self.n_bigrams, (seen > 0).sum())]
            self.columns_[common] = self.width_ + np.arange(len(common))
        return self

    def transform(self, sequences):
        rows, columns = self._encode(sequences)
        width = max(self.width_, self.columns_.max() + 1)
        cells = rows * width + columns
        if self.n_bigrams:
            rows, bigrams = self._bigrams(rows, columns)
            columns = self.columns_[bigrams]
            cells = np.append(cells, (rows * width + columns)[columns >= 0])
        counts = np.bincount(cells, minlength=len(sequences) * width).reshape(-1, width)
        return (counts > 0 if self.presence else counts).astype(float)

    def _encode(self, sequences):
        rows = np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
        code_of = defaultdict(lambda: self.width_ - 1, self.codes_).__getitem__
        return rows, np.fromiter(map(code_of, chain.from_iterable(sequences)), int, len(rows))

    def _bigrams(self, rows, codes):
        within = rows[1:] == rows[:-1]
        return rows[1:][within], (codes[:-1] * self.width_ + codes[1:])[within]


class Measures:
    """A row for each case, with what our latches can hold.

    That is counts and bigrams; the first and the last event; for each event its first time, how
    long ago its last was, and the longest wait before and after it; the first, last, least, most,
    mean and total of each number, at each event and at any; and each category's first and last.
    """

    def __init__(self, events):
        self._train, self._counts = events, Counts(300).fit(list(events))
        summaries = _summaries(events, events)
        self._names = [name for name, column in summaries.items() if np.unique(column).size > 1]
        self._kept = slice(None)
        table = self.of(events)
        first = {}
        for k, column in enumerate(table.T):
            first.setdefault(hash(column.tobytes()), k)
        self._kept = list(first.values())
        self.table = table[:, self._kept]
        names = [*self._names, *[("count",)] * table.shape[1]]
        self.categories = [i for i, k in enumerate(self._kept) if names[k][0] == "category"]

    def of(self, events):
        summaries = _summaries(events.recode(self._train.symbols), self._train)
        columns = *(summaries[name] for name in self._names), self._counts.transform(list(events))
        return np.column_stack(columns)[:, self._kept]


def _summaries(events, train):
    owners, table = events.owners, {}

    def summarise(name, values, where, kinds):
        known = np.flatnonzero(where & ~np.isnan(values))
        cases, starts, sizes = np.unique(owners[known], return_index=True, return_counts=True)
        own = values[known]
        ways = {
            "first": lambda: own[starts],
            "last": lambda: own[starts + sizes - 1],
            "least": lambda: np.minimum.reduceat(own, starts),
            "most": lambda: np.maximum.reduceat(own, starts),
            "total": lambda: np.add.reduceat(own, starts),
            "mean": lambda: np.add.reduceat(own, starts) / sizes,
        }
        for kind in kinds or ways:
            table[*name, kind] = column = np.full(len(events), np.nan)
            column[cases] = ways[kind]() if len(own) else 0

    common = np.argsort(-np.bincount(train.codes), kind="stable")[:MOST_PLACES]
    described = np.sort(common) if events.columns or events.times is not None else []
    places = [np.full(len(owners), True), *(events.codes == x for x in described)]
    summarise(("category", "event"), np.maximum(events.codes, 0.0), places[0], ["first", "last"])
    for name, column in events.columns.items():
        if column.categories is not None:
            codes = column.recode(train.columns[name].categories)
            summarise(("category", name), codes, places[0], ["first", "last"])
            continue
        for x, where in enumerate(places):
            summarise(("number", name, x), column.values, where, None)
    if (times := events.times) is not None:
        waits = np.where(np.diff(owners, prepend=-1), np.nan, np.diff(times, prepend=0))
        ages, ago = (
            times - times[events.offsets[owners]],
            times[events.offsets[owners + 1] - 1] - times,
        )
        for x, where in enumerate(places):
            summarise(("age", x), ages, where, ["first", "last"])
            summarise(("ago", x), ago, where, ["last"])
            summarise(("wait", x), waits, where, ["most", "last"])
            summarise(("silence", x), np.roll(waits, -1), where, ["most"])
    return table
