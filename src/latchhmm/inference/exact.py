"""States and predictions given outputs too, for a model of one block with an output table."""

from collections.abc import Callable

import numpy as np

from latchhmm.inference import log_domain
from latchhmm.inference.expectation import ParameterBatch, log_likelihoods
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import Workers
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Block, Model

NEXT_TO_IMPOSSIBLE = 1e-300
"""Stands for an output probability of zero, so that an impossible output is passed over."""


def run_of(model: Model) -> ParameterBatch:
    assert isinstance(model.output, TableOutput)
    (block,) = model.blocks
    moves, emit = block.moves_for(len(model.input_symbols)), model.output.table.transpose(0, 2, 1)
    return ParameterBatch(
        block.structure, moves[None], np.ascontiguousarray(emit)[None], block.start
    )


def chain_of(block: Block, n_inputs: int, emit: np.ndarray) -> log_domain.Chain:
    """`emit` is (output codes, states)."""
    source, target, _ = block.structure.arcs
    table = np.tile((source == target).astype(float), (n_inputs + 1, 1))
    table[block.inputs] = block.arc_probabilities
    return log_domain.Chain(block.initial, table, np.ascontiguousarray(emit), source, target)


class Exact:
    """Results have a row for each step, except `log_likelihoods`, which has one a sequence."""

    def __init__(self, model: Model) -> None:
        assert isinstance(model.output, TableOutput)
        self.model, (self.block,) = model, model.blocks
        emit = model.output.table.transpose(0, 2, 1).reshape(-1, self.block.structure.n_states)
        self.chain = chain_of(self.block, len(model.input_symbols), emit)

    def log_likelihoods(self, steps: Steps, workers: Workers) -> np.ndarray:
        return log_likelihoods(run_of(self.model), steps, workers)[0]

    def predictions(self, steps: Steps) -> np.ndarray:
        """p(y_t | inputs to t, outputs before t)"""
        states = self._forgiving(log_domain.predicted_states, steps)
        return self.model.output.read(states, steps.inputs)

    def posteriors(self, steps: Steps) -> list[np.ndarray]:
        """For each block, p(s_t | all inputs and outputs)."""
        return [self._forgiving(log_domain.posteriors, steps)]

    def paths(self, steps: Steps) -> list[np.ndarray]:
        """For each block, its state on the likeliest path."""
        return [self._forgiving(log_domain.likeliest_paths, steps)]

    def _forgiving(
        self, query: Callable[[log_domain.Chain, Steps], np.ndarray], steps: Steps
    ) -> np.ndarray:
        """The query's result, redone for the sequences that have an impossible output."""
        result = query(self.chain, steps)
        failed = ~(result >= 0) if result.ndim == 1 else np.isnan(result).any(axis=1)
        if failed.any():
            sequence = np.repeat(np.arange(len(steps)), steps.lengths)
            rows = np.unique(sequence[failed])
            floored = self.chain._replace(emit=np.maximum(self.chain.emit, NEXT_TO_IMPOSSIBLE))
            result[np.isin(sequence, rows)] = query(floored, steps.take(rows))
        return result
