"""The one line that says how a log was understood."""

from collections.abc import Sequence

from latchhmm.reading.decoding.value_columns import NOT_ASKED
from latchhmm.reading.formats.table import Table
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import Times, describe_style
from latchhmm.words import counted, duration_text, listed, quoted


def summarise(
    log: EventLog, tables: Sequence[Table], readings: Sequence[Times], notes: Sequence[str]
) -> str:
    """`log.summary` holds the part about labels."""
    schema, first = log.schema, tables[0]
    source = first.name if len(tables) == 1 else f"{len(tables)} files"
    kinds = ", ".join(dict.fromkeys(table.kind for table in tables))
    counts = describe_size(len(log), len(log.coded.codes), len(log.coded.symbols), schema)
    roles = describe_roles(schema, first.has_columns, readings, log.cases[0])
    roles += [log.summary] * bool(log.summary)
    notes = [*notes, *describe_unused(log.unused)]
    return "; ".join([f"{source} ({kinds}): {counts}", ", ".join(roles), *dict.fromkeys(notes)])


def describe_size(n_cases: int, n_events: int, n_symbols: int, schema: LogSchema) -> str:
    symbols = counted(n_symbols, "template" if schema.makes_templates else "symbol")
    return f"{counted(n_cases, 'case')}, {counted(n_events, 'event')}, {symbols}"


def describe_unused(unused: dict[str, str]) -> list[str]:
    """The columns that --use-all passed over."""
    reasons = dict.fromkeys(why for why in unused.values() if why != NOT_ASKED)
    names = {why: [name for name in unused if unused[name] == why] for why in reasons}
    return [f"{listed(names[why], 6)} not used ({why})" for why in reasons]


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
