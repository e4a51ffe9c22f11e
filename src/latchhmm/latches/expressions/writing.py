"""From a rule to the expression that `parsing` reads back."""

import json
import keyword
from collections.abc import Sequence

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.expressions.parsing import COUNTS, SUMMARIES
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event, Trigger
from latchhmm.words import duration_text, spelled_out

_FUNCTIONS = {keeps: name for name, keeps in (COUNTS | SUMMARIES).items()} | {"difference": "count"}


def write_rule(rule: Rule, symbols: Sequence[Symbol]) -> str:
    """On one line, whatever the names hold."""
    writer = _Writer(symbols)
    return " and ".join(writer.test(test) for test in rule.tests)


class _Writer:
    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self._symbols = symbols

    def text(self, text: str) -> str:
        return spelled_out(json.dumps(text, ensure_ascii=False))

    def event(self, code: int) -> str:
        return self._symbol(self._symbols[code])

    def test(self, test: Test) -> str:
        latch, comparison = test.latch, test.comparison
        held = self._latch(latch)
        is_true_if_any = latch.unit in ("count", "match") and comparison == Comparison(">=", 1.0)
        is_of_days = latch.keeps in ("first", "last") and latch.set_by.only is None
        if comparison.operator == "known":
            text = f"known({held})"
        elif is_true_if_any:
            text = held
        elif latch.unit in ("event", "category"):
            operator = "in" if test.holds else "not in"
            return f"{held} {self._among(latch.unit, operator, comparison.among)}"
        elif (
            latch.unit == "weekday"
            and is_of_days
            and (days := self._days(latch.set_by, comparison))
        ):
            text = f"{self._latch(latch, 'weekday()')} {days}"
        else:
            is_always_known = latch.keeps in ("count", "difference")
            if is_always_known and not test.holds:
                return f"{held} {_threshold(latch.unit, comparison.opposite())}"
            text = f"{held} {_threshold(latch.unit, comparison)}"
        return text if test.holds else f"not {text}"

    def _latch(self, latch: Latch, number: str | None = None) -> str:
        trigger = latch.set_by
        if latch == Latch(Event(), "first ago"):
            return "age()"
        if latch.is_current_silence and trigger.previous is None:
            return "silence()"
        if latch == Latch(Event(), latch.keeps) and latch.unit == "event":
            return f"{latch.keeps}()"
        arguments = []
        is_summary = latch.keeps in SUMMARIES.values()
        if is_summary:
            is_value = trigger.unit in ("number", "category")
            own = self.text(trigger.columns[0]) if is_value else trigger.expression(self)
            arguments.append(number or own)
        if trigger.events:
            arguments.append(self._events(trigger.events))
        if trigger.only is not None or not (is_summary or trigger.unit == "event"):
            arguments.append(self._guard(trigger, may_shift=not is_summary))
        arguments += [self._guard(guard) for guard in trigger.also]
        if trigger.previous is not None:
            arguments.append(f"previous={self.event(trigger.previous)}")
        scopes = {"after": latch.after, "until": latch.until, "cleared_by": latch.cleared_by}
        arguments += [f"{name}={self._events(codes)}" for name, codes in scopes.items() if codes]
        if latch.nth > 1:
            arguments.append(f"nth={latch.nth}")
        text = f"{_FUNCTIONS[latch.keeps]}({', '.join(arguments)})"
        return f"{text} - count({self._events(latch.minus)})" if latch.minus else text

    def _guard(self, trigger: Trigger, may_shift: bool = True) -> str:
        number, only = trigger.expression(self), trigger.only
        if trigger.unit in ("number", "category") and _is_name(trigger.columns[0]):
            number = trigger.columns[0]
        if only is None or only.operator == "known":
            return f"known({number})"
        if trigger.unit == "category":
            return f"{number} {self._among('category', only.operator, only.among)}"
        if trigger.unit == "match" and only.passes(1) != only.passes(0):
            return number if only.passes(1) else f"not {number}"
        if trigger.unit == "weekday" and may_shift and (days := self._days(trigger, only)):
            return f"weekday() {days}"
        if trigger.unit == "hour" and _is_stretch(only):
            ends = trigger.figure(0), trigger.figure(only.threshold)
            return f"between({', '.join(map(self.text, ends))})"
        return f"{number} {_threshold(trigger.unit, only)}"

    def _days(self, trigger: Trigger, comparison: Comparison) -> str | None:
        days = [trigger.figure(day) for day in range(7) if comparison.passes(day)]
        return self._among("category", "in", days) if 0 < len(days) < 7 else None

    def _among(self, unit: str, operator: str, among: Sequence[str | int]) -> str:
        names = [self.event(int(x)) if unit == "event" else self.text(str(x)) for x in among]
        if len(names) == 1:
            return f"{'==' if operator == 'in' else '!='} {names[0]}"
        # Among events, a tuple could be one of crossed columns.
        listed = f"[{', '.join(names)}]" if unit == "event" else f"({', '.join(names)})"
        return f"{operator} {listed}"

    def _events(self, codes: Codes) -> str:
        names = ", ".join(map(self.event, codes))
        return names if len(codes) == 1 else f"[{names}]"

    def _symbol(self, symbol: Symbol) -> str:
        if isinstance(symbol, tuple):
            parts = ", ".join(map(self._symbol, symbol))
            return f"({parts},)" if len(symbol) == 1 else f"({parts})"
        return self.text(symbol) if isinstance(symbol, str) else repr(symbol)


def _threshold(unit: str, comparison: Comparison) -> str:
    threshold = float(comparison.threshold)
    if unit != "duration":
        return f"{comparison.operator} {repr(threshold + 0.0).removesuffix('.0')}"
    is_whole = threshold % 1 == 0 and 0 <= threshold < 1e10
    length = (
        duration_text(threshold)
        if is_whole
        else f"{np.format_float_positional(threshold, trim='-')}s"
    )
    return f'{comparison.operator} "{length}"'


def _is_stretch(hours: Comparison) -> bool:
    """Whether it is the first so many whole minutes of a day."""
    is_whole = round(hours.threshold * 60) / 60 == hours.threshold
    return hours.operator == "<" and 0 < hours.threshold < 24 and is_whole


def _is_name(column: str) -> bool:
    """Python would respell a name that is not ASCII."""
    return column.isascii() and column.isidentifier() and not keyword.iskeyword(column)
