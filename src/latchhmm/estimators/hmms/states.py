"""An HMM whose states are no simple function of its inputs, told state by state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from latchhmm.errors import InputError
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.pictures import dot
from latchhmm.forecast.explain.pictures.diagram import Diagram, digraph
from latchhmm.forecast.explain.rules import MOST_SHOWN, Rules
from latchhmm.hmm import dense, estimates
from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.hmm.summary import Summary, figure
from latchhmm.latches.language.names import Names
from latchhmm.words import CLOSE, OPEN, counted, joined, percent, shortened, spelled_out, unmarked

_MOST_LISTED = 4  # inputs, symbols or moves, for one state
_MOST_TERMS = 10
_MOST_DRAWN = 40
_WIDTH = 44  # of a box, in characters
_LEAST_SHARE = 0.005  # of a symbol or a start that is worth a mention
_LEAST_FLOW = 0.1  # of a state's likeliest way out


class StateSentence(NamedTuple):
    """One sentence, like a `Rule`."""

    condition: str
    lines: list[str]

    @property
    def consequence(self) -> str:
        return "; ".join(self.lines)

    def __str__(self) -> str:
        return f"{self.condition}: {self.consequence}"

    def to_json(self) -> dict[str, Any]:
        return {"text": str(self)}


class States(Sequence[StateSentence]):
    """What `rules()` gives for such a model: print it, index it, or `to_json()`."""

    def __init__(self, model: SequenceModel, names: Names, rough: Rules | None = None) -> None:
        """`rough` are the rules of a table's likeliest moves, which its JSON keeps."""
        self._model, self._names, self._rough = model, names, rough
        self._transitions, self._output = regressions_of(model)
        self._start, self._trans, _ = dense.to_dense(model)
        self._labels = estimates.state_names(model.blocks[0].structure)
        self._has_inputs = len(model.input_symbols) > 1

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[s] for s in range(len(self))[index]]
        s = range(len(self))[index]
        lines = [line for part in self._output.parts for line in self._outputs(part, s)]
        lines += self._moves(s)
        if self._start[s] >= _LEAST_SHARE:
            lines.append(f"{percent(round(self._start[s], 3))} of sequences start here")
        return StateSentence(f"State {self._labels[s]}", [unmarked(line) for line in lines])

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = MOST_SHOWN) -> str:
        """The first `most` states, or with None every one."""
        lines = []
        for state in (shown := self[:most]):
            lines += [f"{state.condition}:", *(f"   {line}" for line in state.lines)]
        notes = []
        if len(shown) < len(self):
            notes.append(f"These are {len(shown)} of {len(self):,} states.")
        structure = self._transitions.structure
        if len(structure.sizes) > 1:
            notes.append("A state lists the value of each component.")
        if structure.n_latches:
            notes.append("A latch has the value 0 until it is set.")
        notes.append("The states are hidden: the model infers them from the outputs so far.")
        notes.append("The figures are the model's own, not counts of held-out cases.")
        return "\n".join([*lines, "", *notes])

    def to_json(self) -> dict[str, Any]:
        stated = {"version": 2, "exact": False, "combine": "states", "rules": []}
        states = [
            {"state": label} | s.to_json() for label, s in zip(self._labels, self, strict=True)
        ]
        rows = Summary(estimates.parameters(self._model), []).to_json()
        for row in rows:
            del row["std_error"]
        own = {"states": states, "parameters": rows}
        return (stated if self._rough is None else self._rough.to_json()) | own

    def to_sql(self, dialect: str = "duckdb", table: str = "events") -> str:
        raise InputError(
            "a model of hidden states has no SQL: its state is no function of the events"
        )

    def diagram(self) -> Diagram:
        body, n_drawn = [], min(len(self), _MOST_DRAWN)
        for s in range(n_drawn):
            lines = [line for part in self._output.parts for line in self._typical_outputs(part, s)]
            texts = [f"State {self._labels[s]}", *map(dot.quoted, lines[:_MOST_LISTED])]
            body.append(dot.node(f"s{s}", texts, dot.PLAIN, ', margin="0.3,0.1"', _WIDTH))
            labels = defaultdict(list)
            for x, target, p in self._ways_out(s):
                labels[target].append(dot.quoted(self._on(x, percent(p))))
            body += [
                f"s{s} -> s{t} [label={dot.label(on)}];" for t, on in labels.items() if t < n_drawn
            ]
        caption = "The main moves at each step, with their probabilities."
        if self._transitions.covariates.names or self._output.covariates.names:
            caption += " All figures are for covariates at their means."
        if n_drawn < len(self):
            caption += f" Not drawn: {counted(len(self) - n_drawn, 'state')}."
        return digraph([*body, dot.caption(caption)], "LR")

    def _on(self, x: int, words: str) -> str:
        return f"on {self._names.event(x)}, {words}" if self._has_inputs else words

    def _telling(self, part: Emission, s: int) -> list[int]:
        """The inputs on which this state's outputs differ most from the others'."""
        n_inputs = len(self._model.input_symbols)
        forecasts = part.forecasts(part.typical_design)[:n_inputs]
        differences = abs(forecasts[..., s] - forecasts.mean(axis=-1)).reshape(n_inputs, -1).max(1)
        order = np.argsort(-differences, kind="stable")[:_MOST_LISTED]
        return sorted(order.tolist())

    def _typical_outputs(self, part: Emission, s: int) -> Iterator[str]:
        name = spelled_out(part.name)
        for x in self._telling(part, s):
            forecasts = part.forecasts(part.typical_design.take(np.array([x])))[..., s]
            if not part.symbols:
                moments = part.predictions(forecasts).ravel(), part.deviations(forecasts).ravel()
                for column, mean, deviation in zip(part.columns, *moments, strict=True):
                    average = f"{figure(mean, 3)} (sd {figure(deviation, 3)})"
                    yield self._on(x, f"{spelled_out(column)} averages {average}")
                continue
            (forecast,) = forecasts
            order = np.argsort(-forecast, kind="stable")[:_MOST_LISTED]
            likely = [y for y in order if forecast[y] >= _LEAST_SHARE] or order[:1]
            shares = [f"{self._symbol(part.symbols[y])} ({percent(forecast[y])})" for y in likely]
            yield self._on(x, f"{name} is {joined(shares, 'or')}")
        yield from self._correlations(part, s)

    def _correlations(self, part: Emission, s: int) -> Iterator[str]:
        """The strongest. States may differ in nothing else."""
        pairs = list(part.others())[len(part.columns) :] if part.is_vector else []
        for name, values in sorted(pairs, key=lambda pair: -abs(pair[1][s]))[:_MOST_LISTED]:
            yield f"{spelled_out(name)} is {values[s]:.2f}"

    def _outputs(self, part: Emission, s: int) -> Iterator[str]:
        if not self._output.covariates.names:
            yield from self._typical_outputs(part, s)
            return
        for x in self._telling(part, s):
            for equation in _equations(part, self._output.covariates, x, s)[:_MOST_LISTED]:
                yield self._on(x, f"{spelled_out(part.name)}: {equation}")

    def _moves(self, s: int) -> Iterator[str]:
        transitions, rows = self._transitions, self._transitions.structure.rows
        is_factorial = len(transitions.structure.sizes) > 1
        if not (own := np.flatnonzero(rows.state == s)).size or len(self) == 1:
            yield "it stays here for good"
        elif transitions.covariates.names:
            for x in np.argsort(self._trans[:, s, s], kind="stable")[:_MOST_LISTED].tolist():
                for row in own.tolist():
                    which = f"component {rows.component[row]}: " if is_factorial else ""
                    equations = _equations(transitions, transitions.covariates, x, row)
                    for equation in equations[:_MOST_LISTED]:
                        yield self._on(x, which + equation)
        else:
            for x, target, p in self._ways_out(s):
                yield self._on(x, f"{percent(p)} of steps move on to state {self._labels[target]}")
            if not self._has_inputs and (leaving := 1 - self._trans[0, s, s]) > 1e-6:
                steps = figure(1 / leaving, 2)
                yield f"a stay lasts {steps} {'step' if steps == '1' else 'steps'} on average"

    def _ways_out(self, s: int) -> list[tuple[int, int, float]]:
        """The likeliest moves to other states, as input, target and probability."""
        chances = self._trans[:, s].copy()
        chances[:, s] = 0
        order = np.argsort(-chances, axis=None, kind="stable")[:_MOST_LISTED]
        least = max(_LEAST_FLOW * chances.max(), 1e-6)
        return [
            (*divmod(i, len(self)), p) for i in order.tolist() if (p := chances.flat[i]) >= least
        ]

    def _symbol(self, symbol: Any) -> str:
        return OPEN + shortened(spelled_out(str(symbol)), 60) + CLOSE


def states_of(model: BlockModel, evidence: Any, names: Mapping[Any, str] | None) -> States | None:
    """None for a model that rules about its inputs describe better."""
    if not isinstance(model, SequenceModel):
        return None
    if has_regressions(model):
        return States(model, Names(model, names))
    if not model.output.is_exact or model.is_crisp:
        return None
    explainer = Explainer(model, evidence, names)
    rough = Rules(explainer)
    is_told = len(rough) > 1 and len(model.input_symbols) > 1
    return None if is_told else States(model, explainer.names, rough)


def _equations(part: Emission, covariates: Covariates, context: int, column: int) -> list[str]:
    """Each of one regression's parameters, or linear predictors with their largest terms."""
    terms: dict[str, list[float]] = defaultdict(list)
    for estimate in part.estimates(covariates):
        if estimate.context in (context, None) and (estimate.only is None or estimate.only[column]):
            terms[estimate.name].append(estimate.values[column])
    equations = []
    for name, (intercept, *slopes) in terms.items():
        order = np.argsort(
            -abs(np.multiply(slopes, covariates.scales[: len(slopes)])), kind="stable"
        )
        written = (
            f" {'-' if slopes[j] < 0 else '+'} {figure(abs(slopes[j]), 3)} {covariates.names[j]}"
            for j in order[:_MOST_TERMS]
        )
        rest = " + ..." if len(slopes) > _MOST_TERMS else ""
        equations.append(spelled_out(f"{name} = {figure(intercept, 3)}{''.join(written)}{rest}"))
    return equations
