"""Which number each state should have.

Baum-Welch never renames its states. Yet a factorial model, or one with latches or forbidden moves,
fits well under only a few of the names, and a random start seldom has those: `best_order` finds
them. Among names that fit alike, `in_order` picks the same on every seed.
"""

from collections.abc import Callable, Sequence

import numpy as np

from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Transitions, by_component

MOST_STATES = 32  # The cost grows as their fourth power.
_TRIES = 12
_FORBIDDEN = 1e-6  # stands for the probability of a move that is not allowed


def best_order(
    form: Transitions,
    flows: np.ndarray,
    means: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """(states,): the old state that each new one is, found by swapping pairs.

    `flows` are the (states, states) expected moves. If the model is additive, `means` are the
    (states, columns) mean outputs, in standard deviations within a state.
    """

    def scores_of(orders: np.ndarray) -> np.ndarray:
        scores = _of_moves(form, flows[orders[:, :, None], orders[:, None]])
        if means is not None:
            scores += _of_sums(form.structure, means[orders], flows.sum(axis=1)[orders])
        return scores

    found = np.array([_climbed(rng.permutation(len(flows)), scores_of) for _ in range(_TRIES)])
    return found[scores_of(found).argmax()]


def in_order(
    transitions: Transitions, parts: Sequence[Emission]
) -> tuple[Transitions, tuple[Emission, ...]]:
    """The same model, with each component's values in ascending order of their outputs, and the
    component that bears most on those first. A value 0 that means "not yet moved" stays 0."""
    structure, ranks = transitions.structure, _ranks(parts)
    by_value = np.array([np.bincount(values, ranks) for values in structure.values.T])
    is_free = [kind == "free" for kind, _ in structure.components]
    components = np.lexsort([-np.ptp(by_value, axis=1), is_free])
    keeps_zero = [not (free and transitions.start) for free in is_free]
    by_value[keeps_zero, 0] = -np.inf
    values = np.argsort(by_value[components], axis=1, kind="stable")
    states = np.take_along_axis(values.T, structure.values, axis=0) @ structure.strides[components]
    renumbered = tuple(part.having(part.theta.take(states, axis=1)) for part in parts)
    return transitions.renumbered(states, components, values), renumbered


def _ranks(parts: Sequence[Emission]) -> np.ndarray:
    """(states,): by the first output's mean or first symbol's rarity, and on a tie by the next."""
    keys = []
    for part in parts:
        by_context = part.forecasts(part.typical_design)
        figures = by_context.mean(axis=0).reshape(-1, by_context.shape[-1])
        keys += list(-figures if part.symbols else figures)
    # Rounded, so that figures which the states share are ties.
    return np.argsort(np.lexsort(np.array(keys[::-1], np.float32)))


def _climbed(order: np.ndarray, scores_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Each place in turn makes its best swap, until none has one that gains."""
    n, places = len(order), np.arange(len(order))
    place = n_settled = 0
    while n_settled < n:
        swapped = np.tile(order, (n, 1))  # Row `place` swaps nothing.
        swapped[:, place], swapped[places, places] = order, order[place]
        scores = scores_of(swapped)
        if scores.max() > scores[place] + 1e-6:
            order, n_settled = swapped[scores.argmax()], 0
        place, n_settled = (place + 1) % n, n_settled + 1
    return order


def _of_moves(form: Transitions, flows: np.ndarray) -> np.ndarray:
    """(orders,): the log-likelihood of the moves, under the best table for each component."""
    counts = by_component(form.structure, flows) + 1e-12
    chances = counts / counts.sum(axis=-1, keepdims=True)
    if form.possible is not None:
        chances = np.where(form.possible[0].T, chances, _FORBIDDEN)
    arcs = form.structure.arcs
    unlatching = flows.sum(axis=(1, 2)) - flows[:, arcs.source, arcs.target].sum(axis=1)
    return (counts * np.log(chances)).sum(axis=(1, 2)) + unlatching * np.log(_FORBIDDEN)


def _of_sums(structure: Structure, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(orders,): what the outputs' log-likelihood loses if their means must be sums."""
    indicators = structure.values[:, :, None] == np.arange(1, structure.width)
    design = np.insert(indicators.reshape(structure.n_states, -1), 0, True, axis=1).astype(float)
    weighted = design.T * (counts[:, None] + 1e-6)
    residuals = means - design @ np.linalg.solve(weighted @ design, weighted @ means)
    total = counts[0].sum()
    return -total / 2 * np.log1p((counts[:, None] @ residuals**2)[:, 0] / total).sum(axis=1)
