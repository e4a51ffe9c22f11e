"""One line of a text log: its time, its case and its masked text. Batch and live both use it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from latchhmm.reading.marks import PLAIN, line_marker
from latchhmm.reading.schema import LogSchema, compiled
from latchhmm.reading.stamps import STAMP_WITHIN, STAMPS
from latchhmm.reading.templates import WILDCARD, masked

_LEADING_WILDCARD = f"{WILDCARD} "
_TRACE = re.compile(
    r"\s|Caused by:|Traceback \(|During handling of|The above exception|\.\.\. \d+ "
    r"|[\w.$]+(?:Error|Exception)(?::|$)"
)


class RawLine(NamedTuple):
    case: str | None  # None if the pattern finds none
    text: str
    time: str | None
    mark: int


def find_stamp(lines: Sequence[str], usual: str | None = None) -> str | None:
    """The kind of timestamp that the lines carry: the commonest, and of those the leftmost."""
    heads = [line[:STAMP_WITHIN] for line in lines if line.strip() and not _TRACE.match(line)]
    starts = {
        kind: [match.start() for head in heads if (match := stamp.search(head))]
        for kind, stamp in STAMPS.items()
    }
    most = max(map(len, starts.values()))
    if not most or 4 * most < len(heads):
        return None
    common = [kind for kind in STAMPS if len(starts[kind]) >= 0.9 * most]
    leftmost = min(common, key=lambda kind: sum(starts[kind]) / len(starts[kind]))
    return usual if usual in common else leftmost


class LineParser:
    """The case id is the pattern's group `case`, or its first unnamed group, or all of it."""

    def __init__(self, schema: LogSchema, stamp: str | None) -> None:
        self.stamp = STAMPS[stamp] if stamp else None
        self.mark_of = line_marker(schema)
        self._pattern = None if schema.pattern is None else compiled(schema.pattern, "pattern")
        names = self._pattern.groupindex if self._pattern else {}
        n_groups = self._pattern.groups if self._pattern else 0
        unnamed = [group for group in range(1, n_groups + 1) if group not in names.values()]
        self._time_group = names.get("time")
        self._case_group = names.get(
            "case", unnamed[0] if unnamed else None if "time" in names else 0
        )
        self.finds_cases = self._pattern is not None and self._case_group is not None
        self.finds_times = stamp is not None or self._time_group is not None

    def mark_below(self, above: RawLine, line: str) -> int:
        """The mark of `above` once `line` has joined it: an ending may be named in a trace."""
        if self.mark_of is None or above.mark != PLAIN:
            return above.mark
        return max(self.mark_of(line), PLAIN)

    def parse(self, line: str) -> RawLine | None:
        """None for a line that goes on from the one above, as in a stack trace."""
        match = self._pattern.search(line) if self._pattern else None
        if self._time_group is not None:
            time_span = match.span(self._time_group) if match else None
        else:
            stamp = self.stamp.search(line, 0, STAMP_WITHIN) if self.stamp else None
            time_span = stamp.span() if stamp else None
        case = match[self._case_group] if match and self._case_group is not None else None
        if time_span is None and (_TRACE.match(line) or (self.finds_times and not case)):
            return None
        # A digit stands in, so that an id takes along whatever is joined to it, as a number does.
        text = line
        if time_span and case and match:
            first, last = time_span, match.span(self._case_group or 0)
            if last < first:
                first, last = last, first
            end = last[1] if last[1] > first[1] else first[1]
            text = f"{line[: first[0]]}0{line[first[1] : last[0]]}0{line[end:]}"
        elif span := time_span or (case and match and match.span(self._case_group or 0)):
            text = f"{line[: span[0]]}0{line[span[1] :]}"
        fields = (
            case if self.finds_cases else "",
            masked(text).removeprefix(_LEADING_WILDCARD),
            line[time_span[0] : time_span[1]] if time_span else None,
            self.mark_of(line) if self.mark_of else PLAIN,
        )
        return tuple.__new__(RawLine, fields)  # Skips a Python call, on every line of a log.
