"""A binary heap of (time, row) with the earliest first, so that no open case is scanned for.

A timer stays there when its case moves on, and is then known by its time.
"""

import numpy as np

from latchhmm.jit import inlined

_SPARE = 1024


def heap_of(due: np.ndarray) -> tuple[np.ndarray, int]:
    """A heap of the finite times in (rows,) `due`, with room to grow, and its size."""
    rows = np.flatnonzero(np.isfinite(due))
    rows = rows[np.argsort(due[rows])]
    heap = np.zeros((2 * len(due) + _SPARE, 2))
    heap[: len(rows), 0], heap[: len(rows), 1] = due[rows], rows
    return heap, len(rows)


@inlined
def push(heap: np.ndarray, size: int, time: float, row: float) -> None:
    at = size
    while at and heap[(at - 1) // 2, 0] > time:
        parent = (at - 1) // 2
        heap[at, 0], heap[at, 1], at = heap[parent, 0], heap[parent, 1], parent
    heap[at, 0], heap[at, 1] = time, row


@inlined
def drop_earliest(heap: np.ndarray, size: int) -> None:
    """The gap sinks to a leaf, and the last timer rises from there, which is seldom far."""
    at, last = 0, size - 1
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += heap[child + 1, 0] < heap[child, 0] and child + 1 < last
        heap[at, 0], heap[at, 1], at = heap[child, 0], heap[child, 1], child
    push(heap, at, heap[last, 0], heap[last, 1])
