"""Recurrent networks in torch, as rivals: Adam, length-sorted batches and early stopping."""

import copy

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from torch import nn


class Network(nn.Module):
    """The output reads the last state, and the largest value that each unit ever took."""

    def __init__(self, cell, n_symbols, n_classes, hidden, longest):
        super().__init__()
        self.embedding = nn.Embedding(n_symbols + 1, 32)
        self.recurrent = getattr(nn, cell)(32, hidden, batch_first=True)
        self.output = nn.Linear(2 * hidden, n_classes)
        # Chrono initialisation (Tallec and Ollivier, 2018). Without it long gaps are not learnt.
        with torch.no_grad():
            keep = torch.empty(hidden).uniform_(1, max(longest, 2)).log()
            self.recurrent.bias_hh_l0.zero_()
            self.recurrent.bias_ih_l0[hidden : 2 * hidden] = keep
            if cell == "LSTM":
                self.recurrent.bias_ih_l0[:hidden] = -keep

    def forward(self, codes, lengths):
        states, _ = self.recurrent(self.embedding(codes))
        padding = torch.arange(codes.shape[1]) >= lengths[:, None]
        peak = states.masked_fill(padding[..., None], -1).amax(dim=1)
        return self.output(torch.cat([states[torch.arange(len(codes)), lengths - 1], peak], dim=1))


class Recurrent:
    def __init__(
        self, cell, hidden=64, rate=0.005, batch=64, patience=3, epochs=30, keep=None, seed=0
    ):
        """Of a sequence longer than `keep` steps, training sees a random stretch that long."""
        self.cell, self.hidden, self.rate, self.batch = cell, hidden, rate, batch
        self.patience, self.epochs, self.keep, self.seed = patience, epochs, keep, seed

    def fit(self, sequences, labels):
        torch.set_num_threads(1)
        torch.manual_seed(self.seed)
        torch.set_flush_denormal(True)
        rng = np.random.default_rng(self.seed)
        symbols = sorted({symbol for sequence in sequences for symbol in sequence})
        self.codes = {symbol: code for code, symbol in enumerate(symbols, 1)}
        self.classes_, y = np.unique(labels, return_inverse=True)
        x, x_check, y, y_check = train_test_split(
            self._encode(sequences), y, test_size=0.1, stratify=y, random_state=self.seed
        )
        usual = int(np.median([len(row) for row in x]))
        self.network = Network(self.cell, len(symbols), len(self.classes_), self.hidden, usual)
        optimiser = torch.optim.Adam(self.network.parameters(), self.rate)
        best, best_loss, waited = None, np.inf, 0
        for _ in range(self.epochs):
            seen = [self._stretch(row, rng) for row in x]
            batches = _batches(seen, self.batch, rng)
            for index in rng.permutation(len(batches)):
                rows = batches[index]
                logits = self.network(*_padded(seen, rows))
                optimiser.zero_grad()
                nn.functional.cross_entropy(logits, torch.from_numpy(y[rows])).backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                optimiser.step()
            p = self._probabilities(x_check)
            loss = -np.log(p[np.arange(len(p)), y_check] + 1e-12).mean()
            waited = 0 if loss < best_loss else waited + 1
            if waited:
                optimiser.param_groups[0]["lr"] *= 0.7
            else:
                best, best_loss = copy.deepcopy(self.network.state_dict()), loss
            if waited == self.patience or (loss < 0.02 and (p.argmax(1) == y_check).all()):
                break
        self.network.load_state_dict(best)
        torch.set_flush_denormal(False)
        return self

    def predict_proba(self, sequences):
        return self._probabilities(self._encode(sequences))

    def predict(self, sequences):
        return self.classes_[self.predict_proba(sequences).argmax(axis=1)]

    def _encode(self, sequences):
        return [torch.tensor([self.codes.get(s, 0) for s in row] or [0]) for row in sequences]

    def _stretch(self, row, rng):
        if self.keep is None or len(row) <= self.keep:
            return row
        start = rng.integers(len(row) - self.keep + 1)
        return row[start : start + self.keep]

    @torch.no_grad()
    def _probabilities(self, x):
        p = np.empty((len(x), len(self.classes_)))
        for rows in _batches(x, 128, np.random.default_rng(0)):
            p[rows] = self.network(*_padded(x, rows)).double().softmax(dim=1).numpy()
        return p


def _batches(x, size, rng):
    """Of roughly equal lengths. Exactly equal ones would often share a label too."""
    order = np.argsort([len(row) for row in x] * np.exp(rng.normal(0, 0.3, len(x))))
    return np.array_split(order, -(-len(x) // size))


def _padded(x, rows):
    lengths = torch.tensor([len(x[row]) for row in rows])
    return nn.utils.rnn.pad_sequence([x[row] for row in rows], batch_first=True), lengths
