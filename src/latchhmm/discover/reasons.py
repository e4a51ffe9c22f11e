"""Why a case is unusual, in the words of the invariants that it breaks."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from latchhmm.data.events import Events
from latchhmm.discover.cases import Cases
from latchhmm.discover.detector import Detector, Scored
from latchhmm.discover.invariants.base import Invariant
from latchhmm.discover.invariants.counts import Balance, NothingNew
from latchhmm.discover.invariants.order import NotFirst, NotLast, NotNext
from latchhmm.discover.invariants.values import UsualCategory
from latchhmm.words import CLOSE, OPEN, counted, shortened

NOTEWORTHY = 100.0
"""A case that scores less, and is not unusual, has nothing to explain."""

_MOST_IN_A_PERIOD = 3
_OF_THE_OBSCURE = 0.25  # the part of their weight by which they compete to be the reason
_LONGEST_NEW_NAME = 120


class BreachWords:
    """Sentences keep their marks around names."""

    def __init__(self, detector: Detector, descriptions: Mapping[Any, Any] | None = None) -> None:
        self.detector, self.names = detector, detector.names(descriptions)
        invariants = detector.learnt.invariants
        factors = [_OF_THE_OBSCURE if _is_obscure(one) else 1.0 for one in invariants]
        self.priority = detector.weights * np.array(factors)
        self._latches = [rule.tests[0].latch for rule in detector.model.rules]

    def of_breach(self, rule: int, held: float, case: Events | None = None) -> str:
        """With the `case` itself, it also names what the model has no name for."""
        invariant = self.detector.learnt.invariants[rule]
        text = invariant.breach(self.names, held)
        if case is not None and isinstance(invariant, NothingNew):
            first, *others = self._new_events(case)
            name = shortened(self.names.of(first), _LONGEST_NEW_NAME)
            text += f"{', such as' if others else ':'} {OPEN}{name}{CLOSE}"
        if case is not None and isinstance(invariant, UsualCategory):
            category = shortened(self._unusual_category(case, invariant), _LONGEST_NEW_NAME)
            text += f", but {self.names.term(category)}"
        among = counted(invariant.cases, self.detector.noun)
        often = f"{invariant.broken:,} of {among}" if invariant.broken else f"never in {among}"
        return f"{text} ({often})"

    def of_case(
        self, rules: np.ndarray, held: np.ndarray, case: Events | None = None, most: int = 0
    ) -> list[tuple[int, str]]:
        """The strongest of a case's breaches, each with its rule, and one for each latch. By
        default that is one, or a few for a period, in which much goes on at once."""
        most = most or (_MOST_IN_A_PERIOD if self.detector.learnt.are_periods else 1)
        found, said = [], set()
        for i in np.argsort(-self.priority[rules], kind="stable").tolist():
            rule = int(rules[i])
            if self._latches[rule] not in said:
                said.add(self._latches[rule])
                found.append((rule, self.of_breach(rule, float(held[i]), case)))
            if len(found) == most:
                break
        return found

    def of_row(
        self, cases: Cases, scored: Scored, row: int, most: int = 0
    ) -> list[tuple[int, str]]:
        own = slice(*np.searchsorted(scored.breaches.moment, [row, row + 1]))
        _, rules, held = scored.breaches
        return self.of_case(rules[own], held[own], cases.events.take(np.array([row])), most)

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

    def _new_events(self, case: Events) -> list[Any]:
        """The most frequent first."""
        codes, counts = np.unique(case.codes, return_counts=True)
        symbols = [case.symbols[code] for code in codes[np.argsort(-counts, kind="stable")]]
        return list(compress(symbols, self.detector.codes_of(symbols) == self.detector.new_code))

    def _unusual_category(self, case: Events, invariant: UsualCategory) -> str:
        column = case.columns[invariant.column]
        assert column.categories is not None
        codes = self.detector.codes_of([case.symbols[code] for code in case.codes])
        values = column.values[(codes == invariant.event) & ~np.isnan(column.values)]
        categories = (column.categories[int(value)] for value in values)
        return next(one for one in categories if one not in invariant.usual)


def _is_obscure(invariant: Invariant) -> bool:
    """That an event came with no A before it explains more than that it came directly after B,
    or that some counts do not add up."""
    if isinstance(invariant, Balance):
        return bool(invariant.others) and len(invariant.events) + len(invariant.others) > 2
    return isinstance(invariant, NotNext | NotFirst | NotLast)
