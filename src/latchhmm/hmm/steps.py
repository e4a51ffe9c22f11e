"""Weighted sequences of (input, output) steps: the form in which kernels read data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latchhmm.data.events import ABSENT, Events, spans
from latchhmm.data.moments import Moments
from latchhmm.hmm.observations import Observations
from latchhmm.jit import kernel


@dataclass(frozen=True, eq=False)
class Steps:
    """Input code `n_inputs` is inert: it moves nothing. An output's code is
    `context * n_outputs + symbol`, or ABSENT.

    A label is the output of one inert step after the last event, so that labelled sequences,
    empty ones too, need no algorithms of their own.
    """

    inputs: np.ndarray  # (steps,) int32
    outputs: np.ndarray  # (steps,) int32
    offsets: np.ndarray  # (sequences + 1,) int64
    weights: np.ndarray  # (sequences,) positive
    n_inputs: int
    n_contexts: int
    n_outputs: int

    @classmethod
    def paired(cls, inputs: Events, outputs: Events) -> Self:
        """An output at any step, in the context of that step's input."""
        n_inputs, n_outputs = len(inputs.symbols), len(outputs.symbols)
        x = _inert_if_absent(inputs)
        y = x * np.int32(n_outputs)  # In place from here, since a sequence may be very long.
        y += outputs.codes
        y[outputs.codes == ABSENT] = ABSENT
        weights = np.ones(len(inputs))
        return cls(x, y, inputs.offsets, weights, n_inputs, n_inputs + 1, n_outputs)

    @classmethod
    def unanswered(cls, data: Observations, n_inputs: int) -> Self:
        """The inputs alone."""
        x = data.contexts(n_inputs)
        y = np.full_like(data.inputs, ABSENT)
        return cls(x, y, data.offsets, np.ones(len(data)), n_inputs, 1, 1)

    @classmethod
    def labelled(
        cls, inputs: Events, labels: np.ndarray, weights: np.ndarray, n_classes: int
    ) -> Self:
        n_inputs = len(inputs.symbols)
        offsets = inputs.offsets + np.arange(len(inputs) + 1)
        x = np.insert(_inert_if_absent(inputs), inputs.offsets[1:], n_inputs)
        y = np.full(len(x), ABSENT, np.int32)
        y[offsets[1:] - 1] = labels
        return cls(x, y, offsets, np.array(weights, float), n_inputs, 1, n_classes)

    @classmethod
    def asking(cls, moments: Moments) -> Self:
        """An inert step with an output at each moment."""
        events = moments.events
        n_inputs = len(moments.events.symbols)
        places = events.offsets[moments.case] + moments.seen
        x = np.insert(_inert_if_absent(events), places, n_inputs)
        y = np.full(len(x), ABSENT, np.int32)
        y[places + np.arange(len(places))] = 0
        offsets = events.offsets + np.searchsorted(moments.case, np.arange(len(events) + 1))
        return cls(x, y, offsets, np.ones(len(events)), n_inputs, 1, 1)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @cached_property
    def labels(self) -> np.ndarray:
        """(sequences,): the last output of each, for steps made by `labelled`."""
        return self.outputs[self.offsets[1:] - 1]

    @cached_property
    def output_steps(self) -> np.ndarray:
        return np.flatnonzero(self.outputs != ABSENT)

    @cached_property
    def output_weights(self) -> np.ndarray:
        """The weight of each of `output_steps`."""
        return np.repeat(self.weights, np.diff(np.searchsorted(self.output_steps, self.offsets)))

    @cached_property
    def output_counts(self) -> np.ndarray:
        """(contexts, outputs): how often each output occurs, by weight."""
        counts = np.zeros(self.n_contexts * self.n_outputs)
        _count_outputs(self.outputs, self.offsets, self.weights, counts)
        return counts.reshape(self.n_contexts, self.n_outputs)

    def commonest_inputs(self, n: int) -> np.ndarray:
        """Up to `n` input codes, the most frequent first."""
        frequency = np.bincount(self.inputs, minlength=self.n_inputs + 1)[:-1]
        return np.argsort(-frequency, kind="stable")[:n]

    def take(self, rows: np.ndarray) -> Self:
        """The sequences at the integer positions `rows`."""
        steps, offsets = spans(self.offsets[rows], self.lengths[rows])
        x, y = self.inputs[steps], self.outputs[steps]
        return replace(self, inputs=x, outputs=y, offsets=offsets, weights=self.weights[rows])

    def between(self, first: int, stop: int) -> Self:
        """A view of consecutive sequences."""
        offsets, weights = self.offsets[first : stop + 1], self.weights[first:stop]
        x, y = self.inputs[offsets[0] : offsets[-1]], self.outputs[offsets[0] : offsets[-1]]
        return replace(self, inputs=x, outputs=y, offsets=offsets - offsets[0], weights=weights)

    def first_equal(self) -> np.ndarray:
        """(sequences,): for each, the position of the first one that equals it."""
        first, digests = np.empty((2, len(self)), np.int64)
        slots = np.full(2 * len(self) + 1, -1, np.int64)
        _find_first_equal(self.inputs, self.outputs, self.offsets, slots, digests, first)
        return first

    def merged(self) -> Self:
        """Equal sequences become one, with the sum of their weights."""
        first = self.first_equal()
        rows = np.flatnonzero(first == np.arange(len(self)))
        if len(rows) == len(self):
            return self
        return replace(self.take(rows), weights=np.bincount(first, self.weights)[rows])

    def only(self, inputs: np.ndarray, contexts: np.ndarray | None = None) -> Self:
        """The data as seen by a block that reacts to `inputs` alone, renumbered in that order.

        Outputs in other `contexts` go, and so do steps that then do nothing. Sequences keep
        their positions; most become short, and equal to many others.
        """
        contexts = np.arange(self.n_contexts) if contexts is None else contexts
        new_input = np.full(self.n_inputs + 1, len(inputs), np.int32)
        new_input[inputs] = np.arange(len(inputs))
        new_output = np.full((self.n_contexts, self.n_outputs), ABSENT, np.int32)
        new_output[contexts] = np.arange(len(contexts) * self.n_outputs).reshape(-1, self.n_outputs)
        x, y = np.empty((2, len(self.inputs)), np.int32)
        offsets = np.zeros_like(self.offsets)
        codes = np.append(new_output, np.int32(ABSENT))
        _project(self.inputs, self.outputs, self.offsets, new_input, codes, x, y, offsets)
        sizes = len(inputs), len(contexts), self.n_outputs
        return type(self)(
            x[: offsets[-1]].copy(), y[: offsets[-1]].copy(), offsets, self.weights, *sizes
        )


def _inert_if_absent(inputs: Events) -> np.ndarray:
    is_absent = inputs.codes == ABSENT
    if not is_absent.any():
        return np.require(inputs.codes, np.int32, ["C", "W"])
    return np.where(is_absent, np.int32(len(inputs.symbols)), inputs.codes)


@kernel
def _count_outputs(
    outputs: np.ndarray, offsets: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    for i in range(len(weights)):
        for t in range(offsets[i], offsets[i + 1]):
            if outputs[t] != ABSENT:
                counts[outputs[t]] += weights[i]


@kernel
def _project(
    inputs: np.ndarray,
    outputs: np.ndarray,
    offsets: np.ndarray,
    new_input: np.ndarray,
    new_output: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    new_offsets: np.ndarray,
) -> None:
    inert = new_input[-1]
    kept = 0
    for i in range(len(offsets) - 1):
        end = kept
        for t in range(offsets[i], offsets[i + 1]):
            x[end], y[end] = new_input[inputs[t]], new_output[outputs[t]]
            if y[end] != ABSENT:
                kept = end + 1  # Nothing depends on the steps after the last output.
            end += (x[end] != inert) | (y[end] != ABSENT)  # A branch here would be unpredictable.
        new_offsets[i + 1] = kept


@kernel
def _find_first_equal(
    x: np.ndarray,
    y: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    digests: np.ndarray,
    first: np.ndarray,
) -> None:
    """For each sequence, the first one that equals it, by way of the hash table `slots`."""
    for i in range(len(first)):
        length = offsets[i + 1] - offsets[i]
        digest = length
        for t in range(offsets[i], offsets[i + 1]):
            digest = (digest ^ (digest >> 29) ^ x[t] ^ (y[t] << 32)) * 0x2545F4914F6CDD1D
        digests[i] = digest
        slot = digest % len(slots)
        first[i] = i
        while slots[slot] >= 0:
            j = slots[slot]
            is_equal = digests[j] == digest and offsets[j + 1] - offsets[j] == length
            if is_equal:
                for t in range(length):
                    here, there = offsets[i] + t, offsets[j] + t
                    is_equal &= (x[here] == x[there]) & (y[here] == y[there])
            if is_equal:
                first[i] = j
                break
            slot = (slot + 1) % len(slots)
        slots[slot] = first[i]
