"""One case, event by event: what set which latch, and how the probability moved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.data.symbols import Symbol
from latchhmm.explain.findings import Finding, Findings
from latchhmm.explain.meanings import Meanings, holds_last_event
from latchhmm.explain.names import capitalised, joined, percent, spelled_out, unmarked
from latchhmm.inference.filtering import Filter, at_every_step
from latchhmm.model.parameters import Model
from latchhmm.reading.log import EventLog
from latchhmm.words import counted

MOST_SHOWN = 20
_WINDOW_CELLS = 1 << 21
_LEAST_MOVE = 0.02
_MOST_RULES_A_TURN = 2


class Turn(NamedTuple):
    """An event that set a latch or moved the probability."""

    position: int  # counts from 1
    event: Symbol
    time: str | None
    latches: list[int]  # those that it set, numbered from 1
    rules: list[int]  # those that hold from here on, numbered from 1
    before: float  # the probability of the story's class
    after: float


@dataclass(frozen=True, eq=False, repr=False)
class Story:
    """`turns` lists the events that mattered, and `probabilities` is (events + 1, classes)."""

    case: str | None
    turns: list[Turn]
    probabilities: np.ndarray
    label: int  # the position of the class whose probability is followed
    _meanings: Meanings
    _findings: list[Finding]

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = MOST_SHOWN) -> str:
        """The `most` turns that moved the probability furthest, or with None every one."""
        names, shown = self._meanings.names, self.largest(most)
        label, course = names.label(self.label), self.probabilities[:, self.label]
        title = "The case" if self.case is None else f"Case {spelled_out(self.case)}"
        lines = [
            f"{title} has {counted(len(course) - 1, 'event')}, and ends at {label} "
            f"{percent(course[-1])}. Before any event: {percent(course[0])}."
        ]
        for turn in shown:
            when = f", {turn.time}" if turn.time else ""
            moved = f"{label} {percent(turn.before)} -> {percent(turn.after)}"
            lines += [
                "",
                f"Event {turn.position:,}{when}: `{names.of(turn.event)}`{self._effect(turn)}",
                *(f"  {line}" for line in [*map(unmarked, self._reasons(turn)), moved]),
            ]
        if not self.turns:
            lines.append("No event set a latch or moved the probability.")
        if n_more := len(self.turns) - len(shown):
            lines += ["", f"Left out: {counted(n_more, 'event')} of smaller effect."]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        classes = self._meanings.model.output_symbols
        return {
            "case": self.case,
            "events": len(self.probabilities) - 1,
            "classes": list(classes),
            "probabilities": self.probabilities[-1].tolist(),
            "class": classes[self.label],
            "turns": [turn._asdict() for turn in self.turns],
        }

    def largest(self, most: int | None) -> list[Turn]:
        """The turns that moved the probability furthest, in order of time."""
        by_size = sorted(self.turns, key=lambda turn: -abs(turn.after - turn.before))
        return sorted(by_size[:most], key=lambda turn: turn.position)

    def _effect(self, turn: Turn) -> str:
        if not turn.latches:
            return ""
        numbers = joined(list(map(str, turn.latches)), "and")
        return f" sets latch{'es' * (len(turn.latches) > 1)} {numbers}"

    def _reasons(self, turn: Turn) -> list[str]:
        return [
            f"rule {number}: {capitalised(self._findings[number - 1].description[1])}"
            for number in turn.rules[:_MOST_RULES_A_TURN]
            if not self._findings[number - 1].is_ordinary
        ]


def tell(
    meanings: Meanings,
    sequence: Events,
    case: str | None = None,
    time_of: Callable[[int], str | None] = lambda _: None,
    findings: Findings | None = None,
) -> Story:
    """`sequence` holds one case. For outputs at every step, the class is the last output."""
    model = meanings.model
    found = [] if meanings.is_stepwise else (findings or Findings(meanings)).all
    owner, latch_columns = _latch_columns(meanings)
    rule_columns = np.zeros((model.first_state[-1], len(found)))
    for i, finding in enumerate(found):
        rule_columns[finding.states, i] = 1
    # The last event changes at nearly every step, which alone is no news.
    lasting = np.array([not holds_last_event(model, finding.block) for finding in found], bool)
    parts, changes = [], dict[int, tuple[list[int], list[int]]]()
    for first, states, probabilities in _windows(model, sequence):
        parts.append(probabilities[first > 0 :])
        latches, rules = (
            np.diff((states @ columns > 0.5).astype(np.int8), axis=0) > 0
            for columns in (latch_columns, rule_columns)
        )
        moved = np.abs(np.diff(probabilities, axis=0)).max(axis=1) >= _LEAST_MOVE
        matters = latches.any(axis=1) | rules[:, lasting].any(axis=1)
        for row in np.flatnonzero(matters | moved).tolist():
            changes[first + row] = (
                owner[latches[row]].tolist(),
                (np.flatnonzero(rules[row]) + 1).tolist(),
            )
    course = np.concatenate(parts)
    positive = meanings.evidence.positive
    only = len(positive) == 1 and not meanings.is_stepwise
    y = positive[0] if only else int(course[-1].argmax())
    turns = [
        Turn(
            t + 1,
            sequence.symbols[sequence.codes[t]],
            time_of(t),
            *sets,
            *course[t : t + 2, y].tolist(),
        )
        for t, sets in changes.items()
    ]
    return Story(case, turns, course, y, meanings, found)


def tell_case(
    meanings: Meanings, log: EventLog, row: int, findings: Findings | None = None
) -> Story:
    def time_of(t: int) -> str | None:
        seconds = np.nan if log.times is None else log.times[log.coded.offsets[row] + t]
        return None if np.isnan(seconds) else log.time_text(seconds)

    return tell(meanings, log.coded.take(np.array([row])), log.cases[row], time_of, findings)


def time_texts(times: Sequence[Any] | None) -> Callable[[int], str | None]:
    return lambda t: None if times is None else spelled_out(str(times[t]))


def _latch_columns(meanings: Meanings) -> tuple[np.ndarray, np.ndarray]:
    """For each value that a latch can be set to: whose it is, and the states that have it."""
    model, owners, states = meanings.model, [], []
    for b, block in enumerate(model.blocks):
        components = enumerate(block.structure.components)
        latches = [(i, size) for i, (kind, size) in components if kind != "free"]
        for number, (i, size) in enumerate(latches, meanings.first_latch[b]):
            for value in range(1, size):
                owners.append(number)
                states.append(
                    model.first_state[b] + np.flatnonzero(block.structure.values[:, i] == value)
                )
    columns = np.zeros((model.first_state[-1], len(owners)))
    for column, rows in enumerate(states):
        columns[rows, column] = 1
    return np.array(owners, np.int64), columns


def _windows(model: Model, sequence: Events) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """States and probabilities after 0, 1, 2, ... events, in stretches that overlap by one."""
    n = len(sequence.codes)
    codes = np.insert(sequence.codes, 0, ABSENT)
    steps = at_every_step(model, Events(sequence.symbols, codes, np.array([0, n + 1])))
    stepper, size = Filter(model), _WINDOW_CELLS // (int(model.first_state[-1]) + 1) + 1
    for first in range(0, max(n, 1), size):
        window = slice(first, first + size + 1)
        outputs = np.full(n + 1, ABSENT, np.int32)
        outputs[window] = steps.outputs[window]
        states = stepper.states(replace(steps, outputs=outputs))
        yield first, states, model.output.read(states, outputs[window] // steps.n_outputs)
