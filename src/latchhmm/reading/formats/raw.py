"""A text log as a table: each line's case, its masked text, its time and its mark."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import as_shown
from latchhmm.reading.decoding.marks import PLAIN, line_marker
from latchhmm.reading.decoding.masking import (
    MOST_CHARACTERS,
    WILDCARD,
    has_codes,
    has_first_masking,
    masker,
)
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema, compiled
from latchhmm.reading.times.shapes import SAME_DIGITS
from latchhmm.reading.times.stamps import REST, STAMP_WITHIN, STAMPS, finder_for, stamp_finder
from latchhmm.words import Tally

SAMPLE_LINES = 200
UNEXPLAINED = 0.01  # the share of lines that may be joined or left out without a warning
_PREAMBLE = 20  # characters before a time, such as a padded level, that are not yet a message
_MOST_LAYOUTS = 2**16
_LEADING_WILDCARD = f"{WILDCARD} "
_TRACE = re.compile(
    r"\s|Caused by:|Traceback \(|During handling of|The above exception|\.\.\. \d+ "
    r"|[\w.$]+(?:Error|Exception)(?::|$)"
)
# Syslog puts the host between the time and the program, whose process may follow in brackets.
_HOST = re.compile(
    r" (?!(?i:trace|debug|info|notice|warn|warning|error|fatal) )[\w.-]+"
    r"(?= [\w./()-]+(?:(?P<process>(?: \w+){0,2}\[\d+\])(?: \(\S+\))?|(?<!ed)(?<!ing)(?<!rror)): "
    r"| \S+ (?:\d+|-) \S+ [-\[])"
)
_Row = tuple[str, str, str | None, int]


def find_stamp(lines: Iterable[str], usual: str | None = None) -> str | None:
    """The kind of timestamp that the lines carry: the commonest, and of those the leftmost."""
    heads = [line[:STAMP_WITHIN] for line in lines if line.strip()]
    heads = [head for head in heads if not _TRACE.match(head)] or heads
    starts: dict[str, list[int]] = {kind: [] for kind in STAMPS}
    for kind in dict.fromkeys([usual, *STAMPS] if usual else STAMPS):
        search = stamp_finder(kind).search
        if any(map(search, heads[::7] + heads[-20:])):  # Most kinds are in no line at all.
            starts[kind] = [match.start() for head in heads if (match := search(head))]
        if starts[kind] == [0] * len(heads):  # None can do better, and each is slow to compile.
            break
    most = max(map(len, starts.values()))
    if not most or 4 * most < len(heads):
        return None
    common = [kind for kind in STAMPS if len(starts[kind]) >= 0.9 * most]
    leftmost = min(common, key=lambda kind: sum(starts[kind]) / len(starts[kind]))
    return usual if usual in common else leftmost


def lines_of(data: bytes, schema: LogSchema) -> list[str]:
    return (data.decode() if has_first_masking(schema) else as_shown(data.decode())).split("\n")


def read_raw(data: bytes, name: str, schema: LogSchema, first_line: int) -> Table:
    lines = lines_of(data, schema)
    parser = LineParser(schema, find_stamp(lines[:SAMPLE_LINES], schema.stamp))
    if not parser.finds_cases and not schema.cuts_streams:
        raise InputError(
            f"{name} is a text log with no columns. Give --pattern REGEX to find the case id in "
            "a line, or --window or --gap to cut it into cases by time. If each line is a whole "
            "sequence, give --input-format sequences"
        )
    table = parser.table(lines, first_line, name)
    for lost, fate, cure in (
        (parser.joined, "joined to the line above", "For another kind of time, give --pattern"),
        (parser.unmatched, "with no case left out", "If they matter, change --pattern"),
    ):
        odd = [number for number in lost if not _is_in_trace(lines, number - first_line)]
        table.remarks.notes += [Tally(len(lost), "line", fate)] * bool(lost)
        if len(odd) > UNEXPLAINED * len(table.lines):
            first = f" (first: {table.place(odd[0])}). {cure}"
            after = f"{fate} that no stack trace explains"
            table.remarks.warnings.append(Tally(len(odd), "line", after, "", first))
    return table


def _is_in_trace(lines: list[str], at: int) -> bool:
    """Every language's traces have lines of their own, beside those that are indented."""
    reach = int(not re.search(r"\d:\d", lines[at]))  # Those have no time.
    around = (line for line in lines[max(at - reach, 0) : at + reach + 1] if line.strip())
    return any(_TRACE.match(line) or line.startswith("#") for line in around)


def last_entry(data: bytes) -> int:
    """Where the last line starts that is no part of a stack trace."""
    end = len(data)
    while end > len(data) - limits.LINE_BYTES and (start := data.rfind(b"\n", 0, end - 1) + 1):
        if not _TRACE.match(data[start:end].decode(errors="ignore")):
            return start
        end = start
    return len(data)


class LineParser:
    """The case id is the pattern's group `case`, or its first unnamed group, or all of it.

    A line with no time of its own goes on from the one above, as in a stack trace.
    """

    def __init__(self, schema: LogSchema, stamp: str | None) -> None:
        self._kind, self._is_version_1 = stamp, has_first_masking(schema)
        self._stamp = stamp_finder(stamp, self._is_version_1, with_rest=True) if stamp else None
        if (
            stamp in (None, "clock")
            and "%" in (schema.time_format or "")
            and not self._is_version_1
        ):
            self._stamp = finder_for(str(schema.time_format))
        self._mask, self._mark_of, self._keep = masker(schema), line_marker(schema), schema.keep
        self._pattern = None if schema.pattern is None else compiled(schema.pattern, "pattern")
        names = self._pattern.groupindex if self._pattern else {}
        n_groups = self._pattern.groups if self._pattern else 0
        unnamed = [group for group in range(1, n_groups + 1) if group not in names.values()]
        self._time_group = names.get("time")
        self._case_group = names.get("case", next(iter(unnamed), None if "time" in names else 0))
        self.finds_cases = self._pattern is not None and self._case_group is not None
        self.finds_times = self._stamp is not None or self._time_group is not None
        self.joined: list[int] = []  # the numbers of such lines in the latest table
        self.unmatched: list[int] = []
        self._above: _Row | None = None
        self._time_leads = False  # whether the last time was the first thing on its line
        self._layouts: dict[tuple[bytes, int, int, int, int, int], tuple[int, str]] = {}

    def table(self, lines: list[str], first_line: int, name: str) -> Table:
        """The rows of these lines, which go on from those of the last call."""
        cells: list[str | int | None] = []
        numbers, above = [], self._above
        self.joined, self.unmatched = [], []
        for number, line in enumerate(lines, first_line):
            if not line or line.isspace():
                continue
            if row := self._parse(line):
                above = row = row if row[0] or not self.finds_cases else None
            elif above:
                self.joined.append(number)
                if self._mark_of and above[3] == PLAIN and (mark := self._mark_of(line)) > PLAIN:
                    above = (*above[:3], mark)  # An ending may be named in a trace.
                    # If the line above has gone already, the ending is an event of its own.
                    cells[-1:], row = ([mark], None) if cells else ([], above)
            if row:
                cells += row
                numbers.append(number)
            elif not above:
                self.unmatched.append(number)
        self._above = above
        wanted = {"case": self.finds_cases, "event": True, "time": self.finds_times, "mark": True}
        columns = [
            pl.Series(role, cells[i::4], pl.Int32 if role == "mark" else pl.String)
            for i, role in enumerate(wanted)
            if wanted[role]
        ]
        table = Table(name, "raw lines", pl.DataFrame(columns), np.array(numbers, np.int64))
        table.is_raw, table.has_columns, table.stamp = True, False, self._kind
        return table

    def _parse(self, line: str) -> _Row | None:
        match = self._pattern.search(line) if self._pattern else None
        case = match[self._case_group] if match and self._case_group is not None else ""
        first, last = match.span(self._case_group or 0) if case and match else (0, 0)
        start = middle = end = 0  # of the time, of its rest, and of all
        if self._time_group is not None:
            if match and (rest := REST.match(line, match.end(self._time_group))):
                start, (middle, end) = match.start(self._time_group), rest.span()
        elif self._stamp and (stamp := self._stamp.search(line, 0, STAMP_WITHIN)):
            (start, middle), end = stamp.span(1), stamp.end()
            if start > _PREAMBLE and self._time_leads and _TRACE.match(line):
                return None  # A date that a stack trace mentions is not when it was written.
            self._time_leads = start <= 1
        if end <= 0 and (_TRACE.match(line) or (self.finds_times and not case)):
            return None
        # Most lines differ from an earlier one only in their digits, and are masked as it was.
        key = line.encode().translate(SAME_DIGITS), start, middle, end, first, last
        cut, event = self._layouts.get(key) or (-1, "")
        if not event:
            is_new, cut = cut < 0, self._cut(line, start, middle, end) if cut < 0 else cut
            text = self._blanked(line, start, cut, first, last, 0 <= start < end)
            event = self._mask(text).removeprefix(_LEADING_WILDCARD)
            if is_new and not self._keep and len(line) <= MOST_CHARACTERS:
                if len(self._layouts) == _MOST_LAYOUTS:
                    self._layouts.clear()
                self._layouts[key] = cut, event if self._is_version_1 or not has_codes(text) else ""
        return case, event, line[start:end] or None, self._mark_of(line) if self._mark_of else PLAIN

    def _cut(self, line: str, start: int, middle: int, end: int) -> int:
        """Where the message starts: after the time, and any host that syslog has put there."""
        if self._is_version_1:
            return middle
        if 0 <= start < end and (host := _HOST.match(line, end)):
            is_syslog = host["process"] or self._kind == "syslog" or line[start:end][10:11] == "T"
            if is_syslog and not any(re.search(keep, host[0]) for keep in self._keep):
                return host.end()
        return end

    def _blanked(self, line: str, start: int, cut: int, first: int, last: int, timed: bool) -> str:
        """With digits in place of the time and of the case."""
        blank = "0" if self._is_version_1 else "000000"  # Fewer could pass for a code.
        if not (timed and last):
            return f"{line[: start + first]}{blank}{line[cut + last :]}" if timed or last else line
        if first < start:
            return f"{line[:first]}{blank}{line[last:start]}{blank}{line[max(cut, last) :]}"
        return f"{line[:start]}{blank}{line[cut:first]}{blank}{line[max(cut, last) :]}"
