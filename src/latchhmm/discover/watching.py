"""A detector as the monitor runs it: a classifier whose odds pass even at the threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from latchhmm import model_file
from latchhmm.discover.detector import Detector
from latchhmm.discover.reasons import BreachWords
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.quantities import duration_words
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event
from latchhmm.words import unmarked

CLOSING = "\0closing"
"""The input that the monitor steps when a case ends."""


@dataclass(frozen=True, eq=False)
class Watchable:
    """An invariant that needs the end has two rules: one for the closing, one for its deadline."""

    detector: Detector
    model: RuleModel
    closing_code: int
    invariant_of: np.ndarray  # (rules,)
    is_deadline: np.ndarray  # (rules,)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.detector.weights[self.invariant_of]

    def reasons(self, names: Mapping[Any, Any] | None = None) -> "AlertWords":
        return AlertWords(self, names)


def watchable(source: Any) -> Watchable:
    """From what `model_file.read` gives, or from a fitted LatchDetector."""
    detector = (
        Detector.saved_as(source) if isinstance(source, model_file.Saved) else source.detector_
    )
    symbols = detector.model.input_symbols
    has_closed = Test(Latch(Event(events=(len(symbols),))), Comparison(">=", 1))
    found: list[tuple[Rule, int, bool]] = []
    for position, invariant in enumerate(detector.learnt.invariants):
        tests = tuple(_blind_to_closing(test, len(symbols)) for test in invariant.tests())
        found.append(
            (Rule((*tests, has_closed) if invariant.needs_end else tests), position, False)
        )
        if invariant.is_late is not None:  # The closing is an event, and so ends any silence.
            found.append((Rule((*tests, invariant.is_late)), position, True))
    rules, positions, is_deadline = zip(*found, strict=True)
    weights = detector.weights[list(positions)]
    bias = np.array([[0.0, -detector.learnt.threshold]])
    output = AdditiveOutput(bias, np.column_stack([np.zeros(len(rules)), weights])[None])
    model = RuleModel((*symbols, CLOSING), ("usual", "unusual"), (), output, rules)
    return Watchable(detector, model, len(symbols), np.array(positions), np.array(is_deadline))


def _blind_to_closing(test: Test, n_events: int) -> Test:
    trigger = test.latch.set_by
    if trigger.events or trigger.columns:
        return test
    limited = replace(trigger, events=tuple(range(n_events)))
    return replace(test, latch=replace(test.latch, set_by=limited))


class AlertWords:
    def __init__(self, watched: Watchable, names: Mapping[Any, Any] | None) -> None:
        self._watched, self._words = watched, BreachWords(watched.detector, names)
        position = {latch: i for i, latch in enumerate(watched.model.latches)}
        self._latch_of = np.array([position[rule.tests[0].latch] for rule in watched.model.rules])

    def because(self, features: np.ndarray, classes: np.ndarray, held: np.ndarray) -> list[str]:
        """For (alerts, rules) features, and (alerts, latches) of what the latches hold."""
        return [
            self._reason(np.flatnonzero(row), own) for row, own in zip(features, held, strict=True)
        ]

    def _reason(self, rules: np.ndarray, held: np.ndarray) -> str:
        watched, parts = self._watched, []
        invariants = watched.invariant_of[rules]
        late = invariants[watched.is_deadline[rules]]
        for position, text in self._words.of_case(invariants, held[self._latch_of[rules]]):
            deadline = watched.detector.learnt.invariants[position].deadline
            if position in late and deadline is not None:
                text = f"after a silence of over {duration_words(deadline)}, {text}"
            parts.append(text)
        return unmarked("; ".join(parts))
