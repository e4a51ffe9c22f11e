"""Labelled cases."""

from dataclasses import dataclass

import numpy as np

from latchhmm.data.events import Events

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Cases:
    sequences: Events
    labels: np.ndarray  # (cases,) positions in the model's `output_symbols`
    weights: np.ndarray  # (cases,) positive; how many cases each one stands for

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Cases":
        """The cases at the integer positions `rows`."""
        return Cases(self.sequences.take(rows), self.labels[rows], self.weights[rows])
