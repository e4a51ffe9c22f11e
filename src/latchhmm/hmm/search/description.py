"""Description length: the nats needed to state a model, to add to those it leaves unexplained.

A move must save more than it costs to name. Since the cost counts the alternatives that could
have been named, picking the luckiest of many meaningless moves does not pay either.
"""

import math

import numpy as np

from latchhmm.hmm.inference.expectation import Counts, ParameterBatch
from latchhmm.jit import kernel

VISITED = 0.05
"""A row that sequences reach less often than this, in expectation, says nothing of the data."""

_OUTPUT_CONCENTRATION = 0.3
_PER_COMPONENT = 1.5
_PER_VALUE = 0.5
_FOR_REWRITING = 20.0  # more than a soft latch saves by being smaller than hard ones


def model_cost(runs: ParameterBatch, counts: Counts, n_all_inputs: int) -> np.ndarray:
    """(runs,) nats. `n_all_inputs` is the size of the alphabet that the inputs were picked from."""
    structure = runs.structure
    costs = np.zeros(len(runs))
    moves = np.ascontiguousarray(runs.moves)
    visits = counts.moves.sum(axis=3)
    rows = np.array([structure.rows.stay, structure.rows.component])
    sizes = np.array(structure.sizes, np.int64)
    reached = np.zeros((len(runs), len(sizes), structure.width), bool)
    _add_move_costs(moves, np.ascontiguousarray(visits), rows, sizes, n_all_inputs, reached, costs)
    if structure.rewriting.any():
        costs += _FOR_REWRITING * rewrites(runs)
    costs += _PER_COMPONENT * reached.any(axis=2).sum(axis=1)
    return (
        costs
        + _PER_VALUE * reached[..., 1:].sum(axis=(1, 2))
        + output_cost(counts.emit).sum(axis=1)
    )


def entropy(counts: np.ndarray, axis: int = -1) -> np.ndarray:
    """The nats that the counted outputs lose under their own shares along `axis`."""
    counts = np.maximum(counts, 1e-100, dtype=float)
    return (counts * np.log(counts.sum(axis=axis, keepdims=True) / counts)).sum(axis=axis)


def rewrites(runs: ParameterBatch) -> np.ndarray:
    """(runs,) bool: whether a soft latch ever leaves a value that it was committed to."""
    rows = runs.structure.rewriting
    return (runs.moves[:, :, rows] != runs.structure.staying[rows]).any(axis=(1, 2, 3))


def output_cost(counts: np.ndarray) -> np.ndarray:
    """(runs, contexts): the best log-likelihood of (runs, contexts, outputs, states) counts,
    less their marginal likelihood under a Dirichlet prior (Cheeseman and Stutz, 1996)."""
    costs = np.zeros(counts.shape[:2])
    _add_output_costs(np.ascontiguousarray(counts, float), costs)
    return costs


@kernel
def _add_output_costs(counts: np.ndarray, costs: np.ndarray) -> None:
    n_runs, n_contexts, n_outputs, n_states = counts.shape
    a = _OUTPUT_CONCENTRATION
    for run in range(n_runs):
        for context in range(n_contexts):
            for s in range(n_states):
                total = cost = 0.0
                for y in range(n_outputs):
                    count = counts[run, context, y, s]
                    if count > 1e-6:
                        total += count
                        cost += count * math.log(count) - math.lgamma(count + a) + math.lgamma(a)
                if total > 0:
                    cost += math.lgamma(total + n_outputs * a) - math.lgamma(n_outputs * a)
                    costs[run, context] += cost - total * math.log(total)


@kernel
def _add_move_costs(
    moves: np.ndarray,
    visits: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    n_all_inputs: int,
    reached: np.ndarray,
    costs: np.ndarray,
) -> None:
    for run in range(len(moves)):
        n_active = 0
        for x in range(moves.shape[1]):
            cost = 0.0
            for i in range(len(sizes)):
                cost += _rule_cost(
                    moves[run, x], visits[run, x], rows, i, sizes[i], reached[run, i]
                )
            if cost > 0:
                # Name the input, then say which components it moves.
                costs[run] += cost + math.log((n_all_inputs - n_active) / (n_active + 1)) + 0.7
                costs[run] += math.log(len(sizes))
                n_active += 1


@kernel
def _rule_cost(
    moves: np.ndarray,
    visits: np.ndarray,
    rows: np.ndarray,
    component: int,
    size: int,
    reached: np.ndarray,
) -> float:
    """The cost of what one input does to one component. Marks the values that it leads to.

    `rows` holds the value that each row stays at, and each row's component.
    """
    n_visited = n_moves = 0
    precision = 0.0
    target = -1
    alike = True
    for row in range(len(visits)):
        if rows[1, row] != component or visits[row] < VISITED:
            continue
        n_visited += 1
        n_open = 0
        for v in range(size):
            if moves[row, v] > 0:
                n_open += 1
                alike &= target < 0 or target == v
                target = v
                if v != rows[0, row]:
                    n_moves += 1
                    reached[v] = True
        precision += (n_open - 1) * (0.5 * math.log(1 + visits[row]) + 0.5)
    if n_moves == 0:
        return 0.0
    if alike:  # The same value in every state is one rule.
        return 0.7 + math.log(size - 1)
    as_list = n_moves * math.log(n_visited * (size - 1))
    as_table = max(n_visited, n_moves) * math.log(size)
    return 1.0 + min(as_list, as_table) + precision
