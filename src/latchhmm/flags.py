"""The options that say how to read a log. Each is a flag, and a keyword of `read_events`.

This table is their one declaration: the command line and `reading.options` both follow it. It
imports nothing, so that `--help` is instant.
"""

from typing import Literal, NamedTuple

# "other" and "several" are checked where they are used. "names" and "several" may be repeated.
Kind = Literal["name", "names", "duration", "count", "switch", "yes or no", "other", "several"]


class Flag(NamedTuple):
    name: str  # as a keyword
    kind: Kind
    value: str  # what the help calls it
    help: str


GROUPS = {
    "columns (worked out from their names unless given)": [
        Flag("case", "name", "COLUMN", "the id that groups events into cases"),
        Flag("event", "names", "COLUMN", "what happened; repeat to cross several columns"),
        Flag("time", "names", "COLUMN", "when; repeat it for a time's parts, or start and end"),
        Flag("order", "name", "COLUMN", "breaks ties between equal times"),
        Flag(
            "time_format",
            "name",
            "STYLE",
            "day-first, month-first, year-first, seconds, milliseconds, microseconds, "
            "nanoseconds, spreadsheet, one-day, or a pattern such as '%%d.%%m.%%Y %%H:%%M'",
        ),
        Flag("attribute", "names", "COLUMN", "feed a case's attribute in as its first event"),
        Flag(
            "bins",
            "several",
            "[COLUMN=]N",
            "cut a column of numbers into N bins of equal width, or of equal count with N:quantile",
        ),
        Flag("ignore", "names", "EVENT", "drop this event"),
        Flag(
            "timezone",
            "name",
            "ZONE",
            "of hours, weekdays and times that name none, such as Europe/Paris",
        ),
        Flag(
            "group",
            "name",
            "COLUMN",
            "cases that share its value, such as a customer, count as one unit",
        ),
    ],
    "labels": [
        Flag("label", "name", "COLUMN", "the column with each case's label"),
        Flag("labels", "other", "FILE", "a second file, with a case and a label on each row"),
        Flag("outcome", "names", "EVENT", "forecast whether this event comes"),
        Flag("end", "names", "EVENT", "an ordinary ending; a case with no ending is still running"),
        Flag(
            "recurring",
            "yes or no",
            "",
            "the outcome does not end its case (default: if most that have it have it again)",
        ),
        Flag("slower_than", "duration", "DURATION", "label cases slow or fast, such as 5d"),
        Flag("output", "name", "COLUMN", "the column with an output for each step"),
        Flag("target", "name", "COLUMN", "the column with a number to predict for each case"),
        Flag(
            "remaining_time", "switch", "", "predict the time until the case's --end or last event"
        ),
    ],
    "when a case is judged, and on what": [
        Flag("as_of", "other", "TIME", "when the export was taken (default: the log's end)"),
        Flag(
            "within", "duration", "DURATION", "does the outcome come within this long, such as 7d?"
        ),
        Flag("at_step", "count", "N", "judge each case once, after its first N events"),
        Flag(
            "at_age",
            "duration",
            "DURATION",
            "judge each case once, this long after its first event",
        ),
        Flag("at_event", "name", "EVENT", "judge each case once, when this event first occurs"),
        Flag(
            "use",
            "names",
            "COLUMN",
            "rules may test this column; the time column allows tests of time",
        ),
        Flag("use_all", "switch", "", "rules may test time, and every column that holds values"),
        Flag("exclude", "names", "COLUMN", "leave this column out of --use-all"),
    ],
    "raw text and streams (on raw text, an EVENT is a regular expression)": [
        Flag("pattern", "name", "REGEX", "finds the case id in a raw line"),
        Flag(
            "message", "name", "COLUMN", "make the events from the templates of this column's text"
        ),
        Flag("keep", "names", "REGEX", "leave what this matches unmasked in templates"),
        Flag("window", "duration", "DURATION", "how far back to look in a stream, such as 1h"),
        Flag("gap", "duration", "DURATION", "start a new case after a longer silence, such as 10m"),
        Flag(
            "lead",
            "duration",
            "DURATION",
            "leave out the moments this close to an outcome, such as 5m",
        ),
        Flag("incidents", "other", "FILE", "the times of the outcomes, one a line"),
    ],
    "the file (worked out from its content unless given)": [
        Flag(
            "input_format",
            "other",
            "FORMAT",
            "csv, jsonl, xes, parquet, xlsx, sequences, abbadingo or raw",
        ),
        Flag("separator", "other", "CHARACTER", "between fields, such as ';' or tab"),
        Flag("encoding", "other", "NAME", "such as cp1251 or shift_jis"),
        Flag("sheet", "other", "NAME", "the sheet of a workbook"),
        Flag("decimal", "name", "MARK", "the decimal mark, ',' or '.'"),
        Flag("skip_bad_rows", "switch", "", "skip and count rows that cannot be read"),
    ],
}

FLAGS = {flag.name: flag for group in GROUPS.values() for flag in group}
