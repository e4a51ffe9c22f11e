"""Assumed-density filtering, for independent blocks under an additive output.

An output couples the blocks. After each one we keep only their marginals: block b is weighed by
the message

    m_b(s) = p(y | block b is in s, and every other block adds its expected weights)

Smoothing and decoding then treat each block as a chain of its own, with its messages as output
probabilities. Time and memory are linear in the blocks. With crisp blocks, all of it is exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.hmm.inference import filtering
from latchhmm.hmm.inference.exact import NEXT_TO_IMPOSSIBLE, Trellis
from latchhmm.hmm.inference.log_domain import copy_row
from latchhmm.hmm.inference.simd.lanes import choose_layout
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.hmm.steps import Steps
from latchhmm.jit import kernel
from latchhmm.workers import SERIAL, Workers

_BATCH_CELLS = 1 << 21


class Filtered(NamedTuple):
    log_likelihoods: np.ndarray  # (sequences,)
    predictions: np.ndarray  # (steps, outputs) p(y_t | inputs to t, outputs before t)
    chances: np.ndarray  # (steps with an output, states end to end, outputs) m_b(s) for any y


class _MovingArcs(NamedTuple):
    """The possible arcs of the blocks that each input moves, with states laid end to end."""

    first_trigger: np.ndarray  # (inputs + 2,) into the next two
    block: np.ndarray  # (triggers,)
    first_arc: np.ndarray  # (triggers + 1,) into the rest
    source: np.ndarray
    target: np.ndarray
    log_probability: np.ndarray


class AssumedDensity:
    def __init__(self, model: SequenceModel) -> None:
        self.model = model
        self.output = additive(model)
        self.arcs = _arcs_of(model)

    def filter(self, steps: Steps, *, predict: bool = False, record: bool = False) -> Filtered:
        """Predictions and chances are left empty unless asked for."""
        first_state = self.model.first_state
        n_predicted = len(steps.inputs) if predict else 0
        n_recorded = len(steps.output_steps) if record else 0
        filtered = Filtered(
            np.zeros(len(steps)),
            np.empty((n_predicted, steps.n_outputs)),
            np.empty((n_recorded, first_state[-1], steps.n_outputs)),
        )
        start = np.concatenate([np.zeros(0), *(block.initial for block in self.model.blocks)])
        bias, weights = map(np.ascontiguousarray, (self.output.bias, self.output.weights))
        data = steps.inputs, steps.outputs, steps.offsets
        scratch = np.empty((3, len(start))), np.empty((4, steps.n_outputs))
        _filter(self.arcs, first_state, start, bias, weights, *data, *scratch, filtered)
        return filtered

    def messages(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """(steps with an output, states end to end) messages, and the chances that hold them."""
        chances = self.filter(steps, record=True).chances
        truth = steps.outputs[steps.output_steps] % steps.n_outputs
        return np.maximum(chances[np.arange(len(truth)), :, truth], NEXT_TO_IMPOSSIBLE), chances

    def batches(self, steps: Steps) -> list[Steps]:
        """Runs of sequences whose chances take little memory."""
        per_output = int(self.model.first_state[-1]) * steps.n_outputs
        cells = np.searchsorted(steps.output_steps, steps.offsets[:-1]) * per_output
        edges = np.flatnonzero(np.diff(cells // _BATCH_CELLS)) + 1
        return [steps.between(*rows) for rows in pairwise([0, *edges, len(steps)])]


@dataclass(frozen=True, eq=False)
class Approximate:
    """The same queries as `Exact`."""

    model: SequenceModel
    data: Observations
    workers: Workers = SERIAL

    def log_likelihoods(self) -> np.ndarray:
        return AssumedDensity(self.model).filter(self._steps()).log_likelihoods

    def posteriors(self) -> list[np.ndarray]:
        return [trellis.states("posteriors") for trellis in self._trellises()]

    def filtered(self) -> list[np.ndarray]:
        return [trellis.states("filtered") for trellis in self._trellises()]

    def predicted_states(self) -> list[np.ndarray]:
        return [trellis.states("predicted") for trellis in self._trellises()]

    def paths(self) -> list[np.ndarray]:
        return [trellis.paths() for trellis in self._trellises()]

    def forecasts(self) -> list[np.ndarray]:
        return [AssumedDensity(self.model).filter(self._steps(), predict=True).predictions]

    def _steps(self) -> Steps:
        n_inputs, n_outputs = len(self.model.input_symbols), len(self.model.output_symbols)
        x = self.data.contexts(n_inputs)
        (y,) = self.data.outputs
        y = np.where(y == ABSENT, y, x * n_outputs + y)
        weights = np.ones(len(self.data))
        return Steps(x, y, self.data.offsets, weights, n_inputs, n_inputs + 1, n_outputs)

    def _trellises(self) -> Iterator[Trellis]:
        steps = self._steps()
        inference = AssumedDensity(self.model)
        messages = np.concatenate([inference.messages(b)[0] for b in inference.batches(steps)])
        of_blocks = np.split(np.log(messages), self.model.first_state[1:], axis=1)[:-1]
        ranks = filtering.numbered(steps).outputs
        for block, logs in zip(self.model.blocks, of_blocks, strict=True):
            layout = choose_layout(block.structure, 1, 0, np.float64, False)
            yield Trellis.of(block, self.data, steps.n_inputs, (ranks, logs), layout)


def additive(model: SequenceModel) -> AdditiveOutput:
    """The output of a model for approximate inference."""
    return cast(AdditiveOutput, model.output)


def _arcs_of(model: SequenceModel) -> _MovingArcs:
    parts = [np.zeros((5, 0))]  # input, block, source, target and log-probability
    for b, (block, first) in enumerate(zip(model.blocks, model.first_state, strict=False)):
        source, target, _ = block.structure.arcs
        i, arc = np.nonzero(block.arc_probabilities)
        logs = np.log(block.arc_probabilities[i, arc])
        ends = source[arc] + first, target[arc] + first
        parts.append(np.stack([block.inputs[i], np.full(len(i), b), *ends, logs]))
    table = np.concatenate(parts, axis=1)
    table = np.ascontiguousarray(table[:, np.argsort(table[0], kind="stable")])
    x, owner, source, target = table[:4].astype(np.int64)
    first_arc = np.flatnonzero(np.diff(x * len(model.blocks) + owner, prepend=-1))
    first_trigger = np.searchsorted(x[first_arc], np.arange(len(model.input_symbols) + 2))
    first_arcs = np.append(first_arc, len(x))
    return _MovingArcs(first_trigger, owner[first_arc], first_arcs, source, target, table[4])


@kernel
def _filter(
    arcs: _MovingArcs,
    first_state: np.ndarray,
    start: np.ndarray,
    bias: np.ndarray,
    weights: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    offsets: np.ndarray,
    by_state: np.ndarray,
    by_output: np.ndarray,
    filtered: Filtered,
) -> None:
    """Marginals are kept in logs too, so that a latch's value is never lost to underflow."""
    scores, predictions, chances = filtered
    predicts, records = len(predictions) > 0, len(chances) > 0
    n_outputs = bias.shape[1]
    row = 0
    q, log_q, scratch = by_state[0], by_state[1], by_state[2]
    logits, p, others, given = by_output[0], by_output[1], by_output[2], by_output[3]
    for i in range(len(offsets) - 1):
        for s in range(len(start)):
            q[s] = start[s]
            log_q[s] = math.log(start[s])
        for t in range(offsets[i], offsets[i + 1]):
            x = inputs[t]
            _advance(arcs, x, first_state, q, log_q, scratch)
            if outputs[t] < 0 and not predicts:
                continue
            copy_row(bias[x], logits)
            _add_expected(logits, 1.0, q, weights[x], 0, len(q))
            total = _softmax(logits, p)
            if predicts:
                copy_row(p, predictions[t])
            if outputs[t] < 0:
                continue
            y = outputs[t] - x * n_outputs
            scores[i] += logits[y] - total
            for b in range(len(first_state) - 1):
                first, stop = first_state[b], first_state[b + 1]
                if _is_beyond_evidence(log_q, weights[x], first, stop):
                    if records:
                        for s in range(first, stop):
                            copy_row(p, chances[row, s])
                    continue
                copy_row(logits, others)
                _add_expected(others, -1.0, q, weights[x], first, stop)
                for s in range(first, stop):
                    for k in range(n_outputs):
                        given[k] = others[k] + weights[x, s, k]
                    log_q[s] += given[y]
                    log_q[s] -= _softmax(given, given)
                    if records:
                        copy_row(given, chances[row, s])
                mass = _softmax(log_q[first:stop], q[first:stop])
                for s in range(first, stop):
                    log_q[s] -= mass
            row += 1


@kernel
def _advance(
    arcs: _MovingArcs,
    x: int,
    first_state: np.ndarray,
    q: np.ndarray,
    log_q: np.ndarray,
    after: np.ndarray,
) -> None:
    for trigger in range(arcs.first_trigger[x], arcs.first_trigger[x + 1]):
        first, stop = first_state[arcs.block[trigger]], first_state[arcs.block[trigger] + 1]
        after[first:stop] = -np.inf
        for arc in range(arcs.first_arc[trigger], arcs.first_arc[trigger + 1]):
            term = log_q[arcs.source[arc]] + arcs.log_probability[arc]
            s = arcs.target[arc]
            if term > -np.inf:
                after[s] = term if after[s] == -np.inf else np.logaddexp(after[s], term)
        for s in range(first, stop):
            log_q[s] = after[s]
            q[s] = math.exp(after[s])


@kernel
def _is_beyond_evidence(log_q: np.ndarray, weights: np.ndarray, first: int, stop: int) -> bool:
    """Whether the block's state is already certain, or has no bearing on this output."""
    n_possible = 0
    for s in range(first, stop):
        if log_q[s] > -np.inf:
            n_possible += 1
    if n_possible <= 1:
        return True
    for s in range(first, stop):
        for k in range(weights.shape[1]):
            if weights[s, k] != 0:
                return False
    return True


@kernel
def _add_expected(
    logits: np.ndarray, sign: float, q: np.ndarray, weights: np.ndarray, first: int, stop: int
) -> None:
    for s in range(first, stop):
        if q[s] > 0:
            for k in range(len(logits)):
                logits[k] += sign * q[s] * weights[s, k]


@kernel
def _softmax(logits: np.ndarray, result: np.ndarray) -> float:
    """Fill `result`, which may be `logits` itself, and return the log of the normaliser."""
    top = -np.inf
    total = 0.0
    for k in range(len(logits)):
        top = max(top, logits[k])
    for k in range(len(logits)):
        result[k] = math.exp(logits[k] - top) if logits[k] < top else 1.0
        total += result[k]
    for k in range(len(logits)):
        result[k] /= total
    return top + math.log(total)
