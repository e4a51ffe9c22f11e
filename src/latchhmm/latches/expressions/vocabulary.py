"""The names that a rule may use: a log's events, its columns and their categories."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from latchhmm.data.events import UTC_OFFSET, Events
from latchhmm.data.question import Question
from latchhmm.errors import InputError
from latchhmm.latches.expressions.syntax import suggestion
from latchhmm.latches.triggers import Value
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.decoding.values import category
from latchhmm.words import quoted


class Vocabulary:
    """A name that is not there raises InputError, with the nearest that is. A rule that named it
    would never hold, and would say so to nobody."""

    def __init__(self, events: Events, question: Question) -> None:
        self._events, self._ids = events, question.id_columns
        self._codes = {symbol: code for code, symbol in enumerate(events.symbols)}
        self._columns = [name for name in events.columns if name != UTC_OFFSET]
        self.has_times = events.times is not None
        self.has_clock = self.has_times and question.uses_clock
        self.has_weekday = self.has_clock and question.uses_weekday

    def is_event(self, name: Any) -> bool:
        return name in self._codes

    def event(self, name: Any) -> int:
        if name in self._codes:
            return self._codes[name]
        spelled = {_spelled(symbol): code for symbol, code in self._codes.items()}
        if _spelled(name) in spelled:
            return spelled[_spelled(name)]
        if name in self._columns:
            raise InputError(f"{quoted(name)} is a column, and an event is needed here")
        raise _unknown(name, "the log has no event", spelled, "events")

    def column(self, name: str) -> str:
        if name in self._columns:
            return name
        if name in self._codes:
            raise InputError(
                f"{quoted(name)} is an event, and a column is needed here. For the last event, "
                f"write last() == {quoted(name)}"
            )
        raise _unknown(name, "no column in use is called", self._columns, "columns")

    def value(self, name: str) -> Value:
        if self.column(name) in self._ids:
            raise InputError(f"{quoted(name)} holds ids, which can only be tested with same()")
        is_category = self._events.columns[name].categories is not None
        return Value(column=name, is_category=is_category)

    def category(self, column: str, name: Any) -> str:
        known = self._events.columns[column].categories or ()
        for spelling in name, category(_spelled(name)):
            if spelling in known:
                return spelling
        raise _unknown(name, f"column {quoted(column)} has no value", known, "values")

    def is_attribute(self, column: str) -> bool:
        """Whether no case has two values in it."""
        return not self._events.varying(column).any()


def _spelled(name: Any) -> str:
    """As a file would have it: the number 7 is "7", and crossed columns are joined."""
    if isinstance(name, tuple):
        return " + ".join(filter(None, map(_spelled, name)))
    return unicodedata.normalize("NFC", as_text(name))


def _unknown(name: Any, lack: str, known: Iterable[str], kind: str) -> InputError:
    return InputError(f"{lack} {quoted(name)}. {suggestion(_spelled(name), known, kind)}")
