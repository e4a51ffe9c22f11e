"""What turns whole lines into cells, and the two simple kinds: JSON Lines and raw text."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.events.columns import choose_columns
from latchhmm.events.formats.jsonl import BadJson, flattened, parse_json, read_flat
from latchhmm.events.formats.table import Records
from latchhmm.events.live.lines import BadLine, Lines
from latchhmm.events.options import Options
from latchhmm.events.rawlines import LineParser, RawLine
from latchhmm.events.recipe import Recipe

SOURCE = "the input"


class Cells(NamedTuple):
    frame: pl.DataFrame
    lines: np.ndarray  # (rows,)
    choice: Recipe  # names the frame's columns
    marks: np.ndarray | None = None  # (rows,) for raw lines


class Splitter(ABC):
    choice: Recipe
    header: str | None = None
    is_settled = True
    n_unmatched = 0

    def __init__(self, wanted: Recipe, options: Options, bad: list[BadLine]) -> None:
        self.wanted, self.options, self.bad = wanted, options, bad

    @abstractmethod
    def split(self, lines: Lines, *, final: bool) -> Iterator[Cells]:
        """Add to `bad` the lines that cannot be split."""

    def choose(self, sample: pl.DataFrame) -> None:
        given = self.options.settings
        choice = choose_columns(sample, self.wanted, given, SOURCE, find_label=False)
        if self.wanted.cuts_streams and not choice.time:
            raise InputError(f"{SOURCE} has no times, which the model needs. Give --time")
        self.choice = choice


class JsonSplitter(Splitter):
    """The first record that has a case and an event settles which keys are read."""

    _keys: list[str] | None = None

    def split(self, lines: Lines, *, final: bool) -> Iterator[Cells]:
        table = self._keys and read_flat(lines.text, SOURCE)
        if table and self._keys and set(self._keys) <= set(table.frame.columns):
            yield Cells(table.frame, table.lines + (lines.first - 1), self.choice)
            return
        records = Records(SOURCE)
        for number, line in lines.numbered():
            try:
                if line.strip():
                    record = flattened(parse_json(line))
                    keys = self._keys or self._settle(record)
                    # The filler keeps a record with none of the keys from passing as blank.
                    records.add({key: record.get(key, "") for key in keys} | {"": "."}, number)
            except (BadJson, InputError) as error:
                self.bad.append(BadLine(number, str(error)))
        if records.lines:
            table = records.table("JSON Lines")
            yield Cells(table.frame, table.lines, self.choice)

    def _settle(self, record: dict[str, str]) -> list[str]:
        sample = Records(SOURCE)
        sample.add(dict.fromkeys(self.wanted.attribute, "") | record, 1)
        frame = sample.table("JSON Lines").frame
        self.choose(frame)
        keys = dict.fromkeys(self.wanted.attribute) | record
        choice = self.choice
        used = {*choice.named_columns, *choice.attribute, choice.lifecycle}
        self._keys = [key for key, name in zip(keys, frame.columns, strict=True) if name in used]
        return self._keys


class RawSplitter(Splitter):
    def __init__(self, wanted: Recipe, options: Options, bad: list[BadLine]) -> None:
        super().__init__(wanted, options, bad)
        self._parser = parser = LineParser(wanted, wanted.stamp)
        self._above: RawLine | None = None
        self.choice = replace(
            wanted,
            case="case" if parser.finds_cases else None,
            event=("text",),
            time=("time",) if parser.finds_times and not wanted.file_order else (),
        )

    def split(self, lines: Lines, *, final: bool) -> Iterator[Cells]:
        parser, above = self._parser, self._above
        rows, numbers = [], []
        for number, line in lines.numbered():
            if not line or line.isspace():
                continue
            if row := parser.parse(line):
                above = row = row if row.case or not parser.finds_cases else None
            elif above and (mark := parser.mark_below(above, line)) != above.mark:
                # The line above has been scored already, so the ending is an event of its own.
                above = row = above._replace(mark=mark)
            self.n_unmatched += not above
            if row:
                rows.append(row)
                numbers.append(number)
        self._above = above
        if rows:
            *columns, marks = zip(*rows, strict=True)
            frame = pl.DataFrame(
                columns, dict.fromkeys(RawLine._fields[:3], pl.String), orient="col"
            )
            yield Cells(frame, np.array(numbers), self.choice, np.array(marks, np.int32))
