"""Which columns rules may test, and whether each holds numbers or categories."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.coding import Coded, as_strings, texts
from latchhmm.reading.columns import find_column
from latchhmm.reading.header import known_keys, name_key
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema, ValueKind
from latchhmm.reading.stack import Stack
from latchhmm.reading.times import share_of_dates
from latchhmm.reading.values import as_values, both_readings, category, is_filled
from latchhmm.words import Remarks, listed, quoted

NOT_ASKED = "not asked for"
SAMPLE_ROWS = 100_000  # enough to judge a column by
MANY = 20  # different values, below which neither ids nor copies can be told from chance
NUMBERS = 0.9  # the share of a column's cells that must be numbers; the rest are such as "<5"
WORDS = 5  # in a cell of free text
_NAMES_A_THING = re.compile(
    r"(?:(?i:(?:^|[^a-z])(?:id|code|resource|actor|user|status|zip|zipcode|postcode|port))"
    r"|[a-z](?:I[Dd]|Code|Resource))$"
)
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
    rest = [name for name in names if name not in {*roles, *known, *asked}]
    asked = [name for name in dict.fromkeys(asked) if name not in known]
    remarks.unused = dict.fromkeys(rest, NOT_ASKED)
    use = schema.use
    if asked or options.use_all:
        sample = _Sample(stack, roles)
        if options.use_all:
            remarks.unused = {name: why for name in rest if (why := sample.fault(name, schema))}
            asked += [name for name in rest if name not in remarks.unused]
        _warn_of_hindsight(sample, [*asked, *rest * options.use_all], asked, remarks)
        use = use | sample.kinds(asked, remarks)
    for name in use:
        if lacking := [t.name for t in tables if not find_column(name, t.frame.columns)]:
            remarks.warnings.append(f"{lacking[0]} has no column {quoted(name)}, so it is missing")
    return replace(schema, use=use, uses_time=uses_time)


def _roles(stack: Stack, schema: LogSchema, names: list[str], options: Options) -> dict[str, str]:
    """For each column that plays a part already, that part."""
    roles: dict[str, str] = {}
    for choice in stack.choices:
        for role in _ROLES:
            setting = getattr(choice, role) or ()
            roles |= dict.fromkeys([setting] if isinstance(setting, str) else setting, role)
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


def _warn_of_hindsight(
    sample: "_Sample", names: list[str], used: list[str], remarks: Remarks
) -> None:
    for name in filter(sample.describes_whole_case, names):
        remarks.warnings.append(
            f"column {quoted(name)} describes the finished case from its first row on, so it "
            "gives the label away" + (". Do not --use it" if name in used else ". It is left out")
        )


class _Sample:
    """Whole cases from all over the log, by which to judge its columns."""

    def __init__(self, stack: Stack, roles: dict[str, str]) -> None:
        self.stack, case = stack, stack.cases(Remarks())
        self.has_cases = len(case.values) >= MANY
        keys = case.codes if self.has_cases else np.arange(stack.n_rows)
        self.rows = np.flatnonzero(keys % (stack.n_rows // SAMPLE_ROWS + 1) == 0)
        self.case = case.take(self.rows).codes + 1
        self._coded: dict[str, Coded] = {}
        self.roles = {name: role for name, role in roles.items() if self._has(name)}

    def _has(self, name: str) -> bool:
        return any(name in table.frame.columns for table in self.stack.tables)

    def cells(self, name: str) -> pl.Series:
        return self.stack.named(name).gather(self.rows)

    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            self._coded[name] = texts(self.cells(name)).map(category)
        return self._coded[name]

    def kinds(self, names: list[str], remarks: Remarks) -> dict[str, ValueKind]:
        """Where a column does not show which mark is decimal, the other columns may."""
        shown = {name: self._kind(name) for name in names}
        usual: ValueKind = "decimal comma" if "decimal comma" in shown.values() else "numbers"
        for name in (name for name in names if shown[name] is None and usual == "numbers"):
            if commas := [text for text in self.coded(name).values if "," in text]:
                remarks.warnings.append(
                    f"the comma of {quoted(commas[0])} in column {quoted(name)} is taken to "
                    "separate thousands. If it is decimal, save the column with points"
                )
        return {name: kind or usual for name, kind in shown.items()}

    def _kind(self, name: str) -> ValueKind | None:
        """None for numbers that could have either decimal mark."""
        cells = self.cells(name)
        if not is_filled(cells).any():
            cells = self.stack.named(name)
        point, comma = map(np.isfinite, both_readings(cells))
        if np.count_nonzero(point | comma) < NUMBERS * np.count_nonzero(is_filled(cells)):
            return "categories"
        spelt = as_strings(cells.filter(point).unique())
        is_padded = spelt.str.contains(r"^0\d+$").any()
        if is_padded or (
            _NAMES_A_THING.search(name) and not spelt.str.contains(r"\.\d*[1-9]").any()
        ):
            return "categories"
        if point.sum() == comma.sum():
            return None if cells.dtype == pl.String else "numbers"
        return "numbers" if point.sum() > comma.sum() else "decimal comma"

    def fault(self, name: str, schema: LogSchema) -> str | None:
        """Why --use-all leaves the column out, if it does."""
        if any(table.frame.schema.get(name, pl.Null).is_nested() for table in self.stack.tables):
            return "lists"
        if name_key(name) in known_keys("label") and not schema.label:
            return "named like a label"
        coded, cells = self.coded(name), self.cells(name)
        if len(coded.values) < 2 and self._is_constant(name):
            return "constant"
        for other, role in self.roles.items():
            if self._are_twins(coded, self.coded(other)):
                return f"a copy of the {role}"
        is_dated = cells.dtype != pl.Duration and share_of_dates(cells.drop_nulls()[:200]) > 0.5
        if is_dated:
            return "dates"
        if self.describes_whole_case(name):
            return "describes the finished case"
        if len(coded.values) < MANY:
            return None
        if (kind := self._kind(name)) != "categories":
            return self._fault_of_numbers(as_values(cells, kind or "numbers").values, coded)
        is_varied = len(coded.values) > self._n_occasions(coded) / 2
        if is_varied and np.mean([len(text.split()) for text in coded.values]) >= WORDS:
            return "free text"
        return "ids" if is_varied else None

    def _is_constant(self, name: str) -> bool:
        """A flag that is either set or empty is no constant, unless each case has it once."""
        coded = texts(self.stack.named(name)).map(category)
        filled = coded.codes != ABSENT
        if len(coded.values) != 1 or filled.all():
            return len(coded.values) < 2
        return np.array_equal(np.sort(self.case[filled[self.rows]]), np.unique(self.case))

    def _n_occasions(self, coded: Coded) -> int:
        """How many values a column could have: a case's attribute has one for each case."""
        filled = coded.codes != ABSENT
        case = self.case[filled]
        if self.has_cases and _n_pairs(case, coded.codes[filled]) == _n_pairs(case, case):
            return _n_pairs(case, case)
        return len(case)

    def _are_twins(self, one: Coded, other: Coded) -> bool:
        """Whether each value of one goes with one value of the other."""
        if len(one.values) != len(other.values) or len(one.values) < 2:
            return False
        both = (one.codes != ABSENT) & (other.codes != ABSENT)
        if self._n_occasions(one) < max(2 * len(one.values), MANY):  # They pair off by chance.
            return set(one.values) == set(other.values)
        own, others = one.codes[both], other.codes[both]
        return _n_pairs(own, others) == _n_pairs(others, others) == len(one.values)

    def _fault_of_numbers(self, values: np.ndarray, coded: Coded) -> str | None:
        filled = np.isfinite(values)
        values, distinct = values[filled], np.unique(values[filled])
        scaled = distinct / 1000 ** np.round(np.log10(abs(distinct[-1]) / 1e9 + 1e-9) / 3)
        if distinct[0] > 9e8 and 9e8 < scaled[0] < scaled[-1] < 2.2e9:
            return "dates"  # Unix times from 1998 to 2039, in any unit.
        if (distinct % 1).any():
            return None
        in_cases = np.argsort(self.case[filled], kind="stable")
        steps = np.diff(values[in_cases])[np.diff(self.case[filled][in_cases]) == 0]
        if len(steps) >= MANY and (steps == 1).all():
            return "row numbers"
        # Amounts may all differ too, but they neither rise down the file nor fill their range.
        span = (distinct[-1] - distinct[0]) * len(self.rows) / self.stack.n_rows
        is_serial = (np.diff(values) >= 0).all() or span < 2 * len(distinct)
        if is_serial and len(distinct) == self._n_occasions(coded):
            return "row numbers" if len(distinct) == len(self.rows) else "ids"
        return None

    def describes_whole_case(self, name: str) -> bool:
        """Whether cases with one value have the same events, as with a process miner's variant."""
        events = [other for other, role in self.roles.items() if role == "event"]
        if not self.has_cases or not events or self.cells(name).dtype.is_nested():
            return False
        coded = self.coded(name)
        _, firsts, case = np.unique(self.case, return_index=True, return_inverse=True)
        value = coded.codes[firsts]
        n_values = _n_pairs(value, value)
        if (value == ABSENT).any() or not MANY <= n_values <= len(firsts) - MANY:
            return False
        event = self.coded(events[0])
        weights = np.random.default_rng(0).integers(2**31, size=len(event.values) + 1)
        _, bag = np.unique(np.bincount(case, weights[event.codes]), return_inverse=True)
        return _n_pairs(value, bag) == n_values and bag.max() >= MANY


def _n_pairs(first: np.ndarray, second: np.ndarray) -> int:
    return pl.Series((first.astype(np.int64) << 32) + second).n_unique()
