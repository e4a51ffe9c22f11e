"""Which column plays which part. It needs only the names and a few rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.decoding.case_ids import IN_MESSAGE, WHOLE_FILE
from latchhmm.reading.decoding.cells import MISSING, as_number, tidy
from latchhmm.reading.decoding.coding import texts
from latchhmm.reading.decoding.marks import (
    COMPLETE,
    FAILED,
    SUCCEEDED,
    UNFINISHED,
    UNFINISHED_IN_XES,
)
from latchhmm.reading.formats.header import (
    ORDER_NAME,
    POSSIBLE_NAMES,
    USUAL_NAMES,
    known_keys,
    name_key,
)
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.columns import completed, time_by_content
from latchhmm.reading.times.intervals import are_two_times, find_interval, is_completion, is_start
from latchhmm.reading.times.parts import bare_clock_of, share_of_dates
from latchhmm.reading.times.seconds import ONE_DAY
from latchhmm.words import flag, listed, quoted

SAMPLE_ROWS = 200
FLATTEN = "holds JSON. To use what is in it, give each of its keys a column of its own"
_OTHER_TIMES = " (twice for a start and a completion), or --no-time to keep the order of the file"
_RUNS = 20
_ROWS_OF_CASES = 20_000  # The sample is too thin to show what happens within a case.
ROLES = (
    "case",
    "event",
    "time",
    "label",
    "attribute",
    "output",
    "lifecycle",
    "order",
    "group",
    "start",
)
_SURELY_EVENT = re.compile("conceptname|activity|event$|eventname")


class EventColumnError(InputError):
    """It cannot be told which column holds the events, if any does."""


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    """A few runs of rows from all over. Single rows at even steps could miss every second kind."""
    starts = range(0, len(frame), max(len(frame) // _RUNS + 1, SAMPLE_ROWS // _RUNS))
    runs = [frame.slice(start, SAMPLE_ROWS // _RUNS) for start in starts]
    return frame if len(frame) <= SAMPLE_ROWS else pl.concat(runs)


def choose_columns(
    table: Table,
    wanted: LogSchema,
    given: Collection[str],
    *,
    find_label: bool,
    modelled: Sequence[str] = (),
) -> LogSchema:
    """`wanted`, with its columns named as `table` names them, and the open ones worked out.

    A setting in `given` came from the user and must be there. Any other is remembered from
    another file, whose usual name for a role may differ from this one's.
    """
    chooser = _Chooser(table.frame, wanted, given, table.name)
    # Named columns first, so that none of them is guessed for another role.
    found = {role: chooser.named(role) for role in ("message", *ROLES)}
    if found["message"] and found["event"][-1:] != found["message"]:
        found["event"] = (
            *(n for n in found["event"] if n != found["message"][0]),
            *found["message"],
        )
    if modelled:  # Beside an HMM's outputs, a `step` or a `state` is no input.
        chooser.set_aside([*modelled, "step", "state"])
    found["case"] = found["case"] or chooser.guess_case()
    is_guessed = not found["event"]
    found["event"] = found["event"] or chooser.guess_event(found["case"])
    if not found["lifecycle"] and (is_guessed or wanted.lifecycle):
        found["lifecycle"] = chooser.guess_lifecycle(found["case"], found["event"])
    if modelled:
        found["case"] = found["case"] or (WHOLE_FILE,)
        found["event"] = found["event"] or found["case"]
    needed = ("event",) if wanted.cuts_streams else ("case", "event")
    if missing := [role for role in needed if not found[role]]:
        error = EventColumnError if "event" in missing else InputError
        raise error(
            f"{table.name}: cannot tell which column holds the {' and which the '.join(missing)}. "
            f"Give {' and '.join(map(flag, missing))}, from: {listed(table.frame.columns, 30)}."
            + _hint(table, missing, chooser.constant)
        )
    found["label"] = (found["label"] or chooser.guess("label")) if find_label else ()
    if wanted.file_order:
        found["time"] = found["start"] = ()
    elif "time" in given and are_two_times(chooser.sample, found["time"]):
        found["start"], found["time"] = found["time"][:1], found["time"][1:]
    elif not found["start"] and (interval := chooser.guess_interval(found["time"], found["case"])):
        found["start"], found["time"] = interval
    else:
        found["time"] = chooser.whole_time(found["time"])
    if found["time"] and not found["order"]:
        found["order"] = chooser.guess_order()
    several = ("event", "time", "start", "attribute")
    settings: dict[str, Any] = {r: n if r in several else _one(n) for r, n in found.items()}
    if len(found["time"]) > 1 and not wanted.bare_clock:
        settings["bare_clock"] = bare_clock_of(table.frame[found["time"][-1]])
    return replace(wanted, **settings)


def _hint(table: Table, missing: list[str], constant: list[str]) -> str:
    if constant:
        return f" Column {quoted(constant[0])} never changes within a case."
    if missing == ["case"]:
        return " A log with no cases needs --window or --gap."
    top = {cell for column in table.frame.head(SAMPLE_ROWS).select(cs.string()) for cell in column}
    if table.separator and 2 * len(top.intersection(table.header)) >= len(set(table.header)):
        separator = "tab" if table.separator == "\t" else quoted(table.separator)
        return (
            " If there is no header and each line is a whole sequence, give "
            f"--input-format sequences --separator {separator}."
        )
    if len(missing) == 1 and find_column("message", table.frame.columns):
        return " For a column of free text, give --message."
    if len(missing) > 1 and table.kind.startswith("JSON") and len(table.frame) == 1:
        return " JSON must hold a list of objects, one for each event."
    steps = [c for c in table.frame.head(SAMPLE_ROWS) if c.name[-1].isdigit() or share_of_dates(c)]
    if len(missing) > 1 or len(steps) > 1:
        return " A table with a column for each step needs melting into one event a row."
    return ""


def with_shape_hint(message: str, table: Table) -> str:
    """To a message that a column is lacking, add where it may be hiding."""
    if table.inner_list:
        hint = (
            f"Its records hold further lists of records, under {quoted(table.inner_list)}. If "
            "those are the events, flatten the file to one of them a line, as jq can"
        )
    elif names := [c.name for c in table.frame.head(SAMPLE_ROWS) if holds_json(c)]:
        hint = f"Column {quoted(names[0])} {FLATTEN}"
    else:
        return message
    return f"{message.rstrip('.')}. {hint}"


def holds_json(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    filled = cells.filter(~cells.is_in([*MISSING, "{}", "[]"]))
    return 2 * filled.str.contains(r"""^\s*(\[\s*)?\{\s*["']""").sum() > len(filled)


def as_remembered(choice: LogSchema, remembered: LogSchema) -> LogSchema:
    """Symbols keep the spelling of the columns that a model knows."""
    known = list(dict.fromkeys([*remembered.attribute, *remembered.bins]))
    return replace(
        choice,
        event=tuple(find_column(name, known) or name for name in choice.event),
        attribute=tuple(find_column(name, known) or name for name in choice.attribute),
        output=choice.output and (find_column(choice.output, known) or choice.output),
    )


def holds_stages(
    frame: pl.DataFrame,
    sample: pl.Series,
    case: Sequence[str],
    event: Sequence[str],
    *,
    surely: bool,
) -> bool:
    """Whether a column's values are those of a lifecycle, such as `start` and `complete`."""
    values = {text.lower() for text in texts(sample).values} if sample.dtype == pl.String else set()
    values -= {"unknown", *map(str.lower, MISSING)}
    if values <= {*COMPLETE, *UNFINISHED_IN_XES} and len(values) > 1 and values & {*COMPLETE}:
        return varies(frame, [sample.name], case) or not varies(frame, event, case)
    words = values if surely else {value.rpartition("_")[2] for value in values} | values
    known = words & {*COMPLETE, *SUCCEEDED, *UNFINISHED}
    if len(known) < 2 or known <= {*SUCCEEDED, *FAILED} or (surely and known != values):
        return False
    # Looser words count only where a case's activities go through several of them.
    n_activities, n_stages = (_count(frame, [*case, *event, *more]) for more in ([], [sample.name]))
    return 4 * (n_stages - n_activities) >= n_activities


def varies(frame: pl.DataFrame, names: Sequence[str], case: Sequence[str]) -> bool:
    """Whether these columns change within some case."""
    return _count(frame, [*case, *names]) > _count(frame, case)


def _count(frame: pl.DataFrame, names: Sequence[str]) -> int:
    present = [name for name in dict.fromkeys(names) if name in frame.columns]  # Not IN_MESSAGE.
    return frame[:_ROWS_OF_CASES, present].n_unique() if present else 1


def find_column(name: str, names: Sequence[str]) -> str | None:
    """The column meant by `name`: exactly, or but for case, punctuation and a `case:` prefix."""
    if tidy(name) in names:
        return tidy(name)
    for key in name_key(name), name_key(f"case:{name}"), name_key(name.removeprefix("case:")):
        if key and len(alike := [other for other in names if name_key(other) == key]) == 1:
            return alike[0]
    return None


def usual_column(role: str, names: Sequence[str], source: str) -> str | None:
    for key in USUAL_NAMES[role].split():
        alike = [name for name in names if name_key(re.sub(r" \(\d+\)$", "", name)) == key]
        if alike:
            return _only(alike, role, source)
    possible = POSSIBLE_NAMES.get(role, "").split()
    return _only([name for name in names if name_key(name) in possible], role, source)


def _only(candidates: list[str], role: str, source: str) -> str | None:
    if len(candidates) > 1 and role != "lifecycle":
        error = EventColumnError if role == "event" else InputError
        raise error(
            f"{source}: columns {listed(candidates)} could each be the {role}. Give {flag(role)}"
            + (_OTHER_TIMES if role == "time" else "")
        )
    return _one(candidates)


def _one(names: Sequence[str]) -> str | None:
    return names[0] if names else None


class _Chooser:
    def __init__(
        self, frame: pl.DataFrame, wanted: LogSchema, given: Collection[str], source: str
    ) -> None:
        self.frame = frame
        self.wanted = wanted
        self.given = given
        self.source = source
        self.sample = sample_of(frame)
        self.free = frame.columns  # those with no role yet
        self.constant: list[str] = []  # those that would be the event, if they ever changed

    def named(self, role: str) -> tuple[str, ...]:
        """The columns asked for in this role, or none if they are to be worked out."""
        if role == "case" and self.wanted.pattern and self.wanted.message:
            if "case" in self.given:
                raise InputError("--case and --pattern both give the case: choose one")
            return (IN_MESSAGE,)
        asked = self.wanted.columns(role)
        if asked == (WHOLE_FILE,):
            return asked
        found = [find_column(name, self.sample.columns) for name in asked]
        if None not in found:
            return self._take([name for name in found if name], role)
        absent = asked[found.index(None)]
        if role not in self.given:
            is_usual = role in USUAL_NAMES and name_key(absent) in known_keys(role)
            if role == "event" and is_usual and len(asked) == 1:
                return self.guess(role) or self._refuse(role, absent)
            is_optional = role in ("time", "order", "label", "output", "lifecycle", "group")
            is_optional |= role == "start" and self.wanted.duration not in self.wanted.use
            if is_optional or (role == "case" and is_usual):
                return ()
        return self._refuse(role, absent)

    def _refuse(self, role: str, absent: str) -> tuple[str, ...]:
        origin = "" if role in self.given else ", which the model was trained with"
        cure = "Its columns are:" if role == "start" else f"Give {flag(role)}, from:"
        raise InputError(
            f"{self.source} has no column {quoted(absent)}{origin}. "
            f"{cure} {listed(self.sample.columns, 30)}"
        )

    def set_aside(self, names: Sequence[str]) -> None:
        """No role is guessed for these."""
        taken = {find_column(name, self.free) for name in names}
        self.free = [name for name in self.free if name not in taken]

    def guess_case(self) -> tuple[str, ...]:
        """Under --window a log is one stream, unless a column is called its case outright."""
        if self.wanted.window is None:
            return self.guess("case")
        return self.guess("case", [name for name in self.free if name_key(name).startswith("case")])

    def guess_event(self, case: Sequence[str]) -> tuple[str, ...]:
        loose = [key for key in known_keys("event") if not _SURELY_EVENT.match(key)]
        names = [
            n for n in self.free if name_key(n) in loose and not self.frame[n].dtype.is_nested()
        ]
        if names and case and _count(self.frame, case) < min(len(self.frame), _ROWS_OF_CASES):
            self.constant = [name for name in names if not varies(self.frame, [name], case)]
        return self.guess("event", [name for name in self.free if name not in self.constant])

    def guess_interval(
        self, named: tuple[str, ...], case: Sequence[str]
    ) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
        """The columns of each row's start and completion. A start may be the --time by itself,
        and a model that learnt from one time goes on so."""
        if named and ("time" not in self.given or is_start(named[0])):
            return None
        names = [*named, *(name for name in self.free if not name.startswith("case:"))]
        time = _one(named) or usual_column("time", names, self.source)
        if not (interval := find_interval(self.sample, names, time)):
            return None
        start, completion = interval
        if case and varies(self.frame, start, case) and not varies(self.frame, completion, case):
            return None  # It is the end of the whole case.
        if case and not is_completion(completion[0]) and not varies(self.frame, start, case):
            return None  # It is the start of the whole case.
        return self._take(start, "time"), self._take(completion, "time")

    def guess(self, role: str, among: Sequence[str] | None = None) -> tuple[str, ...]:
        possible = POSSIBLE_NAMES.get(role, "").split()
        among = self.free if among is None else among
        names = [n for n in among if name_key(n) not in possible or self._is_filled(n)]
        name = usual_column(role, names, self.source)
        return self._take([name] if name else [], role)

    def _is_filled(self, name: str) -> bool:
        column = self.sample[name]
        if column.dtype.is_nested() or not len(column):
            return True
        return np.mean(texts(column).codes != ABSENT) > 0.5

    def guess_lifecycle(self, case: Sequence[str], event: Sequence[str]) -> tuple[str, ...]:
        columns = (self.sample[name] for name in self.free if not name.startswith("case:"))
        names = (c.name for c in columns if holds_stages(self.frame, c, case, event, surely=True))
        return self.guess("lifecycle") or self._take(list(islice(names, 1)), "lifecycle")

    def guess_order(self) -> tuple[str, ...]:
        names = (name for name in self.free if ORDER_NAME.fullmatch(name_key(name)))
        numbered = (n for n in names if not np.isnan([*map(as_number, self._values(n))]).any())
        return self._take(list(islice(numbered, 1)), "order")

    def _values(self, name: str) -> list[str]:
        values = [] if self.sample[name].dtype.is_nested() else texts(self.sample[name]).values
        return [value for value in values if value not in MISSING] or [""]

    def whole_time(self, named: tuple[str, ...]) -> tuple[str, ...]:
        """The columns that hold the time, with any part that the named one lacks."""
        names = [name for name in self.free if not name.startswith("case:")]
        if len(named) > 1 or (named and self.wanted.time_format == ONE_DAY):
            return named
        best = _one(named) or usual_column("time", names, self.source)
        if best is None:
            candidates = time_by_content(self.sample, names)
            _only([found[-1] for found in candidates], "time", self.source)
            if len(found := candidates[0] if candidates else []) != 1:
                return self._take(found, "time")
            best = found[0]
        others = [name for name in names if name != best and not self.wanted.raw]
        return self._take(completed(self.sample, best, others, is_named=bool(named)), "time")

    def _take(self, names: list[str], role: str) -> tuple[str, ...]:
        for name in names:
            dtype = self.sample[name].dtype
            if dtype.is_nested() and not (role == "case" and dtype == pl.List):
                raise InputError(
                    f"{self.source}: column {quoted(name)} holds lists, but a log has one event "
                    "a row. Explode it first"
                )
        self.free = [name for name in self.free if name not in names]
        return tuple(names)
