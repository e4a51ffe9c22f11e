"""What one block does, as a graph of the states that matter."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latchhmm.hmm.blocks import Block
from latchhmm.latches.blocks.automaton import Automaton, has_cycle, reachable
from latchhmm.latches.language.conditions import Occurrence, Occurs
from latchhmm.latches.registers import Codes

_MOST_DOUBT = 0.15
_LEAST_MOVE = 1e-6
_SURE = 0.5
_MOST_DRIVERS = 4
_SHARE_OF_DRIVERS = 0.7


class Edge(NamedTuple):
    """The events that lead from one state to another, the most telling first."""

    events: Codes
    probabilities: np.ndarray
    flows: np.ndarray  # roughly the chance that each does so at some time in a case

    @property
    def drivers(self) -> Codes:
        telling = self.flows * np.sqrt(self.probabilities)
        enough = np.searchsorted(np.cumsum(telling), _SHARE_OF_DRIVERS * telling.sum()) + 1
        return self.events[: min(int(enough), _MOST_DRIVERS)]

    @property
    def sure(self) -> Codes:
        pairs = zip(self.events, self.probabilities, strict=True)
        return tuple(event for event, p in pairs if p > _SURE)


@dataclass(frozen=True, eq=False)
class StateGraph:
    """State 0 is the likeliest start. A block that is crisp, or nearly, has an `automaton`."""

    members: list[list[int]]  # the block's states that each state stands for
    edges: list[dict[int, Edge]]  # [source][target], without loops
    automaton: Automaton | None

    @classmethod
    def of(cls, block: Block, kinds: Sequence[Hashable], rates: np.ndarray | None) -> "StateGraph":
        """States of equal `kinds` give the same output. `rates` counts each event in a case."""
        rate = np.ones(len(block.inputs)) if rates is None else rates[block.inputs] + 1e-6
        if not is_nearly_crisp(block, None if rates is None else rate):
            return cls._weighted(block, rate)
        letters = [(code,) for code in block.inputs.tolist()]
        start = int(block.initial.argmax())
        automaton = Automaton.minimal(letters, block.successors.T, kinds, start)
        edges = []
        for state in range(len(automaton.moves)):
            out = {to: automaton.events(via) for to, via in automaton.exits(state).items()}
            edges.append(
                {to: Edge(on, np.ones(len(on)), np.ones(len(on))) for to, on in out.items()}
            )
        return cls(automaton.members, edges, automaton)

    @classmethod
    def _weighted(cls, block: Block, rate: np.ndarray) -> "StateGraph":
        arcs = block.structure.arcs
        found: dict[int, dict[int, Edge]] = defaultdict(dict)
        for source, target, p in zip(
            arcs.source.tolist(), arcs.target.tolist(), block.arc_probabilities.T, strict=True
        ):
            flows = -np.expm1(-rate * p)
            order = np.argsort(-flows * np.sqrt(p), kind="stable")
            order = order[p[order] > _LEAST_MOVE]
            if source != target and len(order):
                events = tuple(block.inputs[order].tolist())
                found[source][target] = Edge(events, p[order], flows[order])
        n_states = block.structure.n_states
        starts = np.argsort(-block.initial, kind="stable")[: np.sum(block.initial > _LEAST_MOVE)]
        targets = [*(list(found[state]) for state in range(n_states)), starts.tolist()]
        states = reachable(targets, n_states)[1:]
        number = {state: i for i, state in enumerate(states)}
        edges = [{number[to]: edge for to, edge in found[state].items()} for state in states]
        return cls([[state] for state in states], edges, None)

    @property
    def has_cycle(self) -> bool:
        return has_cycle([list(out) for out in self.edges])

    def likeliest_route(self, goal: int) -> list[int]:
        """The states on the way from the start, or `goal` alone if no way leads there."""
        best: dict[int, tuple[float, list[int]]] = {0: (1.0, [0])}
        waiting = {0}
        while waiting:
            source = max(sorted(waiting), key=lambda state: best[state][0])
            waiting.remove(source)
            chance, route = best[source]
            total = 1 + sum(edge.flows.sum() for edge in self.edges[source].values())
            for target, edge in self.edges[source].items():
                onward = chance * edge.flows.sum() / total
                if target not in best or onward > best[target][0]:
                    best[target] = onward, [*route, target]
                    waiting.add(target)
        return best[goal][1] if goal in best else [goal]

    def roughly(self, goal: int) -> tuple[tuple[Occurs, ...], bool]:
        """What usually leads to a state, and whether it takes repeats to get there."""
        route, targets = self.likeliest_route(goal), [list(out) for out in self.edges]
        so_far: tuple[Occurrence, ...] = ()
        takes_repeats = False
        for source, target in pairwise(route):
            edge = self.edges[source][target]
            takes_repeats |= edge.probabilities[0] < _SURE
            astray = [to for to in self.edges[source] if goal not in reachable(targets, to)]
            rivals = self._strongest(source, astray, edge.drivers, sure_only=True)
            so_far = (Occurrence(edge.drivers, so_far, rivals).counted(),)
        tests = [Occurs(occurrence) for occurrence in so_far]
        taken = so_far[0].events if so_far else ()
        if leaving := self._strongest(goal, list(self.edges[goal]), taken, sure_only=bool(so_far)):
            tests.append(Occurs(Occurrence(leaving, so_far), False))
        return tuple(tests), bool(takes_repeats)

    def _strongest(self, source: int, targets: list[int], but: Codes, sure_only: bool) -> Codes:
        flow: dict[int, float] = defaultdict(float)
        for edge in map(self.edges[source].__getitem__, targets):
            wanted = set(edge.sure if sure_only else edge.drivers).difference(but)
            for event, amount in zip(edge.events, edge.flows, strict=True):
                if event in wanted:
                    flow[event] += amount
        return tuple(sorted(flow, key=lambda event: -flow[event])[: _MOST_DRIVERS - 1])


def is_nearly_crisp(block: Block, rate: np.ndarray | None) -> bool:
    """Whether the likeliest moves tell the story. A small leak on a common event adds up."""
    if block.is_crisp:
        return True
    arcs, start = block.structure.arcs, int(block.initial.argmax())
    likeliest = block.successors[:, arcs.source] == arcs.target
    in_play = np.isin(arcs.source, reachable(block.successors.T.tolist(), start))
    doubt = (1 - block.arc_probabilities) * (likeliest & in_play)
    leaks = np.zeros(1) if rate is None else rate @ (doubt * (arcs.source == arcs.target))
    return bool(max(1 - block.initial[start], doubt.max(initial=0), leaks.max()) <= _MOST_DOUBT)
