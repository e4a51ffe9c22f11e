"""Which inputs, once they have occurred, bear on a model's errors, and in which contexts."""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.hmm.blocks import Block
from latchhmm.hmm.inference.filtering import predict
from latchhmm.hmm.model import BlockModel
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.sampling import sample
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.problem import Candidate
from latchhmm.hmm.steps import Steps
from latchhmm.jit import kernel


class Leads(NamedTuple):
    inputs: np.ndarray  # ascending, as are the contexts
    contexts: np.ndarray


def leads_of(candidate: Candidate) -> Leads:
    """A chi-squared test for each input and context, against the luckiest that chance gives."""
    problem = candidate.view.problem
    contexts, n_inputs = problem.all_contexts, problem.steps.n_inputs
    if n_inputs * len(contexts) * problem.steps.n_outputs > tuning.LEAD_CELLS:
        return Leads(contexts[:0], contexts[:0])
    steps = sample(problem.steps, tuning.LEAD_STEPS, tuning.LEAD_SEQUENCES, problem.rng)
    steps = steps.only(problem.all_inputs, contexts)
    data = steps.inputs, steps.outputs, steps.offsets, steps.weights
    counts = np.zeros((2, n_inputs + 1, len(contexts), steps.n_outputs))
    later = np.zeros(counts[:, 0].shape)
    scratch = np.full((3, max(n_inputs + 1, len(contexts))), -1)
    _add_counts_after(*data, _predictions(candidate, steps), later, scratch, counts)
    seen, expected = counts[:, :-1]
    totals = steps.output_counts.sum(axis=1)
    rest = np.maximum(1 - seen.sum(axis=2) / np.maximum(totals, 1), 0)[..., None]
    # Adding 1 keeps a single surprising output from counting as a pattern.
    nats = ((seen - expected) ** 2 / (expected * rest + 1)).sum(axis=2) / 2
    freedom = np.count_nonzero(steps.output_counts, axis=1) - 1
    excess = nats - 0.8 * freedom - math.log(n_inputs * len(contexts)) - 2
    strength = np.maximum(excess, 0).sum(axis=1)
    inputs = np.argsort(-strength, kind="stable")[: tuning.MOST_LEADS]
    inputs = np.sort(inputs[strength[inputs] > 0])
    return Leads(inputs, contexts[(excess[inputs] > 0).any(axis=0)])


def _predictions(candidate: Candidate, steps: Steps) -> np.ndarray:
    """(outputs, symbols) from the inputs alone. `steps` has the contexts that vary."""
    view = candidate.view
    run = view.problem.view(view.inputs, view.problem.all_contexts).adopt(candidate.run, view)
    table = run.emit[0].transpose(0, 2, 1)
    if not run.structure.components:
        return table[steps.outputs[steps.output_steps] // steps.n_outputs, 0]
    symbols = tuple(range(steps.n_inputs)), tuple(range(steps.n_outputs))
    block = Block(run.structure, view.inputs, run.moves[0])
    return predict(BlockModel(*symbols, (block,), TableOutput(table)), steps)


@kernel
def _add_counts_after(
    inputs: np.ndarray,
    outputs: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    predictions: np.ndarray,
    later: np.ndarray,
    scratch: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`counts` is (2, inputs + 1, contexts, symbols): outputs seen, and expected, from each input's
    first occurrence on. `later` holds the same for the rest of one sequence."""
    n_symbols = predictions.shape[1]
    row = len(predictions)
    first = scratch[0]  # each input's first step in this sequence
    met_in = scratch[1]  # the sequence in which each context was last met
    met = scratch[2]  # the contexts met in this one
    for i in range(len(weights) - 1, -1, -1):
        n_met = 0
        for t in range(offsets[i + 1] - 1, offsets[i] - 1, -1):
            first[inputs[t]] = t
        for t in range(offsets[i + 1] - 1, offsets[i] - 1, -1):
            if outputs[t] >= 0:
                context = outputs[t] // n_symbols
                row -= 1
                if met_in[context] != i:
                    met_in[context] = i
                    met[n_met] = context
                    n_met += 1
                    for k in range(n_symbols):
                        later[0, context, k] = later[1, context, k] = 0.0
                later[0, context, outputs[t] % n_symbols] += weights[i]
                for k in range(n_symbols):
                    later[1, context, k] += weights[i] * predictions[row, k]
            if first[inputs[t]] == t:
                for context in met[:n_met]:
                    for k in range(n_symbols):
                        counts[0, inputs[t], context, k] += later[0, context, k]
                        counts[1, inputs[t], context, k] += later[1, context, k]
