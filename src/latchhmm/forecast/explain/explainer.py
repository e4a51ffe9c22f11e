"""A model with its evidence and names, and what its rules and states say about the events."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from latchhmm.forecast.evidence.record import Evidence
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.model import BlockModel
from latchhmm.hmm.structure import Structure
from latchhmm.latches.blocks.graph import StateGraph
from latchhmm.latches.blocks.simplest import simplest
from latchhmm.latches.blocks.surrogates import Surrogate
from latchhmm.latches.language.conditions import Condition, InState, Occurrence, Occurs
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import duration_words
from latchhmm.latches.language.wording import say
from latchhmm.latches.model import RuleModel
from latchhmm.latches.registers import Codes
from latchhmm.words import joined, spelled_out

_MOST_STEPS = 12
_STEP_DECIMALS = 2


class Explainer:
    """`evidence` and `reading` are as a model file stores them, and `names` maps events to
    descriptions. `quotes` stand about an event in the name of a class."""

    def __init__(
        self,
        model: BlockModel,
        evidence: Any = None,
        names: Mapping[Any, Any] | None = None,
        reading: dict[str, Any] | None = None,
        quotes: str = "``",
    ) -> None:
        self.model, self.reading = model, reading
        self.is_stepwise = not isinstance(model, RuleModel)
        self.is_table = model.output.is_exact
        self.rules = model.rules if isinstance(model, RuleModel) else ()
        self.columns = model.columns if isinstance(model, RuleModel) else ()
        self.evidence = Evidence.of(model, evidence)
        self.names = Names(model, names, self.columns)
        self._name_absence(*quotes)
        self.first_latch = np.cumsum([1, *(block.structure.n_latches for block in model.blocks)])
        self.occurrences: list[Occurrence | None] = []
        """For each block that is one simple latch, when it is set."""
        for block in model.blocks:
            self.occurrences.append(self._occurrence(block))
        self._graphs: dict[int, StateGraph] = {}

    def _name_absence(self, left: str, right: str) -> None:
        """Where the class of interest is that no outcome comes, as in churn, say so."""
        question, positive = self.evidence.question, self.evidence.positive
        if not question.outcomes or len(positive) != 1 or self.model.output.is_number:
            return
        if str(self.model.output_symbols[positive[0]]) not in question.outcomes:
            outcomes = joined(
                [left + spelled_out(name) + right for name in question.outcomes], "or"
            )
            horizon = f" within {duration_words(question.horizon)}" if question.horizon else ""
            self.names.classes[positive[0]] = f"no {outcomes}{horizon}"

    @cached_property
    def rule_model(self) -> RuleModel:
        """The model as `latches.prediction` steps it. One of sequences is its blocks alone."""
        model = self.model
        if isinstance(model, RuleModel):
            return model
        return RuleModel(model.input_symbols, model.output_symbols, model.blocks, model.output)

    def outputs(self, b: int) -> np.ndarray:
        """(contexts, states, outputs): a block's probabilities, or what it adds to the scores."""
        output, first = self.model.output, self.model.first_state
        return output.by_feature[:, first[b] : first[b + 1]]

    def next_outputs(self, b: int) -> np.ndarray:
        """(inputs, states, outputs): the same for each input, from the state before it."""
        n_inputs, block = len(self.model.input_symbols), self.model.blocks[b]
        expected = self.outputs(b)[:n_inputs].copy()
        arcs = block.structure.arcs
        for code, p in zip(block.inputs, block.arc_probabilities, strict=True):
            reached = p[:, None] * expected[code, arcs.target]
            expected[code] = 0
            np.add.at(expected[code], arcs.source, reached)
        return expected

    def graph(self, b: int) -> StateGraph:
        if b not in self._graphs:
            block = self.model.blocks[b]
            outputs = (
                self.next_outputs(b) if self.is_stepwise and self.is_table else self.outputs(b)
            )
            if self.is_stepwise and not block.is_crisp:
                outputs = outputs.round(_STEP_DECIMALS)
            kinds = [(row + 0.0).tobytes() for row in outputs.swapaxes(0, 1)]  # -0.0 is 0.0
            self._graphs[b] = StateGraph.of(block, kinds, self.evidence.event_rates)
        return self._graphs[b]

    def surrogate(self, b: int, state: int) -> Surrogate | None:
        graph = self.graph(b)
        among_all = self.model.first_state[b] + graph.members[state][0]
        return None if graph.automaton else self.evidence.surrogates.get(among_all)

    def title(self, b: int) -> str:
        first, stop = self.first_latch[b : b + 2]
        if stop == first:
            return "the last event" if holds_last_event(self.model, b) else f"memory {b + 1}"
        return f"latch {first}" if stop == first + 1 else f"latches {first} to {stop - 1}"

    def describe(self, b: int, states: list[int]) -> tuple[Condition, str]:
        """When a block ends in one of `states` of its graph: exactly, and in words."""
        block, graph, occurrence = self.model.blocks[b], self.graph(b), self.occurrences[b]
        members = tuple(sorted(member for state in states for member in graph.members[state]))
        condition: Condition | None = None
        afterword = ""
        # The steps of a protocol read better as numbered states than as long conditions.
        is_machine = self.is_stepwise and len(graph.members) > 2 and not block.structure.n_latches
        if occurrence is not None and len(members) == 1:
            condition = ((Occurs(occurrence, members == (1,)),),)
        elif (surrogate := self.surrogate(b, states[0])) is not None:
            condition = (surrogate.tests,)
        elif graph.automaton is None and not graph.has_cycle:
            tests, takes_repeats = graph.roughly(states[0])
            condition = (tests,) if tests else None
            afterword = ", the more often the more so" if takes_repeats else ""
        elif graph.automaton is not None and not block.gates and not is_machine:
            condition = simplest(graph.automaton, states)
        if condition is None:
            condition, afterword = ((InState(b, members, self._by_number(b, states)),),), ""
        words = say(condition, self.names) + afterword
        return condition, words if block.is_crisp else f"roughly, {words}"

    def machines(self, needed: set[int]) -> dict[str, Any]:
        """The given crisp blocks, and those that their gates read, as JSON."""
        found: dict[str, Any] = {}
        for b, block in reversed(list(enumerate(self.model.blocks))):
            if b in needed and block.is_crisp:
                needed = needed | {gate.block for gate in block.gates}
                moves = zip(block.inputs.tolist(), block.successors.tolist(), strict=True)
                found[str(b)] = {
                    "while": [{"machine": str(g), "state": int(state)} for g, state in block.gates],
                    "moves": [{"event": self.model.input_symbols[x], "to": to} for x, to in moves],
                }
        return dict(reversed(found.items()))

    def _by_number(self, b: int, states: list[int]) -> str:
        automaton = self.graph(b).automaton
        subject = "the model" if len(self.model.blocks) == 1 else self.title(b)
        words = f"{subject} is in state {' or '.join(map(str, states))}"
        if automaton is None or self.model.blocks[b].gates:
            return words
        route = ", ".join(map(self.names.event, automaton.route(states[0])))
        return f"{words}, as {f'after {route}' if route else 'at the start'}"

    def _occurrence(self, block: Block) -> Occurrence | None:
        if block.structure != Structure.latches(2) or not block.is_crisp:
            return None
        events = tuple(block.inputs[block.successors[:, 0] == 1].tolist())
        after, before, previous = list[Occurrence](), list[Occurrence](), list[int]()
        for b, state in block.gates:
            if (occurrence := self.occurrences[b]) is not None:
                (after if state else before).append(occurrence)
            elif state and holds_last_event(self.model, b) and not previous:
                previous = np.flatnonzero(self.model.blocks[b].successors[:, 0] == state).tolist()
                if not previous:
                    return None
            else:
                return None
        # A rival that waits for the same things is simply an event that must not come first.
        rivals = [
            other
            for other in before
            if other == Occurrence(other.events, tuple(after), other.unless)
            and set(other.unless) <= set(() if previous else events)
            and not (previous and set(other.events) & set(events))
        ]
        unless: Codes = tuple(sorted({x for other in rivals for x in other.events} - {*events}))
        others = tuple(other for other in before if other not in rivals)
        occurrence = Occurrence(events, tuple(after), unless, others, tuple(previous)).counted()
        return occurrence if events and occurrence.size <= _MOST_STEPS else None


def holds_last_event(model: BlockModel, b: int) -> bool:
    block = model.blocks[b]
    if block.gates or not block.is_crisp or len(block.inputs) < len(model.input_symbols):
        return False
    return bool((block.successors == block.successors[:, :1]).all())
