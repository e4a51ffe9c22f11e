"""What turns whole lines into tables, and the two simple kinds: JSON Lines and raw text."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.columns import choose_columns, find_column
from latchhmm.reading.formats.frames import from_objects
from latchhmm.reading.formats.jsonl import BadJson, flattened, parse_record
from latchhmm.reading.formats.raw import LineParser, lines_of
from latchhmm.reading.formats.table import Records, Table
from latchhmm.reading.live.lines import BadLine, Lines
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.words import quoted

SOURCE = "the input"


class Splitter(ABC):
    choice: LogSchema  # names the columns of the table that was last yielded
    header: str | None = None
    is_settled = True
    n_unmatched = 0

    def __init__(self, wanted: LogSchema, options: Options, bad: list[BadLine]) -> None:
        self.wanted = wanted
        self.options = options
        self.bad = bad

    @abstractmethod
    def split(self, lines: Lines, *, final: bool) -> Iterator[Table]:
        """Add to `bad` the lines that cannot be split."""

    def choose(self, sample: pl.DataFrame) -> None:
        table = Table(SOURCE, "", sample, np.arange(len(sample)))
        choice = choose_columns(table, self.wanted, self.options.settings, find_label=False)
        for name in choice.use:
            if name != choice.duration and not find_column(name, sample.columns):
                raise InputError(f"{SOURCE} has no column {quoted(name)}, which the model tests")
        if self.wanted.cuts_streams and not choice.time:
            raise InputError(f"{SOURCE} has no times, which the model needs. Give --time")
        self.choice = choice


class JsonSplitter(Splitter):
    """The first record that has a case and an event settles which keys are read."""

    _keys: dict[str, str] | None = None  # for each column
    _awaits_time = False  # The first record may be one of those that have none.

    def split(self, lines: Lines, *, final: bool) -> Iterator[Table]:
        records, numbers = [], []
        for number, line in lines.numbered():
            try:
                if line and not line.isspace():
                    record = parse_record(line)
                    if not self._keys or (self._awaits_time and self._has_time(record)):
                        self._keys = self._settle(flattened(record))
                    records.append(record)
                    numbers.append(number)
            except (BadJson, InputError) as error:
                self.bad.append(BadLine(number, str(error)))
        if self._keys and records:
            columns = {name: _column(records, key) for name, key in self._keys.items()}
            # A record that has none of the keys must not pass for an empty row.
            frame = pl.DataFrame(columns | {"": np.ones(len(records), bool)})
            yield Table(SOURCE, "JSON Lines", frame, np.array(numbers))

    def _has_time(self, record: dict[str, Any]) -> bool:
        return all(_nested(record, name) is not None for name in self.wanted.time)

    def _settle(self, record: dict[str, str]) -> dict[str, str]:
        optional = [*self.wanted.attribute, *self.wanted.use, *self.wanted.start]
        if self.wanted.start:  # Either time may be absent.
            optional += self.wanted.time
        absent = [name for name in optional if not find_column(name, list(record))]
        record = record | dict.fromkeys(absent, "")
        sample = Records(SOURCE)
        sample.add(record, 1)
        frame = sample.table("JSON Lines").frame
        self.choose(frame)
        self._awaits_time = bool(self.wanted.time) and not (
            self.choice.time or self.wanted.file_order
        )
        used = {
            *self.choice.named_columns,
            *self.choice.attribute,
            *self.choice.start,
            self.choice.lifecycle,
        }
        used |= {find_column(name, frame.columns) for name in self.wanted.use}
        return {name: key for name, key in zip(frame.columns, record, strict=True) if name in used}


def _column(records: list[dict[str, Any]], key: str) -> pl.Series:
    lookup = _nested if "." in key else dict.get
    values = list(map(lookup, records, repeat(key)))
    kinds = set(map(type, values)) - {NoneType}
    if kinds in ({str}, {float}):
        with suppress(UnicodeError):
            return pl.Series(values, dtype=pl.String if str in kinds else pl.Float64)
    return from_objects(values)


def _nested(record: dict[str, Any], key: str) -> Any:
    """The value that `flattened` would give this key."""
    at = -1
    while key not in record and (at := key.find(".", at + 1)) >= 0:
        if type(inner := record.get(key[:at])) is dict:
            return _nested(inner, key[at + 1 :])
    return record.get(key)


class RawSplitter(Splitter):
    def __init__(self, wanted: LogSchema, options: Options, bad: list[BadLine]) -> None:
        super().__init__(wanted, options, bad)
        self._parser = LineParser(wanted, wanted.stamp)
        self.choice = replace(
            wanted,
            case="case" if self._parser.finds_cases else None,
            event=("event",),
            time=("time",) if self._parser.finds_times and not wanted.file_order else (),
        )

    def split(self, lines: Lines, *, final: bool) -> Iterator[Table]:
        table = self._parser.table(lines_of(lines.text, self.wanted), lines.first, SOURCE)
        self.n_unmatched += len(self._parser.unmatched)
        yield table
