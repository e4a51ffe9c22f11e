"""One line of a text log: its time, its case and its masked text. Batch and live both use it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from latchhmm.events.marks import PLAIN, line_marker
from latchhmm.events.recipe import Recipe, compiled
from latchhmm.events.templates import WILDCARD, masked
from latchhmm.events.timestamps import MONTHS

STAMP_WITHIN = 120  # characters from the start of a line
_MONTH = f"(?:{'|'.join(name[:3].title() for name in MONTHS)})[a-z]*"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9})?(?: [AP]M)?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d|[+-]\d\d| UTC| GMT)?"
_STAMPS = [
    re.compile(rf"(?<![\w.:/-])(?:{stamp})(?!\d)")
    for stamp in (
        rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}(?:[T_-]|,? +){_CLOCK}{_ZONE}",
        rf"\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]{_CLOCK}{_ZONE}",
        rf"{_MONTH} +\d\d?, \d{{4}} {_CLOCK}",
        rf"[A-Z][a-z]{{2}} {_MONTH} +\d\d? {_CLOCK}(?: [A-Z]{{3,4}})? \d{{4}}",
        rf"{_MONTH} +\d\d? {_CLOCK}",
        r"\d{4}-\d\d-\d\d[T _-]\d\d[.-]\d\d[.-]\d\d(?:\.\d{1,9})?",
        rf"\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d{_ZONE}",
        rf"\d{{8}}[T -]{_CLOCK}",
        r"(?:20)?\d\d[01]\d[0-3]\d[T ][0-2]\d[0-5]\d[0-5]\d",
        r"1\d{9}(?:\d{3}|\.\d{1,9})?",
        rf"[01]\d[-./][0-3]\d {_CLOCK}",
        _CLOCK,
    )
]
_TRACE = re.compile(
    r"\s|Caused by:|Traceback \(|During handling of|The above exception|\.\.\. \d+ "
    r"|[\w.$]+(?:Error|Exception)(?::|$)"
)


class RawLine(NamedTuple):
    case: str | None  # None if the pattern finds none
    text: str
    time: str | None
    mark: int


def find_stamp(lines: Sequence[str]) -> re.Pattern[str] | None:
    """The kind of timestamp that the lines carry: the commonest, and of those the leftmost."""
    heads = [line[:STAMP_WITHIN] for line in lines if line.strip() and not _TRACE.match(line)]
    starts = {
        stamp: [match.start() for head in heads if (match := stamp.search(head))]
        for stamp in _STAMPS
    }
    most = max(map(len, starts.values()))
    if not most or 4 * most < len(heads):
        return None
    common = [stamp for stamp in _STAMPS if len(starts[stamp]) >= 0.9 * most]
    return min(common, key=lambda stamp: sum(starts[stamp]) / len(starts[stamp]))


class LineParser:
    """The case id is the pattern's group `case`, or its first unnamed group, or all of it."""

    def __init__(self, recipe: Recipe, stamp: re.Pattern[str] | None) -> None:
        self.stamp = stamp
        self.mark_of = line_marker(recipe)
        self._pattern = None if recipe.pattern is None else compiled(recipe.pattern, "pattern")
        names = self._pattern.groupindex if self._pattern else {}
        n_groups = self._pattern.groups if self._pattern else 0
        unnamed = [group for group in range(1, n_groups + 1) if group not in names.values()]
        self._time_group = names.get("time")
        self._case_group = names.get(
            "case", unnamed[0] if unnamed else None if "time" in names else 0
        )
        self.finds_cases = self._pattern is not None and self._case_group is not None
        self.finds_times = stamp is not None or self._time_group is not None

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
        spans = [time_span] if time_span else []
        if case and match:
            spans.append(match.span(self._case_group or 0))
        text, limit = line, len(line)
        for start, end in sorted(spans, reverse=True):
            # A digit, so that the id takes along whatever is joined to it, as any number does.
            text, limit = f"{text[:start]}0{text[min(end, limit) :]}", start
        return RawLine(
            case if self.finds_cases else "",
            masked(text).removeprefix(f"{WILDCARD} "),
            line[time_span[0] : time_span[1]] if time_span else None,
            self.mark_of(line) if self.mark_of else PLAIN,
        )
