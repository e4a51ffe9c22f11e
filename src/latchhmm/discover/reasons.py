"""Why a case is unusual, in the words of the invariants that it breaks."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from latchhmm.discover.cases import Cases
from latchhmm.discover.detector import Detector, Scored
from latchhmm.discover.invariants import NotFirst, NothingNew, NotLast, NotNext
from latchhmm.words import CLOSE, OPEN, counted, shortened

NOTEWORTHY = 100.0
"""A case that scores less, and is not unusual, has nothing to explain."""

_MOST_IN_A_PERIOD = 3
_OF_NEIGHBOURS = 0.25  # "With no A before it" explains more than "directly after B".
_LONGEST_NEW_NAME = 120


class BreachWords:
    """Sentences keep their marks around names."""

    def __init__(self, detector: Detector, descriptions: Mapping[Any, Any] | None = None) -> None:
        self.detector, self.names = detector, detector.names(descriptions)
        invariants = detector.learnt.invariants
        is_local = [isinstance(one, NotNext | NotFirst | NotLast) for one in invariants]
        self.priority = detector.weights * np.where(is_local, _OF_NEIGHBOURS, 1.0)
        self._is_new = [isinstance(one, NothingNew) for one in invariants]
        self._latches = [rule.tests[0].latch for rule in detector.model.rules]

    def of_breach(self, rule: int, held: float, new_events: Iterable[Any] = ()) -> str:
        invariant = self.detector.learnt.invariants[rule]
        text = invariant.breach(self.names, held)
        if self._is_new[rule] and (new := list(new_events)):
            name = shortened(self.names.of(new[0]), _LONGEST_NEW_NAME)
            text += f"{':' if len(new) == 1 else ', such as'} {OPEN}{name}{CLOSE}"
        among = counted(invariant.cases, self.detector.noun)
        often = f"{invariant.broken:,} of {among}" if invariant.broken else f"never in {among}"
        return f"{text} ({often})"

    def of_case(
        self, rules: np.ndarray, held: np.ndarray, new_events: Iterable[Any] = (), most: int = 0
    ) -> list[tuple[int, str]]:
        """The strongest of a case's breaches, each with its rule, and one for each latch. By
        default that is one, or a few for a period, in which much goes on at once."""
        most = most or (_MOST_IN_A_PERIOD if self.detector.learnt.are_periods else 1)
        found, said = [], set()
        for i in np.argsort(-self.priority[rules], kind="stable").tolist():
            rule = int(rules[i])
            if self._latches[rule] not in said:
                said.add(self._latches[rule])
                found.append((rule, self.of_breach(rule, float(held[i]), new_events)))
            if len(found) == most:
                break
        return found

    def of_row(
        self, cases: Cases, scored: Scored, row: int, most: int = 0
    ) -> list[tuple[int, str]]:
        own = slice(*np.searchsorted(scored.breaches.moment, [row, row + 1]))
        _, rules, held = scored.breaches
        return self.of_case(rules[own], held[own], self._new_events(cases, row), most)

    def strongest(self, scored: Scored) -> np.ndarray:
        """(cases,): the rule that each one's reason begins with, or -1."""
        case, rule, _ = scored.breaches
        ranked = np.argsort(-self.priority, kind="stable")
        best = np.full(len(scored.scores), len(ranked))
        np.minimum.at(best, case, np.argsort(ranked)[rule])
        return np.append(ranked, -1)[best]

    def reasons(self, cases: Cases, scored: Scored, rows: np.ndarray) -> list[str]:
        """One line for each of `rows`, which is empty where there is nothing to explain."""
        least = min(self.detector.learnt.threshold, NOTEWORTHY)
        lines = [""] * len(rows)
        for i in np.flatnonzero(scored.scores[rows] >= least).tolist():
            lines[i] = "; ".join(text for _, text in self.of_row(cases, scored, int(rows[i])))
        return lines

    def _new_events(self, cases: Cases, row: int) -> Iterable[Any]:
        """The most frequent first. It is lazy, since few reasons need them."""
        events = cases.events
        own = events.codes[events.offsets[row] : events.offsets[row + 1]]
        codes, counts = np.unique(own, return_counts=True)
        symbols = [events.symbols[code] for code in codes[np.argsort(-counts, kind="stable")]]
        yield from compress(symbols, self.detector.codes_of(symbols) == self.detector.new_code)
