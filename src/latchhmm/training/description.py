"""Description length: the nats needed to state a model, to add to those it leaves unexplained.

A move must save more than it costs to name. Since the cost counts the alternatives that could
have been named, picking the luckiest of many meaningless moves does not pay either.
"""

import math

import numpy as np

from latchhmm.inference.expectation import Counts, Runs
from latchhmm.jit import kernel

VISITED = 0.05
"""A row that sequences reach less often than this, in expectation, says nothing of the data."""

_OUTPUT_CONCENTRATION = 0.3
_PER_COMPONENT = 1.5
_PER_VALUE = 0.5


def model_cost(runs: Runs, counts: Counts, n_all_inputs: int) -> np.ndarray:
    """(runs,) nats. `n_all_inputs` is the size of the alphabet that the inputs were picked from."""
    rows = runs.structure.rows
    sizes = np.array(runs.structure.sizes, np.int64)
    moves = _move_cost(runs.moves, counts.moves, rows.stay, rows.component, sizes, n_all_inputs)
    return moves + output_cost(counts.emit).sum(axis=1)


@kernel
def output_cost(counts: np.ndarray) -> np.ndarray:
    """(runs, contexts): the best log-likelihood of (runs, contexts, outputs, states) counts,
    less their marginal likelihood under a Dirichlet prior (Cheeseman and Stutz, 1996)."""
    n_runs, n_contexts, n_outputs, n_states = counts.shape
    costs, a = np.zeros((n_runs, n_contexts)), _OUTPUT_CONCENTRATION
    for run, context, s in np.ndindex(n_runs, n_contexts, n_states):
        total = cost = 0.0
        for y in range(n_outputs):
            count = counts[run, context, y, s]
            if count > 1e-6:
                total += count
                cost += count * math.log(count) - math.lgamma(count + a) + math.lgamma(a)
        if total > 0:
            cost += math.lgamma(total + n_outputs * a) - math.lgamma(n_outputs * a)
            costs[run, context] += cost - total * math.log(total)
    return costs


@kernel
def _move_cost(
    moves: np.ndarray,
    counts: np.ndarray,
    stay: np.ndarray,
    component: np.ndarray,
    sizes: np.ndarray,
    n_all_inputs: int,
) -> np.ndarray:
    costs = np.zeros(len(moves))
    for run in range(len(moves)):
        reached = np.zeros((len(sizes), moves.shape[3]), np.bool_)
        n_active = 0
        for x in range(moves.shape[1]):
            cost = 0.0
            for i in range(len(sizes)):
                rows = component == i
                cost += _rule_cost(moves[run, x], counts[run, x], stay, rows, sizes[i], reached[i])
            if cost > 0:
                # Name the input, then say which components it moves.
                costs[run] += cost + math.log((n_all_inputs - n_active) / (n_active + 1)) + 0.7
                costs[run] += math.log(len(sizes))
                n_active += 1
        for i in range(len(sizes)):
            if reached[i].any():
                costs[run] += _PER_COMPONENT + _PER_VALUE * reached[i, 1:].sum()
    return costs


@kernel
def _rule_cost(
    moves: np.ndarray,
    counts: np.ndarray,
    stay: np.ndarray,
    rows: np.ndarray,
    size: int,
    reached: np.ndarray,
) -> float:
    """The cost of what one input does to one component. Marks the values that it leads to."""
    n_visited = n_moves = 0
    precision, target, alike = 0.0, -1, True
    for row in range(len(rows)):
        visits = counts[row].sum() if rows[row] else 0.0
        if visits < VISITED:
            continue
        n_visited += 1
        n_open = 0
        for v in range(size):
            if moves[row, v] > 0:
                n_open += 1
                alike &= target in (-1, v)
                target = v
                if v != stay[row]:
                    n_moves += 1
                    reached[v] = True
        precision += (n_open - 1) * (0.5 * math.log(1 + visits) + 0.5)
    if n_moves == 0:
        return 0.0
    if alike:  # The same value in every state is one rule.
        return 0.7 + math.log(size - 1)
    listed = n_moves * math.log(n_visited * (size - 1))
    return 1.0 + min(listed, max(n_visited, n_moves) * math.log(size)) + precision
