"""What an event means for its case: nothing special, dropped, an ending, or an outcome."""

from collections.abc import Callable, Collection
from typing import Any

from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.schema import LogSchema, compiled

IGNORED = -1
PLAIN = 0
END = 1
OUTCOME = 2  # Outcome number i is OUTCOME + i.

# The stages of an activity, as XES names them and as other tools spell them.
COMPLETE = ("complete", "completed", "end", "ended", "finish", "finished", "done")
UNFINISHED_IN_XES = (
    *("schedule", "scheduled", "assign", "assigned", "reassign", "start", "started", "suspend"),
    *("suspended", "resume", "resumed", "withdraw", "withdrawn", "abort", "aborted", "ate_abort"),
    *("pi_abort", "abort_activity", "abort_case", "autoskip", "manualskip", "begin", "queued"),
    *("cancel", "cancelled", "canceled", "skipped"),
)
# These may as well be the status of a whole case, or the result of an event.
SUCCEEDED = ("success", "succeeded")
FAILED = ("fail", "failed", "failure", "error", "rejected", "terminated", "delete", "deleted")
UNFINISHED = (
    *UNFINISHED_IN_XES,
    *FAILED,
    *("create", "created", "planned", "pending", "waiting", "running", "paused", "on hold"),
    *("in progress", "in_progress", "in-progress", "inprogress"),
)


def no_outcome(outcomes: Collection[str]) -> str:
    """The label of a case that has none of them."""
    return "not other" if "other" in outcomes else "other"


def marked_names(schema: LogSchema) -> list[tuple[str, str, int]]:
    """(option, name or expression, mark), with those that take precedence first."""
    return [
        *(("outcome", name, OUTCOME + i) for i, name in enumerate(schema.outcome)),
        *(("end", name, END) for name in schema.end),
        *(("ignore", name, IGNORED) for name in schema.ignore),
    ]


def name_marker(schema: LogSchema) -> Callable[[Collection[str]], int]:
    """Marks an event of a table, given the names that it answers to."""
    marks = [(tidy(name), mark) for _, name, mark in marked_names(schema)]
    return lambda names: next((mark for name, mark in marks if name in names), PLAIN)


def symbol_marker(schema: LogSchema) -> Callable[[Any], int]:
    """Marks an event that comes as a symbol, and not as a row or a line."""
    by_line = line_marker(schema) if schema.makes_templates else None
    by_name = name_marker(schema)

    def mark_of(symbol: Any) -> int:
        parts = [as_text(part) for part in (symbol if isinstance(symbol, tuple) else [symbol])]
        whole = "+".join(parts)
        if by_line:
            return by_line(whole)
        name, _, stage = whole.rpartition("+") if schema.lifecycle else ("", "", "")
        is_unfinished = stage.lower() in UNFINISHED and by_name([name]) != IGNORED
        names = {*parts, whole}
        if not is_unfinished:
            names.add(name)
        if schema.lifecycle:
            names.add(f"{whole}+complete")
        return by_name(names)

    return mark_of


def line_marker(schema: LogSchema) -> Callable[[str], int] | None:
    """Marks a raw line. None if the schema marks nothing."""
    marks = [(compiled(text, option).search, mark) for option, text, mark in marked_names(schema)]

    def mark_of(line: str) -> int:
        for search, mark in marks:
            if search(line):
                return mark
        return PLAIN

    return mark_of if marks else None
