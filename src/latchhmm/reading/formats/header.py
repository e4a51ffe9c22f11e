"""What the names of columns mean, and which row of a file holds them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from latchhmm.reading.decoding.cells import tidy
from latchhmm.reading.formats.csv_rows import split_line

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
TITLE_ROWS = 50  # how far down a header may be

# For each role, names in order of preference, spelt as `name_key` leaves them.
USUAL_NAMES = {
    "case": "caseconceptname caseid case casekey casenumber caseno casename caseidentifier "
    "traceid trace sequenceid seqid processinstanceid processinstance blockid",
    "event": "conceptname activity activityname activityen event eventname eventtype action "
    "task taskname symbol eventid eventtemplate eventcode activityid",
    "time": "timetimestamp timestamp eventtimestamp eventtime datetime completetimestamp time "
    "starttimestamp starttime startdate completetime endtimestamp endtime enddate eventdate "
    "dateandtime date ts",
    "label": "label caselabel outcome caseoutcome class",
    "lifecycle": "lifecycletransition lifecycle",
}
# These count only where a file has exactly one of them, and none of the usual names.
POSSIBLE_NAMES = {
    "case": "id session sessionid sequence seq order orderid ticket ticketid incident incidentid "
    "user userid customer customerid patient patientid request requestid job jobid run runid "
    "instanceid applicationid claimid accountid deviceid visitid",
    "event": "operation type status state step input",
}
# A column of numbers with such a name orders events of equal time.
ORDER_NAME = re.compile(
    "(activity)?sort(ing)?(key|order|index|column)?|(event)?seq(uence)?|ordinal"
    "|((batch)?event|step|seq|sequence)(order|index|idx|number|num|no|nr)"
)


class Header(NamedTuple):
    row: int  # from 0
    separator: str
    score: int


def name_key(name: str) -> str:
    """`Case ID`, `case_id` and `CASEID` are one name."""
    return re.sub(r"[\W_]", "", tidy(name).casefold())


def known_keys(role: str) -> list[str]:
    return f"{USUAL_NAMES[role]} {POSSIBLE_NAMES.get(role, '')}".split()


_ROLE_OF = {key: role for role in USUAL_NAMES for key in known_keys(role)}


def header_score(cells: Sequence[str | None], named: Collection[str]) -> int:
    """How much a row looks like a header: a point for each role, two for each name asked for."""
    keys = {name_key(cell) for cell in cells[:1000] if cell and len(cell) < 200} - {""}
    roles = {_ROLE_OF[key] for key in keys if key in _ROLE_OF}
    score = len(roles) + 2 * len(keys & {name_key(name) for name in named})
    return score if len(cells) > 1 else 0


def find_header(
    lines: Sequence[str], named: Collection[str], separator: str | None = None
) -> Header:
    """The likeliest header among the first lines. Failing all else, the first that has text."""
    candidates = [
        Header(row, mark, header_score(split_line(line, mark), named))
        for row, line in enumerate(lines[:TITLE_ROWS])
        for mark in ([separator] if separator else SEPARATORS)
        if line.strip(" \t,;|")
    ]
    best = max(candidates, key=lambda header: header.score, default=Header(0, ",", 0))
    if best.score >= 2 or not candidates:
        return best
    first = [header for header in candidates if header.row == candidates[0].row]
    return max(first, key=lambda header: (header.score, lines[header.row].count(header.separator)))
