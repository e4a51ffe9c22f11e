"""A text log as a table: each line's case, its masked text, its time and its mark."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.case_ids import case_group
from latchhmm.reading.decoding.cells import as_shown
from latchhmm.reading.decoding.marks import PLAIN, line_marker
from latchhmm.reading.decoding.masking import (
    MOST_CHARACTERS,
    WILDCARD,
    has_codes,
    line_version,
    masker,
)
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema, compiled
from latchhmm.reading.times.shapes import SAME_DIGITS
from latchhmm.reading.times.stamps import (
    IN_JSON,
    REST,
    STAMPS,
    finder_for,
    stamp_finder,
    stamp_reach,
)
from latchhmm.words import Tally

SAMPLE_LINES = 200
UNEXPLAINED = 0.01  # the share of lines that may be joined or left out without a warning
_PREAMBLE = 20  # characters before a time, such as a padded level, that are not yet a message
_LONGEST_TRACE = 5000  # lines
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
_HAS_CLOCK = re.compile(r"\d:\d\d|\d{10}")
# A web server's log in the W3C's format starts with lines such as `#Fields: date time sc-status`.
_DIRECTIVE = re.compile(r"#(?:Software|Version|Date|Start-Date|End-Date|Remark|Fields): ")
_FIELD = re.compile(r'"[^"]*"|\S+')
_REQUEST_FIELDS = ("cs-method",), ("cs-uri-stem", "cs-uri"), ("sc-status",)
_Row = tuple[str, str, str | None, int]


def wants_lines(schema: LogSchema) -> bool:
    return schema.raw or (schema.pattern is not None and schema.message is None)


def find_stamp(lines: Iterable[str], schema: LogSchema) -> str | None:
    """The kind of timestamp that the lines carry: the commonest, and of those the leftmost."""
    version = line_version(schema)
    usual = schema.stamp
    filled = [line for line in lines if line.strip()]
    entries = [line for line in filled if not _TRACE.match(line)] or filled
    likely = [line for line in entries if _HAS_CLOCK.search(line)]
    probes = entries[::7] + entries[-20:] + (likely[:5] if version >= 3 else [])
    starts: dict[str, list[int]] = {}
    for kind in dict.fromkeys([usual, *STAMPS] if usual else STAMPS):
        search = stamp_finder(kind, max(version, 2)).search
        reach = stamp_reach(kind)
        # Most kinds are in no line at all.
        if (kind != IN_JSON or version >= 3) and any(search(line, 0, reach) for line in probes):
            starts[kind] = [match.start() for line in entries if (match := search(line, 0, reach))]
            if starts[kind] == [0] * len(
                entries
            ):  # None can do better, and each is slow to compile.
                break
    most = max(map(len, starts.values()), default=0)
    common = [kind for kind in STAMPS if len(starts.get(kind, ())) >= max(0.9 * most, 1)]
    if not common:
        return None
    best = usual if usual in common else min(common, key=lambda kind: np.mean(starts[kind]))
    if 4 * most >= len(entries):
        return best
    # A few stamps that lead their lines stand among long traces, unless the cases are elsewhere.
    search = compiled(schema.pattern or "$^", "pattern").search
    are_leading = np.median(starts[best]) <= _PREAMBLE
    is_among_traces = are_leading and sum(bool(search(line)) for line in entries) <= 2 * most
    return best if version >= 3 and is_among_traces else None


def lines_of(data: bytes, schema: LogSchema) -> list[str]:
    return (data.decode() if line_version(schema) == 1 else as_shown(data.decode())).split("\n")


def read_raw(data: bytes, name: str, schema: LogSchema, first_line: int) -> Table:
    lines = lines_of(data, schema)
    parser = LineParser(schema, find_stamp(lines[:SAMPLE_LINES], schema))
    if not parser.finds_times and line_version(schema) >= 3:  # It may start within a long trace.
        clocks = (i for i, line in enumerate(lines[:_LONGEST_TRACE]) if _HAS_CLOCK.search(line))
        parser = LineParser(schema, find_stamp(lines[next(clocks, 0) :][:SAMPLE_LINES], schema))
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
        if lost:
            table.remarks.notes.append(Tally(len(lost), "line", fate))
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
    """A line with no time of its own goes on from the one above, as in a stack trace."""

    def __init__(self, schema: LogSchema, stamp: str | None) -> None:
        self._kind = stamp
        self._reach = stamp_reach(stamp)
        self._version = line_version(schema)
        self._stamp = stamp_finder(stamp, self._version, with_rest=True) if stamp else None
        if stamp in (None, "clock") and "%" in (schema.time_format or "") and self._version > 1:
            self._stamp = finder_for(str(schema.time_format))
        self._mask = masker(schema)
        self._mark_of = line_marker(schema)
        self._keep = schema.keep
        self._fields = schema.fields
        self._pattern = None if schema.pattern is None else compiled(schema.pattern, "pattern")
        self._time_group = self._pattern.groupindex.get("time") if self._pattern else None
        self._case_group = case_group(self._pattern) if self._pattern else None
        self.finds_cases = self._case_group is not None
        self.finds_times = self._stamp is not None or self._time_group is not None
        self.joined: list[int] = []  # the numbers of such lines in the latest table
        self.unmatched: list[int] = []
        self._above: _Row | None = None
        self._time_leads = False  # whether the last time was the first thing on its line
        self._layouts: dict[tuple[bytes, int, int, int, int, int], tuple[int, str]] = {}

    def table(self, lines: list[str], first_line: int, name: str) -> Table:
        """The rows of these lines, which go on from those of the last call."""
        cells: list[str | int | None] = []
        numbers = []
        above = self._above
        self.joined, self.unmatched = [], []
        for number, line in enumerate(lines, first_line):
            if not line or line.isspace() or (line[0] == "#" and self._is_directive(line)):
                continue
            if row := self._parse(line):
                above = row = row if row[0] or not self.finds_cases else None
            elif above:
                self.joined.append(number)
                if self._mark_of and above[3] == PLAIN and (mark := self._mark_of(line)) > PLAIN:
                    above = (*above[:3], mark)  # An ending may be named in a trace.
                    # If the line above has gone already, the ending is an event of its own.
                    if cells:
                        cells[-1] = mark
                    else:
                        row = above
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
        return replace(table, is_raw=True, has_columns=False, stamp=self._kind, fields=self._fields)

    def _is_directive(self, line: str) -> bool:
        if self._version < 3 or not _DIRECTIVE.match(line):
            return False
        if line.startswith("#Fields: "):
            names = tuple(line.lower().split()[1:])
            self._fields = names if "sc-status" in names else ()
        return True

    def _only_mentions(self, line: str, start: int, has_case: bool) -> bool:
        """Whether the time at `start` is one that a trace or a quoted query merely holds."""
        if _TRACE.match(line) and start > _PREAMBLE:
            return True
        is_within = start > _PREAMBLE or line[start - 1] == "'"
        return self._version >= 3 and is_within and not has_case

    def _request(self, line: str, stamp: str) -> tuple[str, str | None]:
        """Its method, route and status, since the other fields would only multiply the
        templates; and its time, which the format has in UTC."""
        cells = dict(zip(self._fields, _FIELD.findall(line), strict=False))
        method, route, status = (
            next((cells[name] for name in names if name in cells), "") for names in _REQUEST_FIELDS
        )
        if "date" in cells and "time" in cells:
            stamp = f"{cells['date']} {cells['time']}"
        return self._mask(f"{method} {route} status={status}"), f"{stamp}Z" if stamp else None

    def _parse(self, line: str) -> _Row | None:
        match = self._pattern.search(line) if self._pattern else None
        case = match[self._case_group] if match and self._case_group is not None else ""
        first, last = match.span(self._case_group or 0) if case and match else (0, 0)
        start = middle = end = 0  # of the time, of its rest, and of all
        if self._time_group is not None:
            if match and (rest := REST.match(line, match.end(self._time_group))):
                start = match.start(self._time_group)
                (middle, end) = rest.span()
        elif self._stamp and (stamp := self._stamp.search(line, 0, self._reach)):
            (start, middle) = stamp.span(1)
            end = stamp.end()
            if start > 1 and self._time_leads and self._only_mentions(line, start, bool(case)):
                return None
            self._time_leads = start <= 1
        if end <= 0 and (_TRACE.match(line) or (self.finds_times and not case)):
            return None
        mark = self._mark_of(line) if self._mark_of else PLAIN
        if self._fields:
            return case, *self._request(line, line[start:middle]), mark
        # Most lines differ from an earlier one only in their digits, and are masked as it was.
        key = line.encode().translate(SAME_DIGITS), start, middle, end, first, last
        cut, event = self._layouts.get(key) or (-1, "")
        if not event:
            if is_new := cut < 0:
                cut = self._cut(line, start, middle, end)
            text = self._blanked(line, start, cut, first, last, 0 <= start < end)
            event = self._mask(text).removeprefix(_LEADING_WILDCARD)
            if is_new and not self._keep and len(line) <= MOST_CHARACTERS:
                if len(self._layouts) == _MOST_LAYOUTS:
                    self._layouts.clear()
                self._layouts[key] = cut, event if self._version == 1 or not has_codes(text) else ""
        return case, event, line[start:end] or None, mark

    def _cut(self, line: str, start: int, middle: int, end: int) -> int:
        """Where the message starts: after the time, and any host that syslog has put there."""
        if self._version == 1:
            return middle
        if 0 <= start < end and (host := _HOST.match(line, end)):
            is_syslog = host["process"] or self._kind == "syslog" or line[start:end][10:11] == "T"
            if is_syslog and not any(re.search(keep, host[0]) for keep in self._keep):
                return host.end()
        return end

    def _blanked(self, line: str, start: int, cut: int, first: int, last: int, timed: bool) -> str:
        """With digits in place of the time and of the case."""
        blank = "0" if self._version == 1 else "000000"  # Fewer could pass for a code.
        if not (timed and last):
            return f"{line[: start + first]}{blank}{line[cut + last :]}" if timed or last else line
        if first < start:
            return f"{line[:first]}{blank}{line[last:start]}{blank}{line[max(cut, last) :]}"
        return f"{line[:start]}{blank}{line[cut:first]}{blank}{line[max(cut, last) :]}"
