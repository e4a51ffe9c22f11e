"""Cutting real numbers into bins, for `--bins` and for the `Binner` transformer."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

STRATEGIES = ("uniform", "quantile")


def find_edges(
    values: np.ndarray, n_bins: int, strategy: str, span: tuple[float, float] | None = None
) -> tuple[float, ...]:
    """The edges between bins. The outer bins are open, and tied values may leave fewer bins."""
    if span is None and not len(values):
        return ()
    low, high = span or (values.min(), values.max())
    shares = np.arange(1, n_bins) / n_bins
    if strategy == "quantile":
        edges = np.quantile(values, shares)
    else:
        edges = low * (1 - shares) + high * shares
    # Rounding puts the edge at 0.3, not at 0.30000000000000004, where 0.3 would fall below it.
    rounded = {float(f"{edge:.14g}") for edge in edges}
    return tuple(sorted(edge for edge in rounded if low < edge <= high))


def bin_of(values: np.ndarray | float, edges: Sequence[float] | np.ndarray) -> np.ndarray:
    """Bin numbers from 0. A value on an edge belongs to the bin above."""
    return np.searchsorted(edges, values, side="right")


def bin_names(column: str, edges: Sequence[float]) -> list[str]:
    """Names such as `10<=amount<20`, with enough digits to tell the edges apart."""
    if not edges:
        return [f"any {column}"]
    for digits in range(6, 18):
        shown = [repr(float(f"{edge:.{digits}g}")).removesuffix(".0") for edge in edges]
        if len(set(shown)) == len(shown):
            break
    between = [f"{low}<={column}<{high}" for low, high in pairwise(shown)]
    return [f"{column}<{shown[0]}", *between, f"{column}>={shown[-1]}"]
