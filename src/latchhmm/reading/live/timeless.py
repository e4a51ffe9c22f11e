"""A live row with no time waits for the next row of its case, and takes its time."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from latchhmm.reading.decoding.coding import as_strings
from latchhmm.reading.decoding.rows import Rows
from latchhmm.reading.formats.table import Table
from latchhmm.reading.live.lines import BadLine

MOST_WAITING = 100_000  # cases

Waiting = dict[str, list[tuple[int, dict[str, Any]]]]  # for each case, lines and their cells


class TimelessRows:
    def __init__(self, bad: list[BadLine]) -> None:
        self._bad = bad
        self.waiting: Waiting = {}

    def placed(self, rows: Rows) -> Table | None:
        """The rows' table, with those that waited for one of its rows put before that, under its
        line. None if there are none. Its own rows with no time start to wait."""
        if not self.waiting and not rows.is_timeless.any():
            return None
        table, choice = rows.stack.tables[0], rows.stack.choices[0]
        frame = pl.DataFrame([as_strings(column).alias(column.name) for column in table.frame])
        released, places = [], []
        for row, case in enumerate(rows.stack.ids):
            if rows.is_timeless[row]:
                held = int(table.lines[row]), frame.row(row, named=True)
                self.waiting.setdefault(case, []).append(held)
            elif case in self.waiting and rows.usable[row]:
                cells = frame.row(row, named=True)
                time = {name: cells[name] for name in choice.time}
                time |= {name: cells[name] for name in choice.start if not any(time.values())}
                for _, own in self.waiting.pop(case):
                    released.append(own | time)
                    places.append(row)
        self.give_up(MOST_WAITING)
        if not released:
            return None
        frame = pl.concat([pl.from_dicts(released, frame.schema), frame])
        source = np.append(places, np.arange(len(table.lines)))
        order = np.argsort(source, kind="stable")
        return replace(table, frame=frame[order], lines=table.lines[source[order]])

    def give_up(self, n_kept: int = 0) -> None:
        """Report the rows of all but the latest cases as bad."""
        while len(self.waiting) > n_kept:
            for line, _ in self.waiting.pop(next(iter(self.waiting))):
                self._bad.append(BadLine(line, "no time, and no later row of its case has one"))
