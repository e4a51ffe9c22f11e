"""The one line that says how a log was understood."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from latchhmm.reading.decoding.case_ids import WHOLE_FILE
from latchhmm.reading.decoding.value_columns import NOT_ASKED
from latchhmm.reading.formats.table import Table
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import Times, describe_style
from latchhmm.words import Remarks, added_up, counted, duration_text, listed, quoted

_MOST_UNUSED = 6


def summarise(
    log: EventLog, tables: Sequence[Table], readings: Sequence[Times], remarks: Remarks
) -> str:
    roles = describe_roles(log.schema, tables[0].has_columns, readings, log.cases[0])
    if log.labels is not None:
        roles.append(describe_labels(log.origin, count_labels(log), log.schema.is_number))
    source = describe_source([table.name for table in tables], [table.kind for table in tables])
    sizes = len(log), len(log.coded.codes), len(log.coded.symbols)
    return summary_line(source, sizes, log.schema, roles, remarks)


def summary_line(
    source: str, sizes: Sequence[int], schema: LogSchema, roles: list[str], remarks: Remarks
) -> str:
    nouns = "case", "event", "template" if schema.makes_templates else "symbol"
    size = ", ".join(map(counted, sizes, nouns))
    notes = added_up(remarks.notes)
    unused = [f"{quoted(name)} ({why})" for name, why in remarks.unused.items() if why != NOT_ASKED]
    if len(unused) > _MOST_UNUSED:
        unused[_MOST_UNUSED:] = [f"and {len(unused) - _MOST_UNUSED:,} more, which inspect lists"]
    if unused:
        notes.append(f"not used: {', '.join(unused)}")
    return "; ".join([f"{source}: {size}", ", ".join(roles), *dict.fromkeys(notes)])


def describe_source(names: Sequence[str], kinds: Sequence[str]) -> str:
    name = names[0] if len(names) == 1 else counted(len(names), "file")
    return f"{name} ({', '.join(dict.fromkeys(kinds))})"


def count_labels(log: EventLog) -> Counter[Any]:
    return Counter(label for label in log.labels or [] if label is not None)


def describe_labels(origin: str, tally: Counter[Any], is_number: bool) -> str:
    if is_number:
        return f"target {origin}"
    classes = ", ".join(f"{label!s:.40} {count:,}" for label, count in tally.most_common(5))
    return f"label {origin} ({classes}{', ...' if len(tally) > 5 else ''})"


def describe_roles(
    schema: LogSchema, has_columns: bool, readings: Sequence[Times], first_case: str
) -> list[str]:
    roles = []
    if schema.case and schema.raw:
        roles.append(f"cases such as {quoted(first_case)}")
    elif schema.pattern and schema.message:
        roles.append(f"case by --pattern in {quoted(schema.message)}")
    elif schema.case == WHOLE_FILE:
        roles.append("one series a file (--case would split it)")
    elif schema.case and has_columns:
        roles.append(f"case {quoted(schema.case)}")
    if schema.event == (schema.case,):
        roles.append("no inputs")
    elif has_columns:
        roles.append(f"event {_added([*schema.event, *schema.columns('lifecycle')])}")
    if readings:
        roles.append(_describe_time(schema, has_columns, readings))
    if schema.order:
        roles.append(f"ordered by {quoted(schema.order)}")
    elif not readings:
        roles.append("in file order")
    for role in "attribute", "group", "output":
        if names := schema.columns(role):
            roles.append(f"{role} {listed(names)}")
    roles += [f"{quoted(name)} in {len(edges) + 1} bins" for name, edges in schema.bins.items()]
    for name in ("window", "gap", "lead", "within", "at_age"):
        if seconds := getattr(schema, name):
            roles.append(f"{name.replace('_', ' ')} {duration_text(seconds)}")
    if schema.at_step:
        roles.append(f"at step {schema.at_step}")
    if schema.at_event:
        roles.append(f"at {quoted(schema.at_event)}")
    used = ["time" if schema.uses_time else "", listed(schema.use, 6)]
    if any(used):
        roles.append(f"using {' and '.join(filter(None, used))}")
    if schema.decimal == ",":
        roles.append("decimal commas")
    return roles


def _describe_time(schema: LogSchema, has_columns: bool, readings: Sequence[Times]) -> str:
    text = f"time {_added(schema.time)}" if has_columns else "time from each line"
    if style := describe_style(readings[0]):
        text += f" ({style} assumed)" if len(readings) > 1 else f" ({style})"
    if schema.start:
        text += f" after a start at {_added(schema.start)}"
    return f"{text} in {schema.timezone}" if schema.timezone else text


def _added(names: Sequence[str]) -> str:
    return " + ".join(map(quoted, names))
