"""One case, event by event: what set which latch or rule, and how the answer moved."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.data.symbols import Symbol
from latchhmm.forecast.explain.explainer import Explainer, holds_last_event
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.explain.reasons import OwnWords
from latchhmm.latches.language.quantities import number_words, rough_amount
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import features_and_held
from latchhmm.reading.log import EventLog
from latchhmm.words import counted, joined, percent, spelled_out, unmarked

MOST_SHOWN = 20
_WINDOW_CELLS = 1 << 21
_LEAST_MOVE = 0.02  # of a probability, or of the range that a case's number runs over
_MOST_RULES_A_TURN = 2


class Turn(NamedTuple):
    """An event that set a latch, started a finding or moved the answer."""

    position: int  # counts from 1
    event: Symbol
    time: str | None
    latches: list[int]  # those of the model's blocks that it set, numbered from 1
    rules: list[int]  # those that hold from here on, numbered from 1
    before: float  # the probability of the story's class, or the number
    after: float
    lapsed: list[int]  # the rules that no longer hold
    values: dict[str, float | str]  # its own, in the columns that those rules test


@dataclass(frozen=True, eq=False, repr=False)
class Story:
    """`turns` lists the events that mattered, and `probabilities` is (events + 1, classes).
    For a number, that has one column."""

    case: str | None
    turns: list[Turn]
    probabilities: np.ndarray
    label: int  # the position of the class whose probability is followed
    _explainer: Explainer
    _findings: Findings | None
    _held: dict[int, np.ndarray]  # by position: what the latches hold after each turn

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = MOST_SHOWN) -> str:
        """The `most` turns that moved the answer furthest, or with None every one."""
        names, shown, figure = self._explainer.names, self.largest(most), self.figure
        label, course = names.label(self.label), self.probabilities[:, self.label]
        title = "The case" if self.case is None else case_title(self.case)
        subject = "" if self._explainer.rule_model.output.is_number else f"{label} "
        words = self._findings and OwnWords(self._findings)
        lines = [
            f"{title} has {counted(len(course) - 1, 'event')}, and ends at {subject}"
            f"{figure(course[-1])}. Before any event: {figure(course[0])}."
        ]
        for turn in shown:
            when = f", {time_words(turn.time)}" if turn.time else ""
            moved = f"{subject}{figure(turn.before)} -> {figure(turn.after)}"
            reasons = self._reasons(turn, words) if words else []
            lines += [
                "",
                f"Event {turn.position:,}{when}: `{names.of(turn.event)}`{self._effect(turn)}",
                *(f"  {line}" for line in [*reasons, moved]),
            ]
        if not self.turns and figure(course[0]) != figure(course[-1]):
            lines.append("No single event moved the answer much.")
        elif not self.turns:
            lines.append("No event set a latch or moved the probability.")
        if n_more := len(self.turns) - len(shown):
            lines += ["", f"Left out: {counted(n_more, 'event')} of smaller effect."]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        model, turns = self._explainer.rule_model, [turn._asdict() for turn in self.turns]
        for turn in [] if self._explainer.rules else turns:
            del turn["lapsed"], turn["values"]
        return {
            "case": self.case,
            "events": len(self.probabilities) - 1,
            "classes": list(model.output_symbols),
            "probabilities": self.probabilities[-1].tolist(),
            "class": model.output_symbols[self.label],
            "turns": turns,
        }

    def largest(self, most: int | None) -> list[Turn]:
        """The turns that moved the answer furthest, in order of time."""
        by_size = sorted(self.turns, key=lambda turn: -abs(turn.after - turn.before))
        return sorted(by_size[:most], key=lambda turn: turn.position)

    def figure(self, answer: float) -> str:
        """A probability or a number, in words."""
        if not self._explainer.rule_model.output.is_number:
            return percent(answer)
        return rough_amount(answer, self._explainer.evidence.question.is_duration, 3)

    def _effect(self, turn: Turn) -> str:
        term = self._explainer.names.term
        values = ", ".join(
            f"{term(name)} {term(value) if isinstance(value, str) else number_words(value)}"
            for name, value in turn.values.items()
        )
        text = f" with {unmarked(values)}" if values else ""
        if not turn.latches:
            return text
        numbers = joined(list(map(str, turn.latches)), "and")
        return f"{text} sets {'latches' if len(turn.latches) > 1 else 'latch'} {numbers}"

    def _reasons(self, turn: Turn, words: OwnWords) -> list[str]:
        """The rules that did most to move the answer the way that it went."""
        assert self._findings is not None
        found, has_rules = self._findings.all, bool(self._explainer.rules)
        changes = [(n, True) for n in turn.rules] + [(n, False) for n in turn.lapsed if has_rules]
        if has_rules:
            log_odds, way = self._findings.log_odds, np.sign(turn.after - turn.before)
            pushes = {n: way * log_odds(found[n - 1].values)[self.label] for n, _ in changes}
            changes.sort(key=lambda change: -pushes[change[0]] * (1 if change[1] else -1))
        lines = [
            f"rule {n}{'' if holds else ' no longer holds'}: "
            + self._explainer.names.capitalised(
                words.say(n - 1, True, self._held[turn.position] if holds else None)
            )
            for n, holds in changes[:_MOST_RULES_A_TURN]
            if not found[n - 1].is_ordinary
        ]
        if has_rules and (others := changes[_MOST_RULES_A_TURN:]):
            lines.append(f"and {counted(len(others), 'other rule')}")
        return lines


def case_title(case: str) -> str:
    return spelled_out(case if case.lower().startswith("case") else f"Case {case}")


def time_words(time: str) -> str:
    """A bare number would be taken for a value."""
    return f"time {time}" if re.fullmatch(r"-?[\d.]+", time) else time


def tell(
    explainer: Explainer,
    sequence: Events,
    case: str | None = None,
    time_of: Callable[[int], str | None] = lambda _: None,
    findings: Findings | None = None,
    now: float | None = None,
) -> Story:
    """`sequence` holds one case, which is judged at `now` if that is later than its last event.
    For outputs at every step, the class is the last output."""
    model = explainer.rule_model
    findings = None if explainer.is_stepwise else findings or Findings(explainer)
    found = [] if findings is None else findings.all
    owner, latch_columns = _latch_columns(explainer)
    rule_columns = np.zeros((model.n_features, len(found)))
    for i, finding in enumerate(found):
        rule_columns[finding.states, i] = 1
    # The last event changes at nearly every step, and so does one or another of many weak rules.
    is_news = np.array(
        [f.is_shown if f.rule is not None else not holds_last_event(model, f.block) for f in found],
        bool,
    )
    parts, changes, held_at = [], dict[int, tuple[list[int], ...]](), {}
    for first, features, held, answers in _windows(model, sequence, now):
        parts.append(answers[first > 0 :])
        latches, rules = (
            np.diff((features @ columns > 0.5).astype(np.int8), axis=0)
            for columns in (latch_columns, rule_columns)
        )
        scale = np.ptp(answers) if model.output.is_number else 1.0
        moved = np.abs(np.diff(answers, axis=0)).max(axis=1) >= (_LEAST_MOVE * scale or np.inf)
        matters = (latches > 0).any(axis=1) | (rules[:, is_news] > 0).any(axis=1)
        for row in np.flatnonzero(matters | moved).tolist():
            numbers = ((np.flatnonzero(rules[row] == way) + 1).tolist() for way in (1, -1))
            changes[first + row] = owner[latches[row] > 0].tolist(), *numbers
            held_at[first + row + 1] = held[row + 1].copy()
    course, positive = np.concatenate(parts), explainer.evidence.positive
    y = positive[0] if len(positive) == 1 and findings else int(course[-1].argmax())
    turns = []
    for t, (latches_set, started, lapsed) in changes.items():
        event, (before, after) = sequence.symbols[sequence.codes[t]], course[t : t + 2, y].tolist()
        changed = [rule for n in started + lapsed if (rule := found[n - 1].rule) is not None]
        values = _values(model, changed, sequence, t)
        turns.append(
            Turn(t + 1, event, time_of(t), latches_set, started, before, after, lapsed, values)
        )
    return Story(case, turns, course, y, explainer, findings, held_at)


def tell_case(
    explainer: Explainer, log: EventLog, row: int, findings: Findings | None = None
) -> Story:
    """Up to the moment at which `predict` judges it. A stream's window brings its history."""
    moment = log.take([row]).moments()
    events, now = moment.prefixes(), None if moment.now is None else float(moment.now[0])

    def time_of(t: int) -> str | None:
        seconds = np.nan if events.times is None else events.times[t]
        return None if np.isnan(seconds) else log.time_text(seconds)

    return tell(explainer, events, log.cases[row], time_of, findings, now)


def _values(model: RuleModel, rules: list[int], sequence: Events, t: int) -> dict[str, float | str]:
    """Those that are new: an attribute may be repeated on every row."""
    found: dict[str, float | str] = {}
    for trigger in (test.latch.set_by for rule in rules for test in model.rules[rule].tests):
        for part in trigger.parts:
            # An id is only ever matched, and its number means nothing.
            if part.column_read is None or part.unit == "match":
                continue
            values, categories = sequence.columns[part.column_read]
            is_repeat = t > 0 and not trigger.events and values[t] == values[t - 1]
            if not (np.isnan(values[t]) or is_repeat):
                found[part.column_read] = (
                    categories[int(values[t])] if categories else values.item(t)
                )
    return found


def _latch_columns(explainer: Explainer) -> tuple[np.ndarray, np.ndarray]:
    """For each value that a latch can be set to: whose it is, and the states that have it."""
    model, owners, states = explainer.rule_model, [], []
    for b, block in enumerate(model.blocks):
        components = enumerate(block.structure.components)
        latches = [(i, size) for i, (kind, size) in components if kind != "free"]
        for number, (i, size) in enumerate(latches, explainer.first_latch[b]):
            for value in range(1, size):
                owners.append(number)
                states.append(
                    model.first_state[b] + np.flatnonzero(block.structure.values[:, i] == value)
                )
    columns = np.zeros((model.n_features, len(owners)))
    for column, rows in enumerate(states):
        columns[rows, column] = 1
    return np.array(owners, np.int64), columns


def _windows(
    model: RuleModel, sequence: Events, now: float | None
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Features, what the latches hold, and answers after 0, 1, 2, ... events, in stretches that
    overlap by one."""
    n, size = len(sequence.codes), _WINDOW_CELLS // (model.n_features + 1) + 1
    codes, last = (
        np.append(-1, sequence.recode(model.input_symbols).codes),
        model.output.n_contexts - 1,
    )
    contexts = np.where(codes < 0, last, np.minimum(codes, last))
    for first in range(0, max(n, 1), size):
        seen = np.arange(first, min(first + size, n) + 1)
        moments = Moments.after(sequence, np.zeros_like(seen), seen)
        if now is not None and moments.now is not None:
            moments = replace(moments, now=np.where(seen == n, now, moments.now))
        ((_, features, held),) = features_and_held(model, moments)
        yield first, features, held, model.output.read(features, contexts[seen])
