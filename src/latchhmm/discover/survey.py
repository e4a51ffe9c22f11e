"""The unusual cases of a log. The surveys of a folder's shards add up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from latchhmm.discover.cases import Cases
from latchhmm.discover.detector import Detector
from latchhmm.discover.reasons import BreachWords
from latchhmm.reading.log import EventLog

MOST_KEPT = 10_000
"""Of more unusual cases than this, the strangest are kept. `predict` scores them all."""

_MOST_EVENTS = 200  # of an example
_MOST_BREACHES = 3


class UnusualCase(NamedTuple):
    case: str
    score: float
    reason: str


class Example(NamedTuple):
    """The strangest of the `n_alike` unusual cases whose strongest breach is of one rule."""

    unusual: UnusualCase
    n_alike: int
    breaches: list[str]
    events: list[Any]  # its first ones
    n_events: int
    kind: str  # of the invariant


@dataclass(frozen=True)
class Survey:
    n_cases: int
    n_unusual: int
    unusual: list[UnusualCase]  # the strangest first
    examples: dict[int, Example]  # by rule
    n_breaking: np.ndarray  # (lines of the short list,) cases

    def __add__(self, other: "Survey") -> "Survey":
        examples = dict(self.examples)
        for rule, one in other.examples.items():
            if (known := examples.get(rule)) is not None:
                stranger = max(known, one, key=lambda example: example.unusual.score)
                one = stranger._replace(n_alike=known.n_alike + one.n_alike)
            examples[rule] = one
        return Survey(
            self.n_cases + other.n_cases,
            self.n_unusual + other.n_unusual,
            sorted(self.unusual + other.unusual, key=lambda one: -one.score)[:MOST_KEPT],
            examples,
            self.n_breaking + other.n_breaking,
        )

    def strangest(self, most: int | None) -> list[Example]:
        """A short list gives every kind of breach its turn."""
        ranked = sorted(self.examples.values(), key=lambda one: -one.unusual.score)
        n_of_kind, turns = Counter[str](), []
        for example in ranked:
            turns.append(n_of_kind[example.kind])
            n_of_kind[example.kind] += 1
        return [ranked[i] for i in sorted(np.argsort(turns, kind="stable")[:most])]


def survey_of(detector: Detector, names: Mapping[Any, Any] | None, log: EventLog) -> Survey:
    cases, words = Cases.of(log), BreachWords(detector, names)
    scored = detector.score(cases)
    rows = np.flatnonzero(scored.scores >= detector.learnt.threshold)
    rows = rows[np.argsort(-scored.scores[rows], kind="stable")]
    rules = words.strongest(scored)[rows].tolist()
    n_alike, examples = Counter(rules), {}

    def unusual(row: int) -> UnusualCase:
        [reason] = words.reasons(cases, scored, np.array([row]))
        return UnusualCase(log.cases[row], float(scored.scores[row]), reason)

    for row, rule in zip(rows.tolist(), rules, strict=True):
        if rule not in examples:
            breaches = [text for _, text in words.of_row(cases, scored, row, _MOST_BREACHES)]
            length = int(log.coded.offsets[row + 1] - log.coded.offsets[row])
            [events] = log.coded.take(np.array([row]), np.array([min(length, _MOST_EVENTS)]))
            kind = type(detector.learnt.invariants[rule]).__name__
            examples[rule] = Example(unusual(row), n_alike[rule], breaches, events, length, kind)
    case, rule_broken, _ = scored.breaches
    breaking = [
        np.unique(case[np.isin(rule_broken, one.members)]) for one in detector.learnt.listed
    ]
    kept = [unusual(row) for row in rows[:MOST_KEPT].tolist()]
    return Survey(len(log), len(rows), kept, examples, np.array(list(map(len, breaking)), int))
