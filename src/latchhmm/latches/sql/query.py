"""A query that is built as a chain of named tables, for DuckDB or PostgreSQL."""

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from latchhmm.errors import InputError
from latchhmm.words import quoted

DIALECTS = "duckdb", "postgres"
MOST_COLUMNS = 1600  # PostgreSQL's limit for one table
LONGEST_NAME = 63  # bytes: PostgreSQL cuts a longer one short

_WINDOWS = {
    "whole": "PARTITION BY id",
    "earlier": "PARTITION BY id ORDER BY step ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
}
_COMMENTS = {
    "cells": "The columns that the model needs, whether they are typed or text.",
    "decoded": "Times in seconds. A cell that could be misread stops the query.",
    "cut": "A case counts up to its first ending, without the events that are ignored.",
    "history": "A stream counts from its last gap or ending.",
    "steps": "An event that training never saw is no step.",
    "machines": "Coupled latches that have no simple words, stepped through each case.",
    "latches": "What the rules test, for each case.",
    "rules": "What is unknown passes no test. A margin keeps rounding from deciding a tie.",
}
_WIDTH = 100


def refusal(reason: str) -> InputError:
    return InputError(f"this model cannot be written exactly in SQL: {reason}")


class Query:
    """Each table reads the one before. A column may use the windows `whole` and `earlier`, which
    hold all of a case's steps, and those before the row."""

    def __init__(self, dialect: str) -> None:
        if dialect not in DIALECTS:
            raise InputError(f"the dialect must be {' or '.join(DIALECTS)}, not {quoted(dialect)}")
        self.dialect, self.is_postgres = dialect, dialect == "postgres"
        self.latest, self._tables = "", list[str]()
        self._taken: set[str] = set()
        self._identifiers: dict[tuple[str, bytes], str] = {}  # by what the database makes of each
        self._waiting: dict[str, tuple[str, int]] = {}  # by expression: its name and depth
        self._depths: dict[str, int] = {}

    def text(self, value: str) -> str:
        return exp.Literal.string(_storable(value)).sql(self.dialect)

    def identifier(self, name: str) -> str:
        return exp.to_identifier(_storable(name), quoted=True).sql(self.dialect)

    def log_column(self, name: str) -> str:
        """A column of the user's table."""
        return f"log.{self._distinct('log', name)}"

    def result_column(self, name: str) -> str:
        if self.is_postgres and len(_storable(name).encode()) > LONGEST_NAME:
            raise refusal(f"the column {quoted(name)} would be cut to {LONGEST_NAME} bytes")
        return self._distinct("result", name)

    def _distinct(self, table: str, name: str) -> str:
        """PostgreSQL cuts a long name short, and DuckDB ignores the case of ASCII letters."""
        spelled = _storable(name).encode()
        seen_as = spelled[:LONGEST_NAME] if self.is_postgres else spelled.lower()
        other = self._identifiers.setdefault((table, seen_as), name)
        if other != name:
            raise refusal(
                f"{self.dialect} takes the columns {quoted(other)} and {quoted(name)} for one"
            )
        return self.identifier(name)

    def matches(self, text: str, pattern: str) -> str:
        found = exp.RegexpLike(this=exp.var(text), expression=exp.Literal.string(pattern))
        return found.sql(self.dialect)

    def is_in(self, text: str, values: Iterable[str]) -> str:
        first, *others = map(self.text, values)
        return f"{text} IN ({', '.join([first, *others])})" if others else f"{text} = {first}"

    def pick(self, value: str, where: str, last: bool) -> str:
        """An aggregate: the value at the first or the last step that passes."""
        if self.is_postgres:
            order = "step DESC" if last else "step"
            return f"(array_agg({value} ORDER BY {order}) FILTER (WHERE {where}))[1]"
        return f"arg_{'max' if last else 'min'}({value}, {when(where, 'step')})"

    def nth_latest(self, where: str, n: int) -> str:
        """An aggregate: the time of such a step."""
        if n == 1:
            return f"max({when(where, 'time')})"
        if self.is_postgres:
            return f"(array_agg(time ORDER BY step DESC) FILTER (WHERE {where}))[{n}]"
        return f"max({when(where, 'time')}, {n})[{n}]"

    def name(self, words: str) -> str:
        """A new name that needs no quotes. It has two words or more, so it is no keyword."""
        parts = re.findall("[a-z0-9]+", words.lower().removeprefix("the "))
        while len(parts) < 2:
            parts.append("x")
        stem = name = "_".join(parts)[: LONGEST_NAME - 6]
        for number in range(2, len(self._taken) + 3):
            if name not in self._taken:
                break
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def column(self, words: str, expression: str) -> str:
        """Add a column to the steps at the next `flush`, after any that it uses. Give its name."""
        if expression not in self._waiting:
            depth = max(self._depths.get(word, 0) for word in re.findall(r"\w+", expression)) + 1
            self._waiting[expression] = (name := self.name(words)), depth
            self._depths[name] = depth
        return self._waiting[expression][0]

    def flush(self, title: str) -> None:
        self.check_width(len(self._waiting) + 50)
        for level in range(1, max(self._depths.values(), default=0) + 1):
            pairs = self._waiting.items()
            columns = [f"{sql} AS {name}" for sql, (name, depth) in pairs if depth == level]
            self.add(f"{title}_{level}", self.select(["*", *columns]))
        self._waiting, self._depths = {}, {}

    def keep(self, title: str, conditions: Sequence[str]) -> None:
        """Only the steps that pass, which may use columns that are waiting."""
        self.flush(title)
        self.add(title, self.select(["*"], f"WHERE {' AND '.join(conditions)}"))

    def select(self, columns: Sequence[str], rest: str = "", source: str | None = None) -> str:
        self.check_width(len(columns))
        listed, separator = ", ".join(columns), "\n  "
        is_long = len(listed) > _WIDTH - 10 or "\n" in listed
        listed = separator + f",{separator}".join(columns) if is_long else f" {listed}"
        used = (name for name in _WINDOWS if any(f" OVER {name} " in c + " " for c in columns))
        windows = ", ".join(f"{name} AS ({_WINDOWS[name]})" for name in used)
        lines = (
            f"SELECT{listed}",
            f"FROM {source or self.latest}",
            rest,
            windows and f"WINDOW {windows}",
        )
        return "\n".join(filter(None, lines))

    def add(self, name: str, select: str, once: bool = False) -> None:
        """With `once`, the database may not copy its expressions into each place that uses them."""
        comment = f"-- {_COMMENTS[name]}\n" if name in _COMMENTS else ""
        # DuckDB 1.1 fails where it is told for some tables, and must choose for others.
        usual = "" if self.is_postgres else "NOT MATERIALIZED "
        how = "MATERIALIZED " if once else usual
        self.latest = f"_{name}"  # In DuckDB 1.1, the bare name would hide a user's table.
        self._tables.append(f"{comment}{self.latest} AS {how}(\n{select}\n)")

    def finished(self, select: str) -> str:
        return "WITH " + ",\n\n".join(self._tables) + f"\n\n{select}"

    def check_width(self, n_columns: int) -> None:
        if self.is_postgres and n_columns > MOST_COLUMNS:
            raise refusal(
                f"it needs a table of over {MOST_COLUMNS:,} columns, which is PostgreSQL's limit. "
                "Fit it with --max-rules, or use DuckDB"
            )


def when(condition: str, value: str) -> str:
    """Inside an aggregate, in place of FILTER, whose cost in DuckDB grows as the square of the
    number of aggregates."""
    return f"CASE WHEN {condition} THEN {value} END" if condition else value


def number(value: float) -> str:
    """DuckDB reads a number without an exponent as a decimal, and may round a long one."""
    text = repr(float(value)).removesuffix(".0")
    return f"{text}e0" if len(text) > 15 and "e" not in text else text


def _storable(text: str) -> str:
    if re.search("[\x00\ud800-\udfff]", text):
        raise refusal(f"a database cannot hold the name {quoted(text)}")
    return text
