"""The model as a picture: an automaton for one block, or the flow from events to the answer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.explain.pictures import dot
from latchhmm.forecast.explain.pictures.flow import Flow
from latchhmm.forecast.explain.stepwise import StepFinding, step_findings
from latchhmm.latches.blocks.graph import Edge
from latchhmm.latches.registers import Codes
from latchhmm.words import capitalised, counted, joined, percent, unmarked

_MOST_STATES = 40
_MOST_EVENTS = 4
_MOST_ACROSS = 4
_LEAST_FLOW = 0.1  # of a state's strongest edge


@dataclass(frozen=True, repr=False)
class Diagram:
    """`dot` is Graphviz source, and `svg` the picture. A notebook draws it."""

    dot: str

    @cached_property
    def svg(self) -> str:
        return dot.draw(self.dot)

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Diagram: see .svg and .dot>"


def diagram_of(explainer: Explainer) -> Diagram:
    model = explainer.model
    findings = None if explainer.is_stepwise else Findings(explainer)
    if not model.n_features or (findings is not None and not findings.all):
        body = [dot.node("start", ["No latch", "Every case gets the same answer"], dot.PLAIN)]
    elif explainer.is_table:
        body = list(_automaton(explainer, findings))
    else:
        body = Flow(explainer, findings).lines
    graph = explainer.graph(0) if explainer.is_table else None
    depth = (
        max(len(graph.likeliest_route(s)) for s in range(len(graph.members))[:_MOST_STATES])
        if graph
        else 0
    )
    return digraph(body, "TB" if depth > _MOST_ACROSS else "LR")


def digraph(body: list[str], direction: str) -> Diagram:
    font = 'fontname="Helvetica", fontsize=11, fontcolor="#1c2430"'
    head = [
        f"graph [rankdir={direction}, bgcolor=white, pad=0.15, nodesep=0.25, ranksep=0.3, {font}];",
        f'node [shape=box, style="rounded,filled", margin="0.16,0.08", {font}];',
        f'edge [color="#5b6675", arrowsize=0.7, {font}];',
    ]
    return Diagram("digraph model {\n" + "".join(f"  {line}\n" for line in head + body) + "}\n")


def _automaton(explainer: Explainer, findings: Findings | None) -> Iterator[str]:
    graph, names = explainer.graph(0), explainer.names
    shown = _states_to_show(explainer, findings)
    steps = step_findings(explainer) if findings is None else []
    for state in shown:
        title, colours = "Start" if state == 0 else f"State {state}", dot.PLAIN
        if findings is None:
            lines = (
                []
                if graph.automaton
                else [dot.quoted(capitalised(x)) for x in steps[state].answers(3)]
            )
        else:
            number, finding = next(
                (i, found) for i, found in enumerate(findings.all, 1) if state in found.nodes
            )
            p, usual = finding.values[finding.label], findings.shares[finding.label]
            lines = [f"{names.label(finding.label)} {percent(p)}"]
            if not finding.is_ordinary:
                title, colours = f"{title}, rule {number}", dot.RAISES if p > usual else dot.LOWERS
        yield dot.node(f"s{state}", [title, *lines], colours)
    way_in = {state: graph.likeliest_route(state)[-2:-1] for state in shown}
    for source in shown:
        if steps and graph.automaton:
            yield from _transitions(explainer, steps[source], shown)
            continue
        edges = {to: edge for to, edge in graph.edges[source].items() if to in shown}
        strongest = max((edge.flows.sum() for edge in edges.values()), default=0)
        for target, edge in edges.items():
            if graph.automaton:
                label = dot.label(_listed(explainer, edge.events))
                yield f"s{source} -> s{target} [label={label}];"
            elif edge.flows.sum() >= _LEAST_FLOW * strongest or way_in[target] == [source]:
                label = dot.label(_chances(explainer, edge))
                yield f"s{source} -> s{target} [style=dashed, label={label}];"
    caption = ["Other events leave the state as it is."]
    if not explainer.model.is_crisp:
        caption = ["The main moves only. Dashed ones happen with the probability given."]
        caption = ["The likeliest moves only."] if graph.automaton else caption
    if findings is not None:
        caption.append("Boxes give the model's probability.")
    if n_more := len(graph.members) - len(shown):
        caption.append(f"Not drawn: {counted(n_more, 'state')}.")
    yield dot.caption(" ".join(caption))


def _transitions(explainer: Explainer, state: StepFinding, shown: list[int]) -> Iterator[str]:
    """Arrows labelled "input / output", for the inputs that move a state or that it answers."""
    edges, telling = explainer.graph(0).edges[state.node], state.telling_inputs
    target_of = {x: target for target, edge in edges.items() for x in edge.events}
    arrows: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for x in sorted({*target_of, *telling}):
        answer = f"/ {unmarked(state.answer(x), '')}" if x in telling else ""
        arrows[target_of.get(x, state.node)][answer].append(x)
    for target in sorted(set(arrows).intersection(shown)):
        answers = list(arrows[target].items())
        lines = [f"{' '.join(_listed(explainer, tuple(on)))} {answer}" for answer, on in answers]
        if len(lines) > _MOST_EVENTS:
            lines[_MOST_EVENTS:] = [f"and {len(lines) - _MOST_EVENTS} more"]
        yield f"s{state.node} -> s{target} [label={dot.label(lines, dot.WIDTH + 8)}];"


def _states_to_show(explainer: Explainer, findings: Findings | None) -> list[int]:
    graph, trained = explainer.graph(0), explainer.evidence.trained
    states = list(range(len(graph.members)))
    if findings is None or trained is None or (graph.automaton and len(states) <= _MOST_STATES):
        return states[:_MOST_STATES]
    cases = [trained.states[members].sum() for members in graph.members]
    shown = {0}
    for state in sorted(states, key=lambda state: -cases[state]):
        if cases[state] >= 0.5 and len(shown) < _MOST_STATES:
            shown.update(graph.likeliest_route(state))
    return sorted(shown)


def _listed(explainer: Explainer, events: Codes) -> list[str]:
    names = explainer.names.events
    if len(events) > _MOST_EVENTS > len(names) - len(events):
        others = sorted(set(range(len(names))).difference(events))
        excepted = joined([names[code] for code in others], "or") if others else ""
        return [f"any event but {excepted}" if others else "any event"]
    n_listed = len(events) if len(events) <= _MOST_EVENTS else _MOST_EVENTS - 1
    listed = [names[code] for code in events[:n_listed]]
    if n_listed < len(events):
        listed.append(f"{len(events) - n_listed:,} more")
    if len(line := joined(listed, "or")) <= dot.WIDTH:
        return [line]
    return [listed[0], *(f"or {name}" for name in listed[1:])]


def _chances(explainer: Explainer, edge: Edge) -> list[str]:
    pairs = zip(edge.drivers, edge.probabilities, strict=False)
    return [f"{explainer.names.events[code]} ({percent(p)})" for code, p in pairs]
