"""Standard errors from the observed information, carried over to the labelled parameters."""

import numpy as np

from latchhmm.control import one_blas_thread
from latchhmm.hmm.dense import components
from latchhmm.hmm.em.regression_em import RegressionEM, joined
from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.estimates import estimates_of, n_parameters
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.workers import Workers

_STEP = 1e-6  # of a finite difference
_RUNS_AT_ONCE = 64
# Each parameter costs one run's update. Within these limits, that is a second or two at most.
_MOST_PARAMETERS = 300
_MOST_WORK = 300_000_000  # parameters times steps times arcs
# A direction with less information has an error beyond 30 standard scores or logits. It is a
# probability at 0 or 1, or something that the data does not show.
_LEAST_INFORMATION = 1e-3
_MOST_UNKNOWN = 0.1  # the share of an estimate's slope that may lie in such directions


def are_due(model: SequenceModel, data: Observations) -> bool:
    """Whether a fit should work them out unasked. Latches of tables were pruned, not estimated."""
    is_pruned = not has_regressions(model) and (model.n_latches or not components(model))
    if is_pruned or not model.output.is_exact:
        return False
    n = n_parameters(model)
    work = n * len(data.inputs) * model.blocks[0].structure.n_arcs
    return n <= _MOST_PARAMETERS and work <= _MOST_WORK


def standard_errors(model: SequenceModel, data: Observations, workers: Workers) -> np.ndarray:
    """One for each value of each part's `estimates`, or NaN where there is none.

    The Hessian of the log-likelihood comes from differences of its exact gradient, with one
    free parameter moved in each lane. The delta method does the rest.
    """
    transitions, output = regressions_of(model)
    problem = RegressionEM(transitions, output, data, _RUNS_AT_ONCE, workers)
    theta = joined([part.theta for part in (transitions, *output.parts)], 1)
    free = _free_directions([transitions, *output.parts])
    thetas = theta + _STEP * np.vstack([np.zeros(theta.size), free.T])
    batches = np.split(thetas, range(_RUNS_AT_ONCE, len(thetas), _RUNS_AT_ONCE))
    with one_blas_thread():
        gradients = np.vstack([problem.gradients(batch) for batch in batches]) @ free
        values = np.vstack([_values(problem, batch) for batch in batches])
        hessian, jacobian = ((each[1:] - each[0]) / _STEP for each in (gradients, values))
        information, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
        squares, is_known = (jacobian.T @ directions) ** 2, information > _LEAST_INFORMATION
        errors = np.sqrt(squares[:, is_known] @ (1 / information[is_known]))
    is_sound = squares[:, ~is_known].sum(axis=1) < _MOST_UNKNOWN**2 * squares.sum(axis=1)
    return np.where(is_sound, errors, np.nan)


def _free_directions(parts: list[Emission]) -> np.ndarray:
    """(parameters, free), orthonormal: the ways in which a run's `theta` can move."""
    blocks = []
    for part in parts:
        ties, n_states = part.ties, part.theta.shape[1]
        if ties.basis is None:
            blocks.append(np.eye(part.n_coefficients * n_states))
        else:
            basis = ties.for_predictors(part.n_predictors)
            blocks.append(np.kron(np.eye(part.n_contexts), basis.reshape(-1, basis.shape[2])))
        alike = np.full((n_states, 1), n_states**-0.5) if ties.has_one_spread else np.eye(n_states)
        blocks.append(np.kron(np.eye(part.n_spreads), alike))
        blocks.append(np.eye((part.n_parameters - part.n_coefficients - part.n_spreads) * n_states))
    corners = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0)
    directions = np.zeros(corners[-1])
    for (row, column), block in zip(corners, blocks, strict=False):
        directions[row : row + len(block), column : column + block.shape[1]] = block
    return directions


def _values(problem: RegressionEM, thetas: np.ndarray) -> np.ndarray:
    transitions, emissions = problem.parts(thetas)
    estimates = [*estimates_of(transitions, transitions.covariates)]
    for emission in emissions:
        estimates += estimates_of(emission, problem.output.covariates)
    return joined([estimate.values for estimate in estimates], len(thetas))
