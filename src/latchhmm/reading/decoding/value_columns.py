"""Which columns rules may test, and whether each holds numbers or categories."""

from dataclasses import replace

from latchhmm.errors import InputError
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.decoding.profiling import HINDSIGHT, Sample
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, listed, quoted

NOT_ASKED = "not asked for"
_ROLES = ("case", "event", "time", "lifecycle", "order", "message", "label", "output", "attribute")


def choose_values(stack: Stack, schema: LogSchema, options: Options, remarks: Remarks) -> LogSchema:
    """`schema`, with the columns of --use and --use-all added to those that it remembers."""
    tables = [table for table in stack.tables if table.has_columns]
    names = list(dict.fromkeys(name for table in tables for name in table.frame.columns))
    roles = _roles(stack, schema, names, options)
    for name in schema.use:
        _found(name, names, stack, ", which the model was trained with")
    asked, uses_time = [], schema.uses_time
    for wanted in options.use:
        name = _found(wanted, [*names, *(t for t in schema.time if t not in names)], stack, "")
        if roles.get(name) == "time":
            uses_time = True
        elif roles.get(name) in ("case", "label", "target", "output"):
            raise InputError(f"--use {quoted(name)} names the {roles[name]}, which is no input")
        else:
            asked.append(name)
    if schema.slower_than and not schema.has_point:  # A whole case's age is its label.
        if uses_time:
            raise InputError(
                "with --slower-than, a whole case's times give its label away. To use them, "
                "judge it earlier, with --at-step, --at-age or --at-event"
            )
    elif options.use_all and schema.time:
        uses_time = True

    known = {find_column(name, names) for name in schema.use}
    asked = [name for name in dict.fromkeys(asked) if name not in known]
    rest = [name for name in names if name not in {*roles, *known, *asked}]
    remarks.unused = dict.fromkeys(rest, NOT_ASKED)
    use = schema.use
    if offered := rest * options.use_all + asked:
        sample = Sample(stack, roles)
        faults = {name: why for name in offered if (why := sample.fault(name))}
        _warn_of_faults(faults, asked, remarks)
        if options.use_all:
            remarks.unused = {name: faults[name] for name in rest if name in faults}
        use = use | sample.kinds([name for name in offered if name not in remarks.unused], remarks)
    for name in use:
        if lacking := [t.name for t in tables if not find_column(name, t.frame.columns)]:
            remarks.warnings.append(f"{lacking[0]} has no column {quoted(name)}, so it is missing")
    return replace(schema, use=use, uses_time=uses_time)


def _roles(stack: Stack, schema: LogSchema, names: list[str], options: Options) -> dict[str, str]:
    """For each column that plays a part already, that part."""
    roles: dict[str, str] = {}
    for choice in stack.choices:
        roles |= {name: role for role in _ROLES for name in choice.columns(role)}
    if schema.target and "target" in options.settings:
        _found(schema.target, names, stack, "")
    if schema.target and (target := find_column(schema.target, names)):
        roles[target] = "target"
    return roles


def _found(name: str, names: list[str], stack: Stack, origin: str) -> str:
    if (found := find_column(name, names)) is None:
        others = f". Its columns are: {listed(names, 30)}" * bool(names)
        raise InputError(f"{stack.tables[0].name} has no column {quoted(name)}{origin}{others}")
    return found


def _warn_of_faults(faults: dict[str, str], asked: list[str], remarks: Remarks) -> None:
    for name, why in faults.items():
        column = f"column {quoted(name)}"
        if why == HINDSIGHT:
            fate = "Do not --use it" if name in asked else "It is left out"
            remarks.warnings.append(f"{column} {why}, so it gives the label away. {fate}")
        elif name in asked:
            remarks.warnings.append(f"{column} is used as asked, but may mislead ({why})")
