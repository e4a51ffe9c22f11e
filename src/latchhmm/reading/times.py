"""A column of times. Its style (the order of day and month, or the unit) holds throughout."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from latchhmm.reading.cells import as_number, tidy
from latchhmm.reading.coding import distinct, texts
from latchhmm.reading.iso import read_iso
from latchhmm.reading.timestamps import (
    CLOCK,
    DATE_ORDERS,
    DAY,
    PER_SECOND,
    SPREADSHEET,
    SPREADSHEET_1970,
    Instant,
    is_compact_date,
    read_hour,
    read_moment,
    unit_of,
)
from latchhmm.words import quoted

YEAR = 366 * DAY  # between dates that name no year
FIRST_UNIX_TIME = 3e8  # Smaller numbers are taken to count from the start of something else.
_UNREADABLE = Instant(math.nan)


@dataclass(frozen=True)
class Times:
    """One reading of a column. `parts` has a row for each field of Instant."""

    parts: np.ndarray  # (5, rows) float64
    style: str | None = None  # None where every style reads the column alike

    @property
    def seconds(self) -> np.ndarray:
        """(rows,): NaN where the time is empty or unreadable."""
        return self.parts[0] + self.parts[1]

    @property
    def remainder(self) -> np.ndarray:
        """(rows,): what `seconds` rounds away, which orders events nanoseconds apart."""
        return self.parts[1] - (self.seconds - self.parts[0])

    @property
    def is_dated(self) -> bool:
        if self.style == "seconds":
            return bool(np.nanmax(self.parts[0], initial=0) >= FIRST_UNIX_TIME)
        return bool(self.parts[3].any())

    @property
    def mixes_zones(self) -> bool:
        return bool(self.parts[2].any() and not self.parts[2].all())

    def take(self, rows: np.ndarray) -> "Times":
        return replace(self, parts=self.parts[:, rows])


def read_times(
    column: pl.Series, time_format: str | None = None, usual_order: str | None = None
) -> list[Times]:
    """Every reading that the column allows: one, unless its dates could be in either order.

    `usual_order` settles such dates, but gives way where the column shows another order.
    """
    if column.dtype in (pl.Datetime, pl.Date, pl.Duration, pl.Time):
        return [_from_typed(column)]
    if column.dtype != pl.String:
        column = column.fill_nan(None) if column.dtype.is_float() else column
        column = column.cast(pl.String)
    column = column.str.strip_chars()
    style = time_format or _unit(column)
    if style in PER_SECOND:
        return [Times(_from_counts(column, style), style)]
    if style is not None and style not in DATE_ORDERS:
        return [Times(_one_by_one(column, style), style)]
    return _from_dates(column, [style]) if style else read_dates(column, usual_order)


def read_dates(column: pl.Series, usual_order: str | None) -> list[Times]:
    """As `read_times`, for a column that is known to hold dates."""
    readings = _from_dates(column.cast(pl.String), list(DATE_ORDERS))
    return [reading for reading in readings if reading.style == usual_order] or readings


def joined(date: pl.Series, clock: pl.Series) -> pl.Series:
    """One column from a column of dates and a column of times of day."""
    days = date.cast(pl.String).str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "")
    return days + " " + clock.cast(pl.String).str.strip_chars()


def share_of_dates(sample: pl.Series) -> float:
    """How many of the values that are filled in are dates or times of day, not numbers."""
    if sample.dtype.is_temporal():
        return 1.0
    values = texts(sample).values if sample.dtype == pl.String else []
    dates = sum(
        math.isnan(as_number(text)) and any(read_moment(text, order) for order in DATE_ORDERS)
        for text in values
    )
    return dates / max(len(values), 1)


def _unit(column: pl.Series) -> str | None:
    """The unit of a column of numbers, or None for dates."""
    values = texts(column.gather_every(len(column) // 200 + 1)).values
    numbers = [number for text in values if not math.isnan(number := as_number(text))]
    if 2 * len(numbers) <= len(values) or sum(map(is_compact_date, values)) > 0.9 * len(numbers):
        return None
    return unit_of(float(np.median(numbers)))


def _parts(whole: np.ndarray, fraction: np.ndarray, *traits: bool) -> np.ndarray:
    parts = np.empty((len(Instant._fields), len(whole)))
    parts[0], parts[1] = whole, fraction
    parts[2:] = np.array(Instant(0, 0, *traits)[2:])[:, None]
    return parts


def _from_ticks(ticks: pl.Series, per_second: int, *traits: bool) -> np.ndarray:
    whole = (ticks // per_second).cast(pl.Float64).to_numpy()
    return _parts(whole, (ticks % per_second).cast(pl.Float64).to_numpy() / per_second, *traits)


def _from_typed(column: pl.Series) -> Times:
    if column.dtype == pl.Date:
        column = column.cast(pl.Datetime("ms"))
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(column.dtype, "time_unit", "ns")]
    has_zone = getattr(column.dtype, "time_zone", None) is not None
    return Times(
        _from_ticks(column.to_physical(), per_second, has_zone, column.dtype == pl.Datetime)
    )


def _from_counts(column: pl.Series, unit: str) -> np.ndarray:
    ticks = column.cast(pl.Int64, strict=False)
    parts = _from_ticks(ticks, PER_SECOND[unit])
    if ticks.null_count() > column.null_count():
        reals = column.cast(pl.Float64, strict=False).to_numpy()
        rows = np.flatnonzero(np.isnan(parts[0]) & np.isfinite(reals))
        whole, rest = np.divmod(reals[rows], PER_SECOND[unit])
        parts[:2, rows] = whole, rest / PER_SECOND[unit]
    rows = np.flatnonzero(np.isnan(parts[0]))
    parts[:, rows] = _one_by_one(column.gather(rows), unit)
    return parts


def _table(moments: list[Instant | None], codes: np.ndarray) -> np.ndarray:
    return np.array([moment or _UNREADABLE for moment in [*moments, None]], float).T[:, codes]


def _one_by_one(column: pl.Series, style: str) -> np.ndarray:
    values, codes = texts(column)
    return _table([read_moment(text, style) for text in values], codes)


def _from_dates(column: pl.Series, orders: list[str]) -> list[Times]:
    parts = _from_iso(column)
    rows = np.flatnonzero(np.isnan(parts[0]) & column.is_not_null().to_numpy())
    if not len(rows):
        return [Times(parts)]
    readings = []
    for order, rest in _likeliest(_in_each_order(column.gather(rows), orders)).items():
        parts = parts.copy()
        parts[:, rows] = rest
        readings.append(Times(_made_consistent(parts), order))
    return readings


def _from_iso(column: pl.Series, rounds: int = 6) -> np.ndarray:
    """A few rounds, since many programs leave out the zeros at the end of a fraction."""
    if not rounds or not (found := read_iso(column)):
        return _parts(np.full(len(column), np.nan), np.zeros(len(column)))
    parts = _parts(*found)
    if len(unread := np.flatnonzero(np.isnan(parts[0]))):
        parts[:, unread] = _from_iso(column.gather(unread), rounds - 1)
    return parts


def _in_each_order(column: pl.Series, orders: list[str]) -> dict[str, np.ndarray]:
    head, minute, second, fraction, tail = column.str.extract_groups(CLOCK).struct.unnest()
    hours = distinct(head + "\n" + tail)
    pieces = [text.split("\n") for text in hours.values]
    past_hour = (minute.cast(pl.Float64) * 60 + second.cast(pl.Float64).fill_null(0)).to_numpy()
    fractions = ("0." + fraction.fill_null("0")).cast(pl.Float64).to_numpy()
    readings = {}
    for order in orders:
        parts = _table([read_hour(tidy(head), tail, order) for head, tail in pieces], hours.codes)
        parts[0] += past_hour
        parts[1] = fractions
        readings[order] = parts
    # What no order could read may have no clock, or one with other punctuation.
    rows = np.flatnonzero(np.all([np.isnan(parts[0]) for parts in readings.values()], axis=0))
    for order, parts in readings.items():
        parts[:, rows] = _one_by_one(column.gather(rows), order)
    return readings


def _likeliest(readings: dict[str, np.ndarray]) -> dict[str | None, np.ndarray]:
    """The readings that leave the fewest rows unread, less those that repeat another."""
    unread = {order: np.isnan(parts[0]).sum() for order, parts in readings.items()}
    best = {order: readings[order] for order in readings if unread[order] == min(unread.values())}
    first, *others = best.values()
    agree = all(np.array_equal(first[0], other[0], equal_nan=True) for other in others)
    if others and agree:
        return {None: first}
    if others and "year-first" in best:
        # Most dates with short years can be read backwards too, but then they span decades.
        spans = {order: np.nanmax(parts[0]) - np.nanmin(parts[0]) for order, parts in best.items()}
        if 10 * spans.pop("year-first") >= min(spans.values()):
            del best["year-first"]
    return dict(best.items())


def _made_consistent(parts: np.ndarray) -> np.ndarray:
    """Refuse rows that cannot be ordered among the rest, and carry dates over New Year."""
    for trait in parts[3], parts[4]:
        if (trait[~np.isnan(parts[0])] == 1).any():
            parts[0, trait == 0] = np.nan
    rows = np.flatnonzero((parts[4] == 0) & ~np.isnan(parts[0]))
    if len(rows):
        parts[0, rows[1:]] -= YEAR * np.cumsum(np.round(np.diff(parts[0, rows]) / YEAR))
    return parts


def may_be_spreadsheet_days(times: Times) -> bool:
    """A date that lost its format in a spreadsheet is a count of days, such as 45361.92."""
    numbers = times.seconds[~np.isnan(times.seconds)]
    first, last = SPREADSHEET_1970, SPREADSHEET_1970 + 100 * 365
    in_range = len(numbers) and first <= numbers.min() and numbers.max() <= last
    return times.style == "seconds" and bool(in_range)


def unreadable(cell: pl.Series, column: str, others: Times) -> str:
    """Why a row has no time."""
    if not (values := texts(cell).values):
        return f"no time in column {quoted(column)} (--no-time keeps the order of the file)"
    how = describe_style(others)
    return (
        f"cannot read {quoted(values[0])} in column {quoted(column)} as a time like the others "
        f"({how + '; ' if how else ''}--time-format sets the style, and --no-time keeps the "
        "order of the file)"
    )


def describe_style(times: Times) -> str:
    if times.style in PER_SECOND:
        return f"Unix {times.style}" if times.is_dated else "numbers, taken as seconds"
    if times.style == SPREADSHEET:
        return "spreadsheet days"
    return times.style.replace("-", " ") if times.style in DATE_ORDERS else times.style or ""
