"""An HMM whose moves and outputs are generalised linear models of covariates.

With no covariates they are tables and constants, so this also serves any HMM with numbers for
outputs, several outputs, or a learnt start.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm.emissions import Categorical, Emission
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.hmm.emissions.ties import Ties
from latchhmm.hmm.lags import Source, lag_names, regressors
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.hmm.observations import Observations, is_given, with_known_states
from latchhmm.hmm.outputs import Output
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import RegressionBlock, Transitions
from latchhmm.words import listed


@dataclass(frozen=True, eq=False)
class RegressionOutput(Output):
    """Outputs that are independent given the state, the input and the covariates.

    Each input is a context, and a last one serves unknown inputs. Without inputs there is one.
    """

    parts: tuple[Emission, ...]
    covariates: Covariates  # those that the user gives, and then the lags
    lags: int = 0
    shared: tuple[str, ...] = ()  # by all states
    is_additive: bool = False

    is_exact = True

    @property
    def n_contexts(self) -> int:
        """As for any model with outputs at every step, and never a classifier's one."""
        return max(self.parts[0].n_contexts, 2)

    @property
    def sources(self) -> list[Source]:
        return [(type(part), part.columns) for part in self.parts]

    @cached_property
    def given_covariates(self) -> Covariates:
        n = len(self.covariates.names) - len(lag_names(self.sources, self.lags))
        return Covariates(*(own[:n] for own in self.covariates))  # type: ignore[arg-type]

    def blank(self, structure: Structure) -> "RegressionOutput":
        """With parameters of 0 for these states, which are tied as it says."""
        ties = self._ties(structure)
        parts = (replace(part, ties=ties).blank(structure.n_states) for part in self.parts)
        return replace(self, parts=tuple(parts))

    def _ties(self, structure: Structure) -> Ties:
        terms, n_given = self.covariates.names, len(self.given_covariates.names)
        groups: dict[str, Any] = {name: [1 + j] for j, name in enumerate(terms)}
        groups |= {"mean": range(1 + len(terms)), "intercept": [0]}
        if terms:
            groups["slopes"] = range(1, 1 + len(terms))
        if self.lags:
            groups["lags"] = range(1 + n_given, 1 + len(terms))
        if any(part.n_spreads for part in self.parts):
            groups["variance"] = []
        for name in self.shared:
            if name not in groups:
                raise InputError(
                    f"shared names {name!r:.40}, which this model does not have. "
                    f"It can share {listed(reversed(groups))}"
                )
        features = {j for name in self.shared for j in groups[name]}
        is_shared = [j in features for j in range(1 + len(terms))]
        has_one_spread = "variance" in self.shared or self.is_additive
        if all(is_shared) and (has_one_spread or "variance" not in groups):
            raise InputError("with shared, nothing is left in which the states' outputs differ")
        return Ties.of(structure, self.covariates, is_shared, has_one_spread, self.is_additive)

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
        return with_known_states(*self._log_likelihoods(data), data)

    def _log_likelihoods(self, data: Observations) -> tuple[np.ndarray, np.ndarray]:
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

    def sample(
        self, states: np.ndarray, data: Observations, rng: np.random.Generator
    ) -> list[np.ndarray]:
        design = self.design(data)
        if self.lags:
            return self._sample_in_turn(states[:, 0], design, data.offsets, rng)
        return [part.sample(design, states[:, 0], rng) for part in self.parts]

    def _sample_in_turn(
        self, states: np.ndarray, design: Design, offsets: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Step by step, for all sequences at once. Before a sequence, lags are at their means."""
        first, lengths = len(self.given_covariates.names), np.diff(offsets)
        centres, scales = np.array(self.covariates[1:])[:, first:]
        earlier = np.tile(centres, (len(lengths), 1))  # the latest step's regressors first
        outputs = [part.sample(design.take(states[:0]), states[:0], rng) for part in self.parts]
        outputs = [np.zeros((len(states), *y.shape[1:]), y.dtype) for y in outputs]
        for t in range(lengths.max(initial=0)):
            going = np.flatnonzero(lengths > t)
            steps = offsets[going] + t
            now = design.take(steps)
            now.features[:, 1 + first :] = (earlier[going] - centres) / scales
            drawn = [part.sample(now, states[steps], rng) for part in self.parts]
            for y, own in zip(outputs, drawn, strict=True):
                y[steps] = own
            latest = np.hstack([regressors(self.sources, drawn), earlier[going]])
            earlier[going] = latest[:, : len(centres)]
        return outputs

    def by_joint_state(self, first_state: np.ndarray, n_inputs: int) -> Any:
        design = self.parts[0].typical_design
        each = tuple(np.moveaxis(part.forecasts(design)[:n_inputs], -1, 1) for part in self.parts)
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
    """Those that the user gives: of the transitions, and of the emissions."""
    if not has_regressions(model):
        return Covariates(), Covariates()
    transitions, output = regressions_of(model)
    return transitions.covariates, output.given_covariates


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
