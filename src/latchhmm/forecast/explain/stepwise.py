"""Findings for a model with an output at every step: what each state changes about the outputs."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.latches.language.conditions import Condition
from latchhmm.words import CLOSE, OPEN, percent

_MOST_INPUTS = 5
_LEAST_DIFFERENCE = 0.05
_SURE = 0.99


@dataclass(eq=False)
class StepFinding:
    """With a table output, the state is the one before the input; otherwise, the one after."""

    explainer: Explainer = field(repr=False)
    block: int
    node: int
    values: np.ndarray  # (inputs, outputs) the probabilities, or what is added to the scores
    differences: np.ndarray  # (inputs,) how far this state sets the output apart

    @cached_property
    def description(self) -> tuple[Condition, str]:
        return self.explainer.describe(self.block, [self.node])

    @property
    def is_approximate(self) -> bool:
        return not self.explainer.model.blocks[self.block].is_crisp

    @property
    def telling_inputs(self) -> list[int]:
        order = np.argsort(-self.differences.round(3), kind="stable")
        return order[: max(np.sum(self.differences > _LEAST_DIFFERENCE), 1)].tolist()

    def answer(self, x: int) -> str:
        """The likeliest output on an input, with its probability unless that is all but 1."""
        y = int(self.values[x].argmax())
        is_doubtful = self.explainer.is_table and self.values[x, y] < _SURE
        chance = f" ({percent(self.values[x, y])})" if is_doubtful else ""
        return OPEN + self.explainer.names.classes[y] + CLOSE + chance

    def answers(self, most: int = _MOST_INPUTS) -> list[str]:
        """Inputs with the same answer share a phrase."""
        alike: dict[str, list[int]] = defaultdict(list)
        for x in self.telling_inputs:
            alike[self.answer(x)].append(x)
        verb = "gives" if self.explainer.is_table else "is likelier to give"
        one_of = self.explainer.names.one_of
        phrases = [f"{one_of(sorted(inputs))} {verb} {answer}" for answer, inputs in alike.items()]
        if len(phrases) > most:
            return [*phrases[:most], f"and {len(phrases) - most} more"]
        return phrases

    @property
    def consequence(self) -> str:
        answers = "; ".join(self.answers())
        return f"next, {answers}" if self.explainer.is_table else answers

    def to_json(self) -> dict[str, Any]:
        key = "probabilities" if self.explainer.is_table else "scores"
        rows = zip(self.explainer.model.input_symbols, self.values.tolist(), strict=True)
        return {"state": self.node, "outputs": [{"event": x, key: row} for x, row in rows]}


def step_findings(explainer: Explainer) -> list[StepFinding]:
    n_inputs, found = len(explainer.model.input_symbols), []
    for b in range(len(explainer.model.blocks)):
        states = [members[0] for members in explainer.graph(b).members]
        if explainer.is_table:
            values = explainer.next_outputs(b)[:, states]
            differences = np.abs(values - values.mean(axis=1, keepdims=True)).max(axis=2)
            # An input never seen with an output has the table of unknown inputs.
            table = explainer.outputs(b)
            is_asked = (table[:-1] != table[-1]).any(axis=(1, 2))
            differences[~is_asked] *= not is_asked.any()
        else:
            values = explainer.outputs(b)[:n_inputs, states]
            values = values - values[:, :1]
            differences = np.ptp(values, axis=2)
        found += [
            StepFinding(explainer, b, node, values[:, node], differences[:, node])
            for node in range(len(states))
            if explainer.is_table or differences[:, node].any()
        ]
    if not explainer.is_table:
        found.sort(key=lambda finding: -finding.differences.max())
    return found
