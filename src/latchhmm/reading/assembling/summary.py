"""The one line that says how a log was understood."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from latchhmm.reading.decoding.value_columns import NOT_ASKED
from latchhmm.reading.formats.table import Table
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import Times, describe_style
from latchhmm.words import Remarks, added_up, counted, duration_text, listed, quoted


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
    size, notes = ", ".join(map(counted, sizes, nouns)), added_up(remarks.notes)
    for why in dict.fromkeys(why for why in remarks.unused.values() if why != NOT_ASKED):
        names = [name for name, own in remarks.unused.items() if own == why]
        notes.append(f"{listed(names, 6)} not used ({why})")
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
    if schema.raw and schema.case:
        roles.append(f"cases such as {quoted(first_case)}")
    if has_columns:
        roles += [f"case {quoted(schema.case)}"] * bool(schema.case)
        events = [*schema.event, *filter(None, [schema.lifecycle])]
        roles.append(f"event {' + '.join(map(quoted, events))}")
    if readings:
        style = describe_style(readings[0]) + " assumed" * (len(readings) > 1)
        column = " + ".join(map(quoted, schema.time)) if has_columns else "from each line"
        roles.append(f"time {column}" + f" ({style})" * bool(style))
    else:
        roles += ["in file order"] * (not schema.order)
    roles += [f"ordered by {quoted(schema.order)}"] * bool(schema.order)
    roles += [f"attribute {listed(schema.attribute)}"] * bool(schema.attribute)
    roles += [f"{quoted(name)} in {len(edges) + 1} bins" for name, edges in schema.bins.items()]
    for name in ("window", "gap", "lead", "within", "at_age"):
        if seconds := getattr(schema, name):
            roles.append(f"{name.replace('_', ' ')} {duration_text(seconds)}")
    roles += [f"at step {schema.at_step}"] * bool(schema.at_step)
    roles += [f"at {quoted(schema.at_event)}"] * bool(schema.at_event)
    used = ["time"] * schema.uses_time + [listed(schema.use, 6)] * bool(schema.use)
    roles += [f"using {' and '.join(used)}"] * bool(used)
    roles += [f"output {quoted(schema.output)}"] * bool(schema.output)
    return roles
