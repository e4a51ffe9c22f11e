"""Blocks under an output. The model of sequences is here, and that of rules in `latches`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.outputs import AdditiveOutput, TableOutput


@dataclass(frozen=True, eq=False)
class BlockModel:
    """What both kinds of model have: blocks whose states follow the inputs, and an output."""

    input_symbols: tuple[Symbol, ...]
    output_symbols: tuple[Symbol, ...]
    blocks: tuple[Block, ...]
    output: TableOutput | AdditiveOutput

    @cached_property
    def first_state(self) -> np.ndarray:
        """(blocks + 1,): where each block's states begin when all are laid end to end."""
        return np.cumsum([0, *(block.structure.n_states for block in self.blocks)])

    @property
    def n_features(self) -> int:
        """What the output reads: the states of all blocks."""
        return int(self.first_state[-1])

    @property
    def n_latches(self) -> int:
        return sum(block.structure.n_latches for block in self.blocks)

    @property
    def is_crisp(self) -> bool:
        return all(block.is_crisp for block in self.blocks)


@dataclass(frozen=True, eq=False)
class SequenceModel(BlockModel):
    """An output at every step, as in the paper. The output has a context for each input symbol,
    and a last one for inputs that it has never seen. No block has gates."""

    @property
    def emissions(self) -> tuple[Emission, ...]:
        return self.output.emissions(self.output_symbols)
