"""An HMM whose moves and outputs are generalised linear models of covariates.

With no covariates they are tables and constants, so this also serves any HMM with numbers for
outputs, several outputs, or a learnt start.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.emissions import Categorical, Emission
from latchhmm.hmm.emissions.base import Estimate
from latchhmm.hmm.emissions.categorical import PSEUDO_COUNT
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.hmm.observations import Observations, is_given
from latchhmm.hmm.outputs import Output
from latchhmm.hmm.structure import Structure

_LATCH_STAYS = 1.0  # A pseudo-count, so that an input sets no latch unless the data says so.
_NEW_MOVE = 0.05  # against 1 for staying


@dataclass(frozen=True, eq=False)
class Transitions(Categorical):
    """The value that a component takes, for each row of `structure`, which stand for "states".

    Each input is a context. With `learn_start`, one more serves the first step of a sequence,
    whose input then moves nothing. Components must be of one size.
    """

    structure: Structure
    covariates: Covariates
    learn_start: bool

    @classmethod
    def of(
        cls, structure: Structure, n_inputs: int, covariates: Covariates, learn_start: bool
    ) -> "Transitions":
        sizes = n_inputs + learn_start, 1 + len(covariates.names)
        values = tuple(f"next={value}" for value in range(structure.width))
        unfitted = cls("move", values, *sizes, np.zeros((0, 0)), structure, covariates, learn_start)
        return unfitted.blank(len(structure.staying))

    @property
    def n_inputs(self) -> int:
        return self.n_contexts - self.learn_start

    @property
    def has_sloped_start(self) -> bool:
        """Whether a learnt start is a regression too: a latch has no second chance to store what
        came at the first step."""
        return self.learn_start and self.structure.n_latches > 0 and self.n_features > 1

    @property
    def pseudo_counts(self) -> Any:
        structure = self.structure
        is_latch = np.array([kind != "free" for kind, _ in structure.components], bool)
        stays = structure.staying.T * is_latch[structure.rows.component] * _LATCH_STAYS
        counts = np.full((self.n_contexts, structure.width, self.theta.shape[1]), PSEUDO_COUNT)
        counts[: self.n_inputs] += stays.repeat(counts.shape[2] // stays.shape[1], axis=1)
        return counts

    def with_inputs(self, n_inputs: int) -> "Transitions":
        """With more inputs, each of which mostly stays."""
        new = self.of(self.structure, n_inputs, self.covariates, self.learn_start)
        new = new.with_table(np.tile(self.structure.staying.T + _NEW_MOVE, (new.n_contexts, 1, 1)))
        new.coefficients[: self.n_inputs] = self.coefficients[: self.n_inputs]
        new.coefficients[n_inputs:] = self.coefficients[self.n_inputs :]
        return new

    def estimates(self, covariates: Covariates) -> Iterator[Estimate]:
        if self.has_sloped_start:
            yield from super().estimates(covariates)
            return
        yield from (e for e in super().estimates(covariates) if e.context != self.n_inputs)
        for chances in self.forecasts(self.typical_design)[self.n_inputs :]:
            yield from (Estimate(self.n_inputs, f"p(first={v})", p) for v, p in enumerate(chances))

    def design(self, data: Observations) -> tuple[np.ndarray, Design]:
        """Each step's row of a design. One past the last row is a step that moves nothing."""
        contexts = data.contexts(self.n_contexts)
        firsts = data.offsets[:-1][(np.diff(data.offsets) > 0) & self.learn_start]
        contexts[firsts] = self.n_inputs
        if not self.covariates.names:
            return contexts, self.typical_design
        features = self.covariates.features(data.transition_covariates)
        features[firsts, 1:] *= self.has_sloped_start
        moves = contexts < self.n_contexts
        rows = np.where(moves, np.cumsum(moves) - 1, moves.sum()).astype(np.int32)
        return rows, Design(contexts[moves], features[moves], self.n_contexts)

    def block(self) -> "RegressionBlock":
        structure, start = self.structure, None
        typical = self.forecasts(self.typical_design)
        moves = np.ascontiguousarray(typical.transpose(0, 2, 1))
        if self.learn_start:
            start = moves[-1, structure.rows.position[0], structure.values].prod(axis=1)
        inputs = np.arange(self.n_inputs)
        return RegressionBlock(structure, inputs, moves[inputs], start=start, transitions=self)


@dataclass(frozen=True, eq=False)
class RegressionBlock(Block):
    """`moves` are those at the covariates' means. A learnt `start` is the first step's state."""

    transitions: Transitions = field(kw_only=True)

    def moves_along(
        self, data: Observations, n_inputs: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        rows, design = self.transitions.design(data)
        return rows, self.transitions.forecasts(design).transpose(0, 2, 1), None


@dataclass(frozen=True, eq=False)
class RegressionOutput(Output):
    """Outputs that are independent given the state, the input and the covariates.

    Each input is a context, and a last one serves unknown inputs. Without inputs there is one.
    """

    parts: tuple[Emission, ...]
    covariates: Covariates

    is_exact = True

    @property
    def n_contexts(self) -> int:
        """As for any model with outputs at every step, and never a classifier's one."""
        return max(self.parts[0].n_contexts, 2)

    def blank(self, n_states: int) -> "RegressionOutput":
        return RegressionOutput(tuple(part.blank(n_states) for part in self.parts), self.covariates)

    def design(self, data: Observations) -> Design:
        n, features = self.parts[0].n_contexts, self.covariates.features(data.emission_covariates)
        return Design(data.contexts(n - 1), features, n)

    def emissions(self, symbols: tuple[Symbol, ...] = ()) -> tuple[Emission, ...]:
        return self.parts

    def read(self, features: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        """The first emission's forecasts, at the covariates' means."""
        rows = np.zeros(len(features), np.int64) if contexts is None else contexts
        first = self.parts[0]
        return first.mixed(first.typical_design.take(rows), features)

    def log_likelihoods(self, data: Observations) -> tuple[np.ndarray, np.ndarray]:
        (first, *others), y = self.parts, data.outputs[0]
        if first.symbols and first.n_features == 1 and not others:  # One table serves all steps.
            contexts, symbols = np.indices((first.n_contexts, len(first.symbols))).reshape(2, -1)
            logs, _ = first.log_likelihoods(symbols, first.typical_design.take(contexts))
            if first.n_contexts == 1:
                return y, logs
            rows = data.contexts(first.n_contexts - 1) * len(first.symbols) + y
            return np.where(is_given(y), rows, y), logs
        design = self.design(data)
        outputs = [Given.of(y, design) for y in data.outputs]
        logs, _ = joint_logs(self.parts, outputs, len(design))
        return np.arange(len(design), dtype=np.int32), logs

    def forecasts(self, features: np.ndarray, data: Observations) -> list[np.ndarray]:
        design = self.design(data)
        return [part.mixed(design, features) for part in self.parts]

    def forecasts_in(self, states: np.ndarray, data: Observations) -> list[np.ndarray]:
        design, steps = self.design(data), np.arange(len(states))
        return [part.forecasts(design)[steps, :, states[:, 0]] for part in self.parts]

    def by_joint_state(self, first_state: np.ndarray, n_inputs: int) -> Any:
        design = self.parts[0].typical_design
        each = tuple(part.forecasts(design)[:n_inputs].transpose(0, 2, 1) for part in self.parts)
        return each if len(each) > 1 else each[0]


@dataclass(frozen=True, eq=False)
class Given:
    """The rows in which one output is not missing."""

    rows: np.ndarray | slice
    y: np.ndarray
    design: Design

    @classmethod
    def of(cls, y: np.ndarray, design: Design) -> "Given":
        if (present := is_given(y)).all():
            return cls(slice(None), y, design)
        rows = np.flatnonzero(present)
        return cls(rows, y[rows], design.take(rows))


def joint_logs(
    emissions: tuple[Emission, ...], outputs: list[Given], n_rows: int
) -> tuple[np.ndarray, list[Any]]:
    """(rows, states) log p(a row's outputs | state), and each emission's working."""
    each = [e.log_likelihoods(g.y, g.design) for e, g in zip(emissions, outputs, strict=True)]
    total = each[0][0]
    if len(each) > 1 or len(total) < n_rows:
        total = np.zeros((n_rows, total.shape[1]))
        for given, (logs, _) in zip(outputs, each, strict=True):
            total[given.rows] += logs
    return total, [worked for _, worked in each]


def regression_model(
    input_symbols: tuple[Symbol, ...], transitions: Transitions, output: RegressionOutput
) -> SequenceModel:
    names = output.parts[0].forecast_names
    return SequenceModel(input_symbols, names, (transitions.block(),), cast(Any, output))


def has_regressions(model: BlockModel) -> bool:
    return any(isinstance(block, RegressionBlock) for block in model.blocks)


def covariates_in(model: SequenceModel) -> tuple[Covariates, Covariates]:
    """Those of the transitions, and of the emissions."""
    if not has_regressions(model):
        return Covariates(), Covariates()
    transitions, output = regressions_of(model)
    return transitions.covariates, output.covariates


def regressions_of(model: SequenceModel) -> tuple[Transitions, RegressionOutput]:
    """The model's own, or those that equal the tables of one exact block."""
    (block,), n_inputs = model.blocks, len(model.input_symbols)
    if isinstance(block, RegressionBlock):
        return block.transitions, cast(RegressionOutput, model.output)
    transitions = Transitions.of(block.structure, n_inputs, Covariates(), False)
    moves = transitions.with_table(block.moves_for(n_inputs).transpose(0, 2, 1))
    (emission,), table = model.output.emissions(model.output_symbols), cast(Any, model.output).table
    fitted = cast(Categorical, emission).with_table(table.transpose(0, 2, 1))
    return moves, RegressionOutput((fitted,), Covariates())
