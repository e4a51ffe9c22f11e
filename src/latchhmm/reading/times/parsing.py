"""From a column of dates or numbers to Times. polars parses the dates, a shape at a time."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from latchhmm.reading.decoding.cells import as_number, tidy
from latchhmm.reading.decoding.coding import FEW, as_strings, distinct, texts
from latchhmm.reading.times.seconds import (
    DATE_ORDERS,
    DAY,
    HAS_CLOCK,
    HAS_DATE,
    HAS_YEAR,
    HAS_ZONE,
    PER_SECOND,
    SPREADSHEET,
    UNIX_TIMES,
    WHOLE,
    Times,
)
from latchhmm.reading.times.shapes import (
    LONGEST,
    SAME_DIGITS,
    STAND_IN_YEAR,
    TimeLayout,
    layout_of,
    shape_of,
)
from latchhmm.reading.times.zones import in_zone

SPREADSHEET_1970 = 25569
COMPACT_DATE = r"(19[5-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d|\d{4}|\d{6}(\d{3}|\.\d+)?)?"
WRAPPED_COUNT = r"^/Date\(([0-9]+)(?:[+-][0-9]{4})?\)/$"  # as .NET and OData write Unix times
SAMPLE_ROWS = 200
_SEARCHES = 4  # for one shape each; it takes about as long to find the shape of every row
_DIRECTIVES = {HAS_CLOCK: "HIXc", HAS_DATE: "mbBjxcUWV", HAS_YEAR: "YyGxc", HAS_ZONE: "z"}

_Group = tuple[str, Any, pl.Series | str]  # a shape, its rows and their texts, or just one of each


def read_times(
    column: pl.Series, style: str | None = None, usual_order: str | None = None
) -> list[Times]:
    """Every reading that the column allows: one, unless its dates could be in either order.

    `usual_order` settles such dates, but gives way where the column shows another order.
    """
    if column.dtype.is_temporal():
        return [_from_typed(column)]
    if style and "%" in style:
        return [_by_pattern(column, style)]
    if column.dtype == pl.String and re.match(
        WRAPPED_COUNT, next(iter(column.drop_nulls()[:1]), "")
    ):
        column = column.str.extract(WRAPPED_COUNT)
    style = style or unit_of(column)
    if style in (*PER_SECOND, SPREADSHEET):
        return [_from_counts(column, str(style))]
    return read_dates(column, [style] if style in DATE_ORDERS else DATE_ORDERS, usual_order)


def unit_of(column: pl.Series) -> str | None:
    """The unit that makes these numbers Unix times of our age, or else seconds. None for dates."""
    values = texts(column.gather_every(len(column) // SAMPLE_ROWS + 1)).values
    numbers = [number for text in values if not math.isnan(number := as_number(text))]
    n_compact = sum(bool(re.fullmatch(COMPACT_DATE, text)) for text in values)
    if 2 * len(numbers) <= len(values) or n_compact > 0.9 * len(numbers):
        return None
    size = np.searchsorted([3e11, 3e14, 3e17, 5e18], np.median(numbers), side="right")
    return [*PER_SECOND, "seconds"][size]


def read_dates(column: pl.Series, orders: Sequence[str], usual_order: str | None) -> list[Times]:
    """As `read_times`, for text that is known to hold dates."""
    groups = list(_by_shape(as_strings(column)))
    layouts = {
        order: tuple(layout_of(group[0], order) for group in groups) for order in DATE_ORDERS
    }
    parsed = {key: _parsed(groups, key, len(column)) for key in {layouts[o] for o in orders}}
    if len(set(layouts.values())) == 1:
        return list(parsed.values())
    return _likeliest([replace(parsed[layouts[o]], style=o) for o in orders], usual_order)


def _likeliest(readings: list[Times], usual_order: str | None) -> list[Times]:
    """The readings that leave the fewest rows unread, less those that repeat another."""
    unread = [np.isnan(times.whole).sum() for times in readings]
    best = [times for times, n in zip(readings, unread, strict=True) if n == min(unread)]
    first, *others = best
    if others and all(np.array_equal(first.whole, o.whole, equal_nan=True) for o in others):
        return [replace(first, style=None)]
    if usual := [times for times in best if times.style == usual_order]:
        return usual
    if others and best[-1].style == "year-first":
        # Most dates with short years can be read backwards too, but then they span decades.
        spans = [np.nanmax(times.whole) - np.nanmin(times.whole) for times in best]
        return best if 10 * spans[-1] < min(spans[:-1]) else best[:-1]
    return best


def _by_shape(column: pl.Series) -> Iterator[_Group]:
    rows = np.arange(len(column))
    for _ in range(_SEARCHES):
        first = (column[0] or "")[:LONGEST] if len(column) > FEW else ""
        if not first or column[0] != tidy(first):
            break
        shape = shape_of(first)
        if _all_have(column, shape):
            yield shape, rows, column
            return
        expression = pl.escape_regex(shape).replace("0", "[0-9]")
        fits = column.str.contains(f"^{expression}$").fill_null(False)
        yield shape, rows[fits.to_numpy()], column.filter(fits)
        rows = rows[~fits.to_numpy()]
        column = column.filter(~fits)
    if len(column) <= FEW:
        cells = [tidy(text or "") for text in column.to_list()]
        yield from ((shape_of(text), row, text) for row, text in zip(rows, cells, strict=True))
        return
    column = column.str.strip_chars()
    shapes = distinct(column.str.replace_many(list("123456789"), ["0"] * 9))
    order = np.argsort(shapes.codes, kind="stable")
    ends = np.cumsum(np.bincount(shapes.codes + 1))
    for shape, start, end in zip(shapes.values, ends, ends[1:], strict=False):
        if any(layout_of(shape, style) for style in DATE_ORDERS):
            yield shape, rows[order[start:end]], column.gather(order[start:end])


def _all_have(column: pl.Series, shape: str) -> bool:
    """The usual case, and thrice as quick to see as by a regular expression."""
    if not column.str.len_bytes().eq_missing(len(shape)).all():
        return False
    text = column.str.join("").cast(pl.Binary).item()
    return text.translate(SAME_DIGITS) == shape.encode() * len(column)


def _parsed(groups: list[_Group], layouts: Sequence[TimeLayout | None], n_rows: int) -> Times:
    times = Times.unread(n_rows)
    if any(layout and layout.parts & HAS_ZONE for layout in layouts):
        times = replace(times, offsets=np.zeros(n_rows))
    for (shape, rows, cells), layout in zip(groups, layouts, strict=True):
        if layout:
            rows = slice(None) if isinstance(cells, pl.Series) and len(cells) == n_rows else rows
            times.whole[rows], times.fraction[rows], offsets = _seconds(cells, shape, layout)
            times.parts[rows] = layout.parts
            if times.offsets is not None:
                times.offsets[rows] = offsets
    return times


def _seconds(cells: pl.Series | str, shape: str, layout: TimeLayout) -> tuple[Any, Any, Any]:
    """The whole seconds, fractions and offsets of times that have one shape, or of one time."""
    spans = dict(layout.spans)
    text = cells.encode() if isinstance(cells, str) else b""
    if isinstance(cells, pl.Series) and spans.keys() & {"f", "z"}:
        text = cells.str.join("").cast(pl.Binary).item()

    def number(name: str) -> Any:
        """A fraction or an offset, either of which would put polars on its slow path."""
        if name not in spans:
            return 0.0
        start, end = (len(shape[:at].encode()) for at in spans[name])
        rows = np.frombuffer(text, np.uint8).reshape(-1, len(shape.encode()))
        value = sum((rows[:, at] - ord("0")) * 10.0 ** (end - 1 - at) for at in range(start, end))
        return np.squeeze(value)

    whole = by_python(cells, layout) if isinstance(cells, str) else _by_polars(cells, shape, layout)
    if layout.half:
        hour = whole % DAY // 3600
        true_hour = hour % 12 + (12 if layout.half == "p" else 0)
        whole += np.where(hour > 12, np.nan, true_hour - hour) * 3600
    offsets = layout.offset + layout.sign * (number("z") * 3600 + number("zz") * 60)
    start, end = spans.get("f", (0, 0))
    # After a colon come milliseconds, which some programs do not pad.
    digits = end - start if shape[start - 1] in ".," else max(end - start, 3)
    return whole - offsets, number("f") / 10.0**digits, offsets


def _by_polars(cells: pl.Series, shape: str, layout: TimeLayout) -> np.ndarray:
    """Seconds by the clock on the wall. What the text lacks is put before it."""
    spans = {name: span for name, span in layout.spans if name in "YymdHMS"}
    given = _defaults(layout) | ({"M": 0} if "H" in spans else {})
    given = {name: value for name, value in given.items() if name not in spans}
    text = []
    pattern = "".join(f"%{name} " for name in given)
    at = 0
    start = 0
    for name, span in spans.items():
        if "0" in (between := shape[at : span[0]]):  # A fraction or an offset, before the year.
            text.append(cells.str.slice(start, at - start))
            start = span[0]
            between = ""
        pattern = f"{pattern}{between}%{name}"
        at = span[1]
    text.append(cells.str.slice(start, at - start) if start or at < len(shape) else cells)
    joined = sum(text[1:], text[0])
    joined = "".join(f"{value:02} " for value in given.values()) + joined if given else joined
    ticks = joined.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    whole = ticks.to_physical().to_numpy() / 1000
    if "H" in spans and ticks.has_nulls():
        rows = np.flatnonzero(cells.str.slice(spans["H"][0], 2) == "24")
        whole[rows] = [by_python(text, layout) for text in cells.gather(rows)]
    return whole


def by_python(text: str, layout: TimeLayout) -> float:
    """The same for one time, many times sooner than a call into polars. It allows 24:00 too."""
    fields = _defaults(layout) | {name: int(text[start:end]) for name, (start, end) in layout.spans}
    year = fields["Y"] if "y" not in fields else 1970 + (fields["y"] - 70) % 100
    hour, minute, second = (fields.get(name, 0) for name in "HMS")
    with suppress(ValueError):
        day = datetime(year, fields["m"], fields["d"], tzinfo=UTC).timestamp()
        if hour <= 24 and minute < 60 and second <= 60:
            return day + 3600 * hour + 60 * minute + second
    return math.nan


def _defaults(layout: TimeLayout) -> dict[str, int]:
    year = {"Y": STAND_IN_YEAR if layout.parts & HAS_DATE else 1970}
    return ({} if layout.parts & HAS_YEAR else year) | {"m": layout.month or 1, "d": 1}


def _by_pattern(column: pl.Series, pattern: str) -> Times:
    """The user's pattern is Python's, whose directives are not quite those of polars."""
    parts = sum(part for part, names in _DIRECTIVES.items() if re.search(f"%[{names}]", pattern))
    year = "" if parts & HAS_YEAR else f"{STAND_IN_YEAR if parts & HAS_DATE else 1970} "
    # Beside %H, strptime would read "pm" and then drop it.
    patterns = dict.fromkeys([pattern.replace("%H", "%I") if "%p" in pattern else pattern, pattern])

    def seconds(text: str) -> tuple[float, float, float]:
        for attempt in patterns:
            with suppress(ValueError):
                found = datetime.strptime(year + text, f"%Y {attempt}" if year else attempt)
                whole = found.replace(microsecond=0, tzinfo=found.tzinfo or UTC).timestamp()
                offset = found.utcoffset() or timedelta()
                return whole, found.microsecond / 1e6, offset.total_seconds()
        return math.nan, 0, 0

    values, codes = texts(column)
    whole, fraction, offsets = np.array([*map(seconds, values), (math.nan, 0, 0)]).T[:, codes]
    times = Times(whole, fraction, np.full(len(column), parts, np.uint8), pattern)
    return replace(times, offsets=offsets) if parts & HAS_ZONE else times


def _from_typed(column: pl.Series) -> Times:
    lacks: dict[Any, int] = {
        pl.Date: HAS_CLOCK,
        pl.Time: HAS_DATE | HAS_YEAR,
        pl.Duration: HAS_DATE,
    }
    known = WHOLE - lacks.get(column.dtype.base_type(), 0)
    zone = getattr(column.dtype, "time_zone", None)
    if zone:
        known |= HAS_ZONE
    column = column.cast(pl.Datetime("ms")) if column.dtype == pl.Date else column
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(column.dtype, "time_unit", "ns")]
    return in_zone(_from_ticks(column.to_physical(), per_second, known), zone)


def _from_ticks(ticks: pl.Series, per_second: int, parts: int) -> Times:
    counts = ticks.fill_null(0).to_numpy()
    whole = counts // per_second
    fraction = (counts - whole * per_second) / per_second
    seconds = whole.astype(float)
    if ticks.has_nulls():
        seconds[ticks.is_null().to_numpy()] = np.nan
    return Times(seconds, fraction, np.full(len(ticks), parts, np.uint8))


def _from_counts(column: pl.Series, unit: str) -> Times:
    """Whole numbers are read as such, since a float would round their nanoseconds away."""
    column = column if column.dtype.is_integer() else column.cast(pl.String)
    if (ticks := column.cast(pl.Int64, strict=False)).has_nulls() and column.dtype == pl.String:
        ticks = (column := column.str.strip_chars()).cast(pl.Int64, strict=False)
    times = _from_ticks(ticks, PER_SECOND.get(unit, 1), WHOLE)
    if len(rows := np.flatnonzero(np.isnan(times.whole))):
        reals = column.gather(rows).cast(pl.Float64, strict=False).to_numpy(writable=True)
        odd = np.flatnonzero(~np.isfinite(reals))
        written = texts(column.gather(rows[odd]))
        reals[odd] = written.spread(list(map(as_number, written.values)), np.nan, float)
        times.whole[rows], rest = np.divmod(reals, PER_SECOND.get(unit, 1))
        times.fraction[rows] = rest / PER_SECOND.get(unit, 1)
    if len(rows) and unit == "seconds" and column.dtype == pl.String:
        rows = column.str.contains(r"^[0-9]{10}\.[0-9]{9}$").arg_true().to_numpy()
        times.whole[rows] = column[rows].str.head(10).cast(pl.Float64)
        times.fraction[rows] = column[rows].str.tail(10).cast(pl.Float64)
    if unit == SPREADSHEET:
        seconds = ((times.seconds - SPREADSHEET_1970) * DAY).round(3)
        times = Times(seconds, np.zeros(len(column)), times.parts)
    return replace(_in_own_units(times), style=unit)


def _in_own_units(times: Times) -> Times:
    """A log that two programs wrote may mix Unix seconds with milliseconds."""
    low, high = np.fmin.reduce(times.whole, initial=np.inf), np.fmax.reduce(times.whole, initial=0)
    if not 0 < 100 * low < high:
        return times
    seconds = times.seconds * 1000 ** np.round(np.log10(UNIX_TIMES[1] / times.seconds) / 3)
    if ((seconds < UNIX_TIMES[0]) | (seconds > UNIX_TIMES[1])).any() or high < UNIX_TIMES[0]:
        return times
    whole, fraction = np.divmod(seconds, 1)
    return Times(whole, fraction, times.parts)
