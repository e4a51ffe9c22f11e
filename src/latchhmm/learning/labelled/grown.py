"""The crisp latches that growing makes, and the blocks that they become."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from latchhmm.learning.labelled.occurrences import NO_INPUT
from latchhmm.model.parameters import Block, Gate
from latchhmm.model.structure import Component, Structure

ROOT = -1
"""Stands for a latch that is set before the first event."""


class Grown(NamedTuple):
    """Set by `input`, once latch `other` is set or until it is. An "ending" is no latch, but
    the state in which the last event so far is `input`."""

    kind: Literal["once", "until", "ending"]
    input: int
    previous: int = NO_INPUT  # the input that must come directly before
    other: int = ROOT  # an earlier one


def as_blocks(grown: Sequence[Grown], n_inputs: int) -> tuple[list[Block], np.ndarray]:
    """The blocks, and the state of each of `grown`, counted with theirs laid end to end."""
    recalled = {one.input if one.kind == "ending" else one.previous for one in grown}
    value = {x: v for v, x in enumerate(sorted(recalled - {NO_INPUT}), 1)}
    blocks = [_previous_event(value, n_inputs)] if value else []
    n_states = len(value) + 1 if value else 0
    block_of: dict[int, int] = {}
    states = np.empty(len(grown), np.int64)
    for index, one in enumerate(grown):
        if one.kind == "ending":
            states[index] = value[one.input]
            continue
        gates = []
        if one.other != ROOT:
            gates.append(Gate(block_of[one.other], int(one.kind == "once")))
        if one.previous != NO_INPUT:
            gates.append(Gate(0, value[one.previous]))
        block_of[index], states[index] = len(blocks), n_states + 1
        always = np.array([[[0.0, 1.0]]])
        blocks.append(Block(Structure.latches(2), np.array([one.input]), always, tuple(gates)))
        n_states += 2
    return blocks, states


def _previous_event(value: dict[int, int], n_inputs: int) -> Block:
    size = len(value) + 1
    targets = np.eye(size)[[value.get(x, 0) for x in range(n_inputs)]]
    moves = np.repeat(targets[:, None, :], size, axis=1)
    return Block(Structure.of(Component("free", size)), np.arange(n_inputs), moves)
