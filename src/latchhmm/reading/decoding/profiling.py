"""What a column holds: numbers, categories, or something that could only mislead a rule."""

import re

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.reading.decoding.coding import Coded, as_strings, texts
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.decoding.values import as_values, category, decimal_mark, is_filled
from latchhmm.reading.formats.header import known_keys, name_key
from latchhmm.reading.schema import ValueKind
from latchhmm.reading.times.parts import share_of_dates
from latchhmm.reading.times.seconds import UNIX_TIMES
from latchhmm.words import Remarks, quoted

HINDSIGHT = "describes the finished case"
SAMPLE_ROWS = 100_000  # enough to judge a column by
MANY = 20  # different values, below which neither ids nor copies can be told from chance
NUMBERS = 0.9  # the share of a column's cells that must be numbers; the rest are such as "<5"
WORDS = 5  # in a cell of free text
MOST_PHRASES = 200  # long cells that are still a list to choose from
_NAMES_A_THING = re.compile(
    r"(?:(?i:(?:^|[^a-z])(?:id|code|resource|actor|user|status|zip|zipcode|postcode|port))"
    r"|[a-z](?:I[Dd]|Code|Resource))$"
)


class Sample:
    """Whole cases from all over the log, by which to judge its columns."""

    def __init__(self, stack: Stack, roles: dict[str, str]) -> None:
        self.stack, case = stack, stack.cases
        self.has_cases = len(case.values) >= MANY
        keys = case.codes if self.has_cases else np.arange(stack.n_rows)
        self.rows = np.flatnonzero(keys % (stack.n_rows // SAMPLE_ROWS + 1) == 0)
        self.roles = {name: role for name, role in roles.items() if self._has(name)}
        self.event = next((name for name, role in self.roles.items() if role == "event"), None)
        if self.event:  # Files that were joined end to end repeat their header.
            is_row = as_strings(self.cells(self.event)).ne_missing(self.event)
            self.rows = self.rows[is_row.to_numpy()]
        self.case = case.take(self.rows).codes + 1
        self._coded: dict[str, Coded] = {}
        self._kinds: dict[str, ValueKind | None] = {}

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
        if name not in self._kinds:
            self._kinds[name] = self._find_kind(name)
        return self._kinds[name]

    def _find_kind(self, name: str) -> ValueKind | None:
        cells = self.cells(name)
        if cells.dtype.is_nested():
            return "categories"
        cells, counts = _counted(cells)
        if not is_filled(cells).any():
            cells, counts = _counted(self.stack.named(name))
        values = as_values(cells, "numbers").values
        is_number = np.isfinite(values)
        if counts[is_number].sum() < NUMBERS * counts[is_filled(cells)].sum():
            return "categories"
        is_padded = cells.dtype == pl.String and cells.str.contains(r"^0\d+$").any()
        if is_padded or (_NAMES_A_THING.search(name) and not (values[is_number] % 1).any()):
            return "categories"
        return decimal_mark(cells)

    def fault(self, name: str) -> str | None:
        """Why --use-all leaves the column out, if it does."""
        if any(table.frame.schema.get(name, pl.Null).is_nested() for table in self.stack.tables):
            return "lists"
        if name_key(name) in known_keys("label") and "label" not in self.roles.values():
            return "named like a label"
        if name_key(name) in known_keys("lifecycle"):
            return "the lifecycle"
        coded, cells = self.coded(name), self.cells(name)
        if len(coded.values) < 2 and self._is_constant(name):
            return "constant"
        for other, role in self.roles.items():
            if other != name and self._are_twins(coded, self.coded(other)):
                return f"a copy of the {role}"
        is_dated = cells.dtype != pl.Duration and share_of_dates(cells.drop_nulls()[:200]) > 0.5
        if is_dated:
            return "dates"
        if self._describes_whole_case(name):
            return HINDSIGHT
        if (kind := self._kind(name)) != "categories":
            return self._fault_of_numbers(as_values(cells, kind or "numbers").values, coded)
        if len(coded.values) < MANY:
            return None
        is_varied = len(coded.values) > self._n_occasions(coded) / 2
        is_text = np.mean([len(text.split()) for text in coded.values]) >= WORDS
        if is_text and (is_varied or len(coded.values) > MOST_PHRASES):
            return "free text"
        return "ids" if is_varied else None

    def _is_constant(self, name: str) -> bool:
        """A flag that is either set or empty is no constant, unless each case has it once."""
        coded = texts(self.stack.named(name)).map(
            lambda text: None if text == name else category(text)
        )
        filled = coded.codes != ABSENT
        if len(coded.values) != 1 or filled[self.rows].all():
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
        if len(distinct) < 2:
            return None
        scaled = distinct / 1000 ** np.round(np.log10(abs(distinct[-1]) / 1e9 + 1e-9) / 3)
        first, last = UNIX_TIMES
        if len(distinct) >= MANY and distinct[0] > first and first < scaled[0] < scaled[-1] < last:
            return "dates"  # in any unit
        if (distinct % 1).any():
            return None
        in_cases = np.argsort(self.case[filled], kind="stable")
        steps = np.diff(values[in_cases])[np.diff(self.case[filled][in_cases]) == 0]
        if filled.all() and len(steps) >= MANY and (steps == 1).all():
            return "row numbers"
        # Amounts may all differ too, but they neither rise down the file nor fill their range.
        span = (distinct[-1] - distinct[0]) * len(self.rows) / self.stack.n_rows
        is_serial = (np.diff(values) >= 0).all() or span < 2 * len(distinct)
        if is_serial and MANY <= len(distinct) == self._n_occasions(coded):
            return "row numbers" if len(distinct) == len(self.rows) else "ids"
        return None

    def _describes_whole_case(self, name: str) -> bool:
        """Whether cases with one value have the same events, as with a process miner's variant."""
        if not self.has_cases or not self.event:
            return False
        coded = self.coded(name)
        _, firsts, case = np.unique(self.case, return_index=True, return_inverse=True)
        value = coded.codes[firsts]
        n_values = _n_pairs(value, value)
        if (value == ABSENT).any() or not MANY <= n_values <= len(firsts) - MANY:
            return False
        event = self.coded(self.event)
        weights = np.random.default_rng(0).integers(2**31, size=len(event.values) + 1)
        _, bag = np.unique(np.bincount(case, weights[event.codes]), return_inverse=True)
        return _n_pairs(value, bag) == n_values and bag.max() >= MANY


def _counted(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Each different cell, and how often it occurs."""
    different, counts = cells.alias("cell").value_counts()
    return different, counts.to_numpy()


def _n_pairs(first: np.ndarray, second: np.ndarray) -> int:
    return pl.Series((first.astype(np.int64) << 32) + second).n_unique()
