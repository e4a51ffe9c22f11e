"""Likelihoods, posteriors and paths of one block, from the vector kernel wherever that is exact."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Literal

import numpy as np

from latchhmm.hmm.blocks import Block
from latchhmm.hmm.inference import log_domain
from latchhmm.hmm.inference.expectation import is_sound
from latchhmm.hmm.inference.log_domain import Chain, Given
from latchhmm.hmm.inference.ordinary import MIXING
from latchhmm.hmm.inference.simd.abreast import Abreast, OutlierError
from latchhmm.hmm.inference.simd.lanes import Lanes, choose_layout
from latchhmm.hmm.inference.simd.scaling import IMPOSSIBLE, lowered, scaled
from latchhmm.hmm.inference.simd.sweep import Layout
from latchhmm.hmm.inference.viterbi import SWAMPING, likeliest_paths
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.steps import Steps
from latchhmm.workers import SERIAL, Workers

NEXT_TO_IMPOSSIBLE = 1e-300
"""Stands for an output probability of zero, so that an impossible output is passed over."""

_BATCH_CELLS = 1 << 20  # Smaller batches lose more to Python than they gain from the cache.
_STEPS_PER_TABLE_ROW = 16  # A batch builds its own tables, and must be long enough to pay for that.


@dataclass(frozen=True, eq=False)
class Trellis:
    """One block on some sequences. Results have a row a step, but for `log_likelihoods`."""

    lanes: Lanes
    log_emit: np.ndarray  # (output codes, states)
    steps: Steps

    @classmethod
    def of(
        cls,
        block: Block,
        data: Observations,
        n_inputs: int,
        evidence: tuple[np.ndarray, np.ndarray],
        layout: Layout,
    ) -> "Trellis":
        """`evidence` is as from `Output.log_likelihoods`."""
        x, moves, start = block.moves_along(data, n_inputs)
        y, log_emit = evidence
        steps = Steps(x, y, data.offsets, np.ones(len(data)), len(moves), len(log_emit), 1)
        lanes = Lanes(block.structure, moves[None], replace(layout, lanes=1), start)
        return cls(lanes, np.ascontiguousarray(log_emit), steps)

    def log_likelihoods(self) -> np.ndarray:
        scores, top_sums, is_exact = self._sweep("likelihood", np.zeros((0, 0, 1)))
        if not is_exact.all():
            rows = np.flatnonzero(~is_exact)
            scores[rows] = log_domain.counts(self._lowered_chain, self.steps, rows)[0]
        return scores + top_sums

    def states(self, given: Given, result: np.ndarray | None = None) -> np.ndarray:
        """p(s_t | the inputs and some outputs), in `result` if there is one."""
        if result is None:
            result = np.empty((len(self.steps.inputs), self.log_emit.shape[1]))
        *_, is_exact = self._sweep(given, result[..., None])
        if not is_exact.all():
            in_logs = partial(log_domain.states, given=given)
            failed = self.steps.take(np.flatnonzero(~is_exact))
            redone = _forgiving(in_logs, self._lowered_chain, failed)
            result[~is_exact.repeat(self.steps.lengths)] = redone
        return result

    def paths(self) -> np.ndarray:
        paths = likeliest_paths(self.lanes.chain(0, 0, self.log_emit), self.steps)
        if paths.scores.min(initial=0) > SWAMPING:
            return paths.states
        return _forgiving(_likeliest_states, self._lowered_chain, self.steps)

    @cached_property
    def _lowered_chain(self) -> Chain:
        return self.lanes.chain(0, 0, lowered(self.log_emit))

    @cached_property
    def _mixes(self) -> bool:
        """Whether every step may lead from any state to any other."""
        structure = self.lanes.structure
        return bool(
            structure.n_arcs == structure.n_states**2
            and self.lanes.table[:, :-1].min(initial=1) >= MIXING
            and self.steps.inputs.max(initial=0) < self.steps.n_inputs
        )

    def _sweep(
        self, task: Given | Literal["likelihood"], at_steps: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """For each sequence: its log-likelihood under the lowered `log_emit`, the sum of its
        tops, and whether the results lost nothing to underflow."""
        bounds_loss = task != "posteriors" and not self._mixes
        emit, top_sums = scaled(self.log_emit[..., None], self.steps)
        swept = self.lanes.sweep(task, 0, self.steps, slice(None), at_steps, emit, bounds_loss)
        is_exact = is_sound(swept.totals.bound, np.float64, self.steps) & (top_sums > IMPOSSIBLE)
        return swept.log_likelihoods[:, 0], top_sums[:, 0], is_exact[:, 0]


def _likeliest_states(chain: Chain, steps: Steps) -> np.ndarray:
    return likeliest_paths(chain, steps).states


def _forgiving(
    query: Callable[[Chain, Steps], np.ndarray], chain: Chain, steps: Steps
) -> np.ndarray:
    """The query's result, redone for the sequences that have an impossible output."""
    result = query(chain, steps)
    failed = result < 0 if result.ndim == 1 else np.isnan(result).any(axis=1)
    if failed.any():
        sequence = np.repeat(np.arange(len(steps)), steps.lengths)
        rows = np.unique(sequence[failed])
        floored = np.nan_to_num(chain.log_emit, neginf=math.log(NEXT_TO_IMPOSSIBLE))
        result[np.isin(sequence, rows)] = query(chain._replace(log_emit=floored), steps.take(rows))
    return result


@dataclass(frozen=True, eq=False)
class Exact:
    """The queries of a model of one block, on data in its codes. Lists have an entry a block."""

    model: SequenceModel
    data: Observations
    workers: Workers = SERIAL

    def log_likelihoods(self) -> np.ndarray:
        return self._joined(lambda batch: batch.log_likelihoods())

    def posteriors(self) -> list[np.ndarray]:
        """p(s_t | all inputs and outputs)"""
        return [self._states("posteriors")]

    def filtered(self) -> list[np.ndarray]:
        """p(s_t | inputs and outputs up to t)"""
        return [self._states("filtered")]

    def predicted_states(self) -> list[np.ndarray]:
        """p(s_t | inputs up to t, outputs before t)"""
        return [self._states("predicted")]

    def paths(self) -> list[np.ndarray]:
        return [self._joined(lambda batch: batch.paths())]

    def forecasts(self) -> list[np.ndarray]:
        """For each emission, of each step's output given the inputs so far and earlier outputs."""
        return self.model.output.forecasts(self._states("predicted"), self.data)

    def _states(self, given: Given) -> np.ndarray:
        result = np.empty((len(self.data.inputs), self.model.n_features))
        self._over_batches(lambda batch, steps: batch.states(given, result[steps]))
        return result

    def _joined(self, query: Callable[[Trellis | Abreast], np.ndarray]) -> np.ndarray:
        results = self._over_batches(lambda batch, _: query(batch))
        return np.concatenate(results) if len(results) > 1 else results[0]

    def _over_batches(
        self, query: Callable[[Trellis | Abreast, slice], np.ndarray]
    ) -> list[np.ndarray]:
        model, data, (block,) = self.model, self.data, self.model.blocks
        structure = block.structure
        n_inputs = len(model.input_symbols)
        width = structure.n_arcs if data.transition_covariates.size else structure.n_states
        table_rows = n_inputs * len(model.output_symbols)
        batches = data.batches(max(_BATCH_CELLS // width, _STEPS_PER_TABLE_ROW * table_rows))
        firsts = [0, *accumulate(len(batch.inputs) for batch in batches)]

        def of_batch(i: int) -> np.ndarray:
            batch, steps = batches[i], slice(*firsts[i : i + 2])
            if abreast := Abreast.if_suited(model, batch):
                with suppress(OutlierError):
                    return query(abreast, steps)
            evidence = model.output.log_likelihoods(batch)
            layout = choose_layout(structure, 1, len(data.inputs), np.float64)
            return query(Trellis.of(block, batch, n_inputs, evidence, layout), steps)

        return self.workers.map(of_batch, range(len(batches)))
