"""Starting points for an HMM of regressions, whatever its emissions."""

from dataclasses import replace

import numpy as np

from latchhmm.hmm.em.regression_em import joined
from latchhmm.hmm.em.starts import Starts, random_starts
from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.observations import Observations, is_given
from latchhmm.hmm.regression import Given, RegressionOutput
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.transitions import Transitions

_SAMPLE = 1000  # outputs that the starts are fitted to
_SAMPLE_PER_CONTEXT = 30
_NOISE = 0.3, 1.0  # The least and the most, on coefficients of standard scores.
_SHARPNESS = 1.0, 8.0  # of a cluster's edge
_LEAST_SHARE = 1e-3  # that a cluster has of each output, so that it rules out none


def regression_starts(
    transitions: Transitions,
    output: RegressionOutput,
    data: Observations,
    n: int,
    is_random: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """(n, parameters). In some the states are clusters of the outputs, and in the others they
    are one regression with noise on it, since states may differ in their slopes alone."""
    n_states, shown = transitions.structure.n_states, np.flatnonzero(data.has_output)
    size = max(_SAMPLE, _SAMPLE_PER_CONTEXT * output.n_contexts)
    rows = rng.choice(shown, min(len(shown), size), replace=False)
    if data.possible_states is not None:  # These say the most, however few they are.
        known = shown[~data.possible_states[shown].all(axis=1)]
        rows = np.union1d(rows, rng.choice(known, min(len(known), size), replace=False))
    outputs, design = [y[rows] for y in data.outputs], output.design(data).take(rows)
    # Of every four starts, two or three are clusters: of ranks, of values, and of ranks again.
    n_clustered = 2 if output.covariates.names else 3
    is_noisy = (np.arange(n) % 4 >= n_clustered) | is_random
    places = [
        column for pair in zip(output.parts, outputs, strict=True) for column in _places(*pair)
    ]
    ranks = [_ranks(y) for y in places]  # Among values, one wide state gets most seeds.
    possible = None if data.possible_states is None else data.possible_states[rows]
    gamma = np.ones((len(rows), n_states, n))
    for run in np.flatnonzero(~is_noisy).tolist():
        gamma[..., run] = _clusters(ranks if run % 4 != 1 else places, n_states, possible, rng)
    if transitions.possible is not None and not is_random:
        progress = data.progress[rows]
        gamma[..., 0] = _stages(progress, np.full(n_states, 1 / n_states))
        for run in range(2, n // 2, 2):
            gamma[..., run] = _stages(progress, rng.dirichlet(np.full(n_states, 3)))
    if possible is not None:
        gamma *= possible[..., None] + _LEAST_SHARE
        gamma /= gamma.sum(axis=1, keepdims=True)
    thetas = [_moves(transitions, data, n, is_random, rng).theta]
    for part, y in zip(output.parts, outputs, strict=True):
        part = fitted(part, Given.of(y, design), gamma.reshape(len(rows), -1))
        spread = np.tile(np.where(is_noisy, rng.uniform(*_NOISE, n), 0), n_states)
        part.coefficients[:] += rng.normal(0, spread, part.coefficients.shape)
        part.spreads[:] += rng.normal(0, spread / 3, part.spreads.shape)
        thetas.append(part.tied().theta)
    return joined(thetas, n)


def with_states(
    transitions: Transitions,
    output: RegressionOutput,
    data: Observations,
    moves: np.ndarray,
    gamma: np.ndarray,
) -> tuple[Transitions, RegressionOutput]:
    """One start, from (inputs, rows, width) weights of moves and (steps, states) posteriors."""
    table = np.ones((transitions.n_contexts, *moves.mT.shape[1:]))
    table[: len(moves)] = moves.mT
    design, pairs = output.design(data), zip(output.parts, data.outputs, strict=True)
    parts = tuple(fitted(part, Given.of(y, design), gamma) for part, y in pairs)
    return transitions.with_table(table), replace(output, parts=parts)


def fitted(emission: Emission, given: Given, gamma: np.ndarray) -> Emission:
    """Fitted afresh to outputs that belong to each state with the (rows, states) weights."""
    emission, gamma = emission.blank(gamma.shape[1]), gamma[given.rows]
    for _ in range(emission.n_fitting_steps):
        _, worked = emission.log_likelihoods(given.y, given.design)
        statistics = emission.statistics(given.y, given.design, gamma, worked)
        emission = emission.having(emission.maximise(statistics))
    return emission


def _moves(
    form: Transitions, data: Observations, n: int, is_random: bool, rng: np.random.Generator
) -> Transitions:
    structure, steps = form.structure, Steps.unanswered(data, form.n_inputs)
    if is_random:
        moves = random_starts(structure, steps, n, rng).moves
    else:
        moves = Starts(steps, rng).mixed(structure, n).moves
    table = np.ones((form.n_contexts, structure.width, len(structure.staying), n))
    table[: form.n_inputs] = moves.transpose(1, 3, 2, 0)
    if form.has_sloped_start:
        table[-1] = table[:-1].mean(axis=0)
    transitions = form.with_table(table.reshape(*table.shape[:2], -1))
    if structure.n_latches:  # The values of a latch may differ only in what sets them.
        slopes = transitions.coefficients[:, 1:]
        slopes[:] = rng.normal(0, _NOISE[1], slopes.shape[1:])
    return transitions


def _stages(progress: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(rows, states) weights that go through the states in order, each for its share."""
    stages = np.searchsorted(np.cumsum(shares)[:-1], progress, side="right")
    return np.eye(len(shares))[stages] + _LEAST_SHARE


def _places(part: Emission, y: np.ndarray) -> list[np.ndarray]:
    """Coordinates in which outputs that are alike lie close together."""
    return list(part.regressors(y, part.columns).values()) or [y]


def _clusters(
    outputs: list[np.ndarray], n_states: int, possible: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """(rows, states) weights around seeds that lie far apart, as in k-means++. A state that is
    known at some rows has its seed among those."""
    distances = np.full((n_states, len(outputs[0])), np.inf)
    chances = np.ones(distances.shape[1])
    is_known = np.zeros(distances.shape, bool)
    if possible is not None:
        is_known = possible.T & ~possible.all(axis=1)
    for state in np.argsort(~is_known.any(axis=1), kind="stable"):
        if is_known[state].any():
            chances = is_known[state].astype(float)
        seed = rng.choice(len(chances), p=chances / chances.sum())
        distances[state] = sum(_distances(y, seed) for y in outputs)
        chances = distances.min(axis=0) + 1e-9
    excess = (distances - distances.min(axis=0)) * n_states  # More clusters lie closer together.
    weights = np.exp(-rng.uniform(*_SHARPNESS) * excess)
    return (weights / weights.sum(axis=0)).T + _LEAST_SHARE


def _ranks(y: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(y), y, np.searchsorted(np.sort(y), y)) if y.dtype.kind == "f" else y


def _distances(y: np.ndarray, seed: int) -> np.ndarray:
    """Squared, from one row. Missing outputs are near to all."""
    is_known = is_given(y) & is_given(y[seed])
    if y.dtype.kind != "f" or not is_known.any():
        return ((y != y[seed]) & is_known).astype(float)
    return np.where(is_known, (y - y[seed]) ** 2, 0) / (y[is_known].var() or 1)
