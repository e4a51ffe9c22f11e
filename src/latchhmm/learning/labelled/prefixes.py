"""Early warning: the label is asked for after every event, from the events so far alone."""

from dataclasses import replace

import numpy as np

from latchhmm.data.events import ABSENT, spans
from latchhmm.inference.steps import Steps
from latchhmm.jit import kernel

# A case's prefixes share one label, so together they are evidence of about this many cases.
_EVIDENCE_PER_CASE = 3.0


def at_every_prefix(steps: Steps) -> Steps:
    """Labelled steps with the label after each event, for algorithms that do not condition on
    outputs. An empty case keeps the label at its end."""
    outputs = np.repeat(steps.labels, steps.lengths)
    outputs[steps.offsets[1:][steps.lengths > 1] - 1] = ABSENT
    return replace(steps, outputs=outputs)


def as_cases(steps: Steps, most_cases: int, most_steps: int, rng: np.random.Generator) -> Steps:
    """Each distinct prefix as a labelled case. Past the limits, a sample that stands for all."""
    asked = at_every_prefix(steps)
    digests = _digests(asked.inputs, asked.outputs, asked.offsets)[asked.output_steps]
    _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
    weights, ends = np.bincount(inverse, asked.output_weights), asked.output_steps[first]
    cases = np.searchsorted(steps.offsets, ends, side="right") - 1
    lengths = ends - steps.offsets[cases] + 1 + (steps.lengths[cases] > 1)
    rate = 1 / weights.min()
    while (chances := np.minimum(rate * weights, 1)).sum() > most_cases or (
        chances @ lengths > most_steps and chances.sum() > 400
    ):
        rate *= 0.8
    kept = np.flatnonzero(rng.random(len(chances)) < chances)
    positions, offsets = spans(steps.offsets[cases[kept]], lengths[kept])
    inputs, outputs = steps.inputs[positions], np.full(len(positions), ABSENT, np.int32)
    inputs[offsets[1:] - 1], outputs[offsets[1:] - 1] = steps.n_inputs, steps.labels[cases[kept]]
    scale = min(1.0, _EVIDENCE_PER_CASE * steps.weights.sum() / weights.sum())
    weights = scale * weights[kept] / chances[kept]
    return replace(steps, inputs=inputs, outputs=outputs, offsets=offsets, weights=weights)


@kernel
def _digests(inputs: np.ndarray, outputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(steps,): a 64-bit hash of the inputs so far and of the step's output."""
    digests = np.empty(len(inputs), np.int64)
    for i in range(len(offsets) - 1):
        digest = 1
        for t in range(offsets[i], offsets[i + 1]):
            digest = ((digest ^ (digest >> 29)) + inputs[t] + 1) * 0x2545F4914F6CDD1D
            digests[t] = digest + outputs[t]
    return digests
