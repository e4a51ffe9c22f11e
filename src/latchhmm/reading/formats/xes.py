"""XES, the XML format of process mining. A trace's attributes become columns named `case:...`."""

import re
from collections import Counter
from typing import NoReturn
from xml.parsers import expat

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.formats.table import Records, Table
from latchhmm.words import counted

CASE_ID = "case:concept:name"


def read_xes(data: bytes, name: str, encoding: str | None = None) -> Table:
    """`encoding` overrides the one that the file declares."""
    reader = _Reader(name, encoding)
    try:
        reader.parser.Parse(data, True)
    except expat.ExpatError as error:
        raise InputError(
            f"{name}, line {error.lineno}: the XML is cut off or damaged "
            f"({expat.ErrorString(error.code)})"
        ) from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"{name}: {error}. Give --encoding") from None
    for event, line in [] if reader.n_traces else reader.strays:
        reader.records.add(event, line)
    table = reader.records.table("XES")
    table.whole_cases = bool(reader.n_traces)
    table.empty_cases = reader.empty_cases
    table.classifiers = reader.classifiers
    if reader.n_traces and reader.strays:
        table.remarks.warnings.append(
            f"{counted(len(reader.strays), 'event')} outside any trace left out (first: "
            f"{table.place(reader.strays[0][1])})"
        )
    if reader.n_renamed:
        table.remarks.warnings.append(
            f"{name}: {reader.n_renamed:,} traces repeat an earlier trace's name. "
            "Each stays a case of its own, with a number added"
        )
    return table


def _set(cells: dict[str, str], attributes: dict[str, str], prefix: str = "") -> None:
    if "key" in attributes and "value" in attributes:
        cells[prefix + attributes["key"]] = attributes["value"]


class _Reader:
    def __init__(self, name: str, encoding: str | None) -> None:
        self.records = Records(name)
        self.empty_cases: list[int] = []
        self.n_renamed = 0
        self.strays: list[tuple[dict[str, str], int]] = []  # events outside traces, and their lines
        self.classifiers: dict[str, list[str]] = {}
        self.parser = expat.ParserCreate(encoding)
        self.parser.StartElementHandler = self._open
        self.parser.EndElementHandler = self._close
        self.parser.StartDoctypeDeclHandler = self._check_doctype
        self._path: list[str] = []
        self._trace: dict[str, str] = {}
        self._trace_line = 0
        self._events: list[tuple[dict[str, str], int]] = []
        self.n_traces = 0
        self._ids: Counter[str] = Counter()

    def _refuse(self, reason: str) -> NoReturn:
        raise InputError(f"{self.records.source}, line {self.parser.CurrentLineNumber}: {reason}")

    def _check_doctype(self, _: str, system: str | None, public: str | None, inline: int) -> None:
        if system or public or inline:
            self._refuse("XML entities and document type definitions are refused")

    def _open(self, tag: str, attributes: dict[str, str]) -> None:
        path = self._path
        path.append(tag.rpartition(":")[2] if ":" in tag else tag)
        depth = len(path)
        if depth == 4 and path[2] == "event" and path[1] == "trace":
            _set(self._events[-1][0], attributes)
        elif path[1:] == ["event"]:
            self.strays.append(({}, self.parser.CurrentLineNumber))
        elif depth == 3 and path[1] == "event":
            _set(self.strays[-1][0], attributes)
        elif path[1:] == ["classifier"] and attributes.get("scope", "event") == "event":
            keys = re.findall(r"'[^']*'|\S+", attributes.get("keys", ""))
            self.classifiers[attributes.get("name", "")] = [key.strip("'") for key in keys]
        elif path[-1] == "event":
            if depth != 3 or path[1] != "trace":
                self._refuse("an event that is not directly inside a trace")
            self._events.append(({}, self.parser.CurrentLineNumber))
        elif depth == 3 and path[1] == "trace":
            _set(self._trace, attributes, "case:")
        elif depth == 2 and path[1] == "trace":
            self._trace = {}
            self._trace_line = self.parser.CurrentLineNumber
        elif depth == 1 and path[0] != "log":
            self._refuse(f"this XML is not XES: it starts with <{tag:.40}>, not <log>")
        elif depth > limits.NESTING:
            self._refuse(f"elements are nested more than {limits.NESTING} deep")

    def _close(self, _: str) -> None:
        if self._path.pop() != "trace" or len(self._path) != 1:
            return
        self._trace[CASE_ID] = self._unique_id()
        if not self._events:
            self.empty_cases.append(len(self.records.lines))
        for event, line in self._events or [({}, self._trace_line)]:
            self.records.add(event | self._trace, line)
        self._events = []

    def _unique_id(self) -> str:
        self.n_traces += 1
        case = stem = self._trace.get(CASE_ID, "").strip() or f"trace {self.n_traces}"
        self.n_renamed += case in self._ids
        while case in self._ids:
            self._ids[stem] += 1
            case = f"{stem} #{self._ids[stem]}"
        self._ids[case] = 1
        return case
