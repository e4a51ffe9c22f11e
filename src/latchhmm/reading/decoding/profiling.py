"""What a column holds: numbers, categories, or something that could only mislead a rule."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.reading.decoding.cells import MISSING
from latchhmm.reading.decoding.coding import Coded, as_strings, distinct, texts
from latchhmm.reading.decoding.columns import holds_json
from latchhmm.reading.decoding.numbers import (
    CURRENCY_SIGNS,
    SECONDS,
    is_filled,
    read_numbers,
    units_in,
)
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.decoding.values import categories_in, category
from latchhmm.reading.formats.header import known_keys, name_key
from latchhmm.reading.times.columns import date_in
from latchhmm.reading.times.parts import share_of_dates
from latchhmm.reading.times.seconds import UNIX_TIMES

HINDSIGHT = "describes the finished case"
JSON = "JSON"
IDS = "ids"
_SEVERAL_UNITS = "numbers in several units"
SAMPLE_ROWS = 100_000  # enough to judge a column by
MANY = 20  # different values, below which neither ids nor copies can be told from chance
NUMBERS = 0.9  # the share of a column's cells that must be numbers; the rest are such as "<5"
WORDS = 5  # in a cell of free text
MOST_PHRASES = 200  # long cells that are still a list to choose from
PADDED = 0.05  # the share of cells such as 007 that makes a column one of codes
_MOST_UNITS = 10
_MOST_TIDIED = 1000  # different values
_IP_ADDRESS = r"^\s*(?:[0-9]{1,3}[.]){3}[0-9]{1,3}\s*$"
_SPELLINGS = {
    r"^\s*[0-9]+:[0-5][0-9]\s*$": "hours and minutes, or minutes and seconds",
    r"^\s*\[.*[\[,'\"].*\]\s*$": "lists",
    r"^\s*(?:[0-9]+ \pL+[.,]? )+[0-9]+ \pL+[.]?\s*$": _SEVERAL_UNITS,
}
_SOME = 0.1  # of a column's cells
_MULTIPLES = "k", "K", "m", "M", "bn", "B"  # which are no unit of a bare 950 beside 1.2k
_EXACT = 2**53  # A float holds every whole number up to this.
_VERSION = re.compile(
    "(?:Version|(?<![a-z])version|(?<![A-Z])VERSION)$"
)  # of which 1.10 is not 1.1
_NAMES_A_THING = re.compile(
    r"(?:(?i:(?:^|[^a-z])(?:id|code|resource|actor|user|status|zip|zipcode|postcode|port))"
    r"|[a-z](?:I[Dd]|Code|Resource))$"
)


class Contents(NamedTuple):
    holds_numbers: bool
    unit: str | None = None
    stray: str | None = None  # a word, in a column that is categories although most are numbers


class SampledCases:
    """Whole cases from all over the log, by which to judge its columns."""

    def __init__(self, stack: Stack, roles: dict[str, str]) -> None:
        self.stack = stack
        case = stack.cases
        self.has_cases = len(case.values) >= MANY
        keys = case.codes if self.has_cases else np.arange(stack.n_rows)
        self.rows = np.flatnonzero(keys % (stack.n_rows // SAMPLE_ROWS + 1) == 0)
        self.roles = {name: role for name, role in roles.items() if self._has(name)}
        self.event = next((name for name, role in self.roles.items() if role == "event"), None)
        self._cells: dict[str, pl.Series] = {}
        if self.event:  # Files that were joined end to end repeat their header.
            is_row = as_strings(stack.named(self.event).gather(self.rows)).ne_missing(self.event)
            self.rows = self.rows[is_row.to_numpy()]
        self.case = case.take(self.rows).codes + 1
        self._coded: dict[str, Coded] = {}
        self._profiles: dict[str, Contents] = {}

    def _has(self, name: str) -> bool:
        return any(name in table.frame.columns for table in self.stack.tables)

    def cells(self, name: str) -> pl.Series:
        if name not in self._cells:
            self._cells[name] = self.stack.named(name).gather(self.rows)
        return self._cells[name]

    def coded(self, name: str) -> Coded:
        if name not in self._coded:
            self._coded[name] = _coded(self.cells(name))
        return self._coded[name]

    def filled_cells(self, name: str) -> pl.Series:
        """Those of the sample, or of the whole log where the sample has none."""
        cells = self.cells(name)
        has_some = is_filled(cells[:200]).any() or is_filled(cells).any()
        return cells if has_some else self.stack.named(name)

    def profile(self, name: str) -> Contents:
        if name not in self._profiles:
            self._profiles[name] = self._find_profile(name)
        return self._profiles[name]

    def _find_profile(self, name: str) -> Contents:
        if self.cells(name).dtype.is_nested():
            return Contents(holds_numbers=False)
        cells, counts = _counted(self.filled_cells(name))
        values = read_numbers(cells, ".")
        if unit := _unit_of(cells, counts, values):
            values = read_numbers(cells, ".", unit)
        is_number = np.isfinite(values)
        numbers = cells.filter(is_number), counts[is_number], values[is_number]
        if _is_named_a_code(name, unit, values[is_number]) or (not unit and _are_codes(*numbers)):
            return Contents(holds_numbers=False)
        share = counts[is_number].sum() / counts.sum() if len(cells) else 1
        has_few_words = share > 0.5 or is_number.mean() >= NUMBERS  # however often each occurs
        if share >= NUMBERS or (has_few_words and is_number.sum() >= MANY):
            return Contents(True, unit)
        if is_number.any() and self._some_events_have_numbers(name, unit):
            return Contents(True, unit)
        return Contents(False, unit, str(cells.filter(~is_number)[0]) if share > 0.5 else None)

    def _some_events_have_numbers(self, name: str, unit: str | None) -> bool:
        """As in a history of changes, whose one column holds the new value of any field."""
        if self.event is None:
            return False
        cells = self.cells(name)
        filled = is_filled(cells)
        values = read_numbers(cells.filter(filled), ".", unit)
        event = self.coded(self.event).codes[filled] + 1
        has_numbers = np.bincount(event, np.isfinite(values)) >= NUMBERS * np.bincount(event)
        numbers = values[has_numbers[event] & np.isfinite(values)]
        # A few rare numbers do as well as categories, which keeps the words too.
        return len(np.unique(numbers)) >= (2 if len(numbers) >= _SOME * len(values) else MANY)

    def can_match(self, name: str) -> bool:
        """Whether a value sometimes repeats an earlier one of its case, and sometimes does not."""
        coded = self.coded(name)
        filled = coded.codes != ABSENT
        case = self.case[filled]
        n_pairs = _n_pairs(case, coded.codes[filled])
        n_repeats = len(case) - n_pairs
        n_changes = n_pairs - _n_pairs(case, case)
        return min(n_repeats, n_changes) >= MANY / 2

    def example(self, name: str) -> str | None:
        cells = self.filled_cells(name)
        first = cells.filter(is_filled(cells))[:1]
        if not len(first):
            return None
        return str(first.to_list()[0]) if first.dtype.is_nested() else as_strings(first)[0]

    def fault(self, name: str) -> str | None:
        """Why --use-all leaves the column out, if it does."""
        if any(table.frame.schema.get(name, pl.Null).is_nested() for table in self.stack.tables):
            return "lists"
        if name_key(name) in known_keys("label") and "label" not in self.roles.values():
            return "named like a label"
        if name_key(name) in known_keys("lifecycle"):
            return "the lifecycle"
        coded = self.coded(name)
        cells = self.cells(name)
        if len(coded.values) < 2 and self._is_constant(name):
            return "constant"
        for other, role in self.roles.items():
            if other != name and self._are_twins(coded, self.coded(other)):
                return f"a copy of the {role}"
        profile = self.profile(name)
        if profile.unit != SECONDS and (fault := _fault_of_spelling(cells)):
            return fault
        if self._describes_whole_case(name):
            return HINDSIGHT
        if profile.holds_numbers and _have_several_currencies(coded):
            return _SEVERAL_UNITS
        if profile.holds_numbers:
            return None if profile.unit else self._fault_of_numbers(read_numbers(cells, "."), coded)
        return self._fault_of_words(cells, coded) if len(coded.values) >= MANY else None

    def _fault_of_words(self, cells: pl.Series, coded: Coded) -> str | None:
        is_varied = len(coded.values) > self._n_occasions(coded) / 2
        is_text = np.mean([len(text.split()) for text in coded.values]) >= WORDS
        if is_text and (is_varied or len(coded.values) > MOST_PHRASES):
            return "free text"
        if _have_several_units(cells):
            return _SEVERAL_UNITS
        filled = coded.codes != ABSENT
        n_pairs = _n_pairs(self.case[filled], coded.codes[filled])
        is_of_one_case = self.has_cases and len(coded.values) > n_pairs / 2
        return IDS if is_varied or is_of_one_case else None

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
        different = np.unique(values[filled])
        values = values[filled]
        if len(different) < 2:
            return None
        scaled = different / 1000 ** np.round(np.log10(abs(different[-1]) / 1e9 + 1e-9) / 3)
        first, last = UNIX_TIMES
        if (
            len(different) >= MANY
            and different[0] > first
            and first < scaled[0] < scaled[-1] < last
        ):
            return "dates"  # in any unit
        if (different % 1).any():
            return None
        in_cases = np.argsort(self.case[filled], kind="stable")
        steps = np.diff(values[in_cases])[np.diff(self.case[filled][in_cases]) == 0]
        if filled.all() and len(steps) >= MANY and (steps == 1).all():
            return "row numbers"
        # Amounts may all differ too, but they neither rise down the file nor fill their range.
        span = (different[-1] - different[0]) * len(self.rows) / self.stack.n_rows
        is_serial = (np.diff(values) >= 0).all() or span < 2 * len(different)
        if is_serial and MANY <= len(different) == self._n_occasions(coded):
            return "row numbers" if len(different) == len(self.rows) else IDS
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


def _coded(cells: pl.Series) -> Coded:
    """A column of very many values is judged as well without tidying each, which is slow."""
    if cells.n_unique() <= _MOST_TIDIED or cells.dtype in (pl.Binary, pl.Duration):
        return categories_in(cells)
    return distinct(cells.cast(pl.String).replace(MISSING, None))


def _unit_of(cells: pl.Series, counts: np.ndarray, values: np.ndarray) -> str | None:
    """What stands beside nearly all of the numbers that have anything beside them."""
    if cells.dtype != pl.String:
        return SECONDS if cells.dtype == pl.Duration else None
    has_text = np.isnan(values) & cells.str.contains("[0-9]").to_numpy()
    n_bare, n_with_text = counts[abs(values) > 0].sum(), counts[has_text].sum()
    if n_with_text <= n_bare:
        return None
    cells = cells.filter(has_text)
    counts = counts[has_text]
    units = units_in(cells, counts)
    n_durations = 0
    if cells.str.contains(r"(?i)^\W*(pt?)?[0-9][0-9., ]*(:|[a-z\u00b5\u03bc])").any():
        n_durations = counts[np.isfinite(read_numbers(cells, ".", SECONDS))].sum()
    # By itself, `m` may be metres or millions.
    if n_durations >= NUMBERS * n_with_text and units["m"] + units["M"] < n_durations:
        return SECONDS
    unit = next((unit for unit, n in units.items() if n >= NUMBERS * n_with_text), None)
    if unit is None or (n_bare and unit in _MULTIPLES):
        return None
    # The commonest of a few grades, such as `3 Moderate`, is no unit.
    return unit if 2 * units_in(cells, np.ones(len(cells)))[unit] > len(cells) else None


def _is_named_a_code(name: str, unit: str | None, values: np.ndarray) -> bool:
    """By the column's name, or by a caption in its cells, as in `user=7`."""
    if not len(values) or unit == SECONDS:
        return False
    names = _VERSION if (values % 1).any() else _NAMES_A_THING
    return any(names.search(text.strip(":= ")) for text in (name, unit or ""))


def _are_codes(numbers: pl.Series, counts: np.ndarray, values: np.ndarray) -> bool:
    """Whether these whole numbers name things, so that their size means nothing."""
    if not len(values) or (values % 1).any():
        return False
    if not numbers.dtype.is_float() and values.min() > _EXACT:
        return True
    if numbers.dtype != pl.String:
        return False
    if numbers.str.contains(_IP_ADDRESS).all():  # Its points would pass for those of thousands.
        return True
    n_padded = counts[numbers.str.contains(r"^0\d+$").to_numpy()].sum()
    is_one_width = numbers.str.len_bytes().n_unique() == 1
    return n_padded > (0 if is_one_width else PADDED * counts.sum())


def _fault_of_spelling(cells: pl.Series) -> str | None:
    top = cells.drop_nulls()[:200]
    if top.dtype == pl.String and top.cast(pl.Float64, strict=False).has_nulls():
        top = top.filter(is_filled(top))
        if holds_json(top):
            return JSON
        for expression, fault in _SPELLINGS.items():
            if 2 * top.str.contains(expression).sum() > len(top):
                return fault
    return "dates" if share_of_dates(top) > 0.5 or date_in(top) else None


def _have_several_currencies(coded: Coded) -> bool:
    text = "".join(coded.values)
    return sum(sign in text for sign in CURRENCY_SIGNS) > 1


def _have_several_units(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    cells, counts = _counted(cells)
    units = units_in(cells, counts)
    are_words = any(len(unit) > 1 for unit in units)  # A letter may be part of a code, as in 12A.
    return are_words and 1 < len(units) <= _MOST_UNITS and units.total() >= NUMBERS * counts.sum()


def _counted(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Each different cell that is filled in, and how often it occurs."""
    table = cells.to_frame("cell").group_by("cell", maintain_order=True).len()
    different, counts = table.filter(is_filled(table["cell"]))
    return different, counts.to_numpy()


def _n_pairs(first: np.ndarray, second: np.ndarray) -> int:
    return pl.Series((first.astype(np.int64) << 32) + second).n_unique()
