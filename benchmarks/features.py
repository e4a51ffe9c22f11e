"""Counts of events and of bigrams, for the rivals that need a table."""

from collections import defaultdict
from itertools import chain

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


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
