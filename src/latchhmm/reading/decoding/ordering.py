"""What orders a case's events besides their times, and whether those times can order them."""

import re

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import MISSING
from latchhmm.reading.decoding.coding import as_strings, distinct
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.formats.header import ORDER_NAME, name_key
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import LATE_DAYS, LATE_SECONDS, YEAR
from latchhmm.reading.times.parsing import read_times
from latchhmm.reading.times.parts import joined
from latchhmm.reading.times.seconds import (
    DAY,
    HAS_DATE,
    HAS_YEAR,
    HAS_ZONE,
    ONE_DAY,
    PER_SECOND,
    UNIX_TIMES,
    Times,
    time_text,
)
from latchhmm.words import Remarks, Tally, quoted

HOUR = 3600
DOWN_FOR_EACH_UP = 20  # steps between times, in a file that counts as newest first
_DOUBTFUL = 4  # the same, in one that may be
_CASES_JUDGED = 200
_ROWS_JUDGED = 50_000
_COUNTER_NAME = re.compile("(order|position|rank|index|step|version|record(id|number))$")
_NO_CHANCE = 10  # steps at which a column rises with the time


def tie_breakers(
    stack: Stack, readings: list[Times], schema: LogSchema, remarks: Remarks
) -> tuple[np.ndarray, ...]:
    """Keys that order events of equal time. After them, the order of the files decides."""
    keys = [_ranks(stack.column("order"))] if schema.order else []
    warnings = [] if keys else remarks.warnings
    if readings and (is_reversed := _newest_first(stack, readings[0].seconds, warnings)).any():
        remarks.notes.append("newest first")
        rows = np.arange(stack.n_rows)
        keys += [stack.files, np.where(is_reversed[stack.files], -rows, rows)]
    return tuple(keys)


def unused_orders(frame: pl.DataFrame, others: list[pl.Series], choice: LogSchema) -> list[str]:
    """The columns, of those sampled in `others`, that count a case's events in order of time but
    would break its ties otherwise than the file does. Some whole cases are enough to tell."""
    names = [column.name for column in others if _are_counts(column)]
    if not names or (ids := frame[str(choice.case)]).dtype.is_nested():
        return []
    some = ids.gather_every(len(ids) // _CASES_JUDGED + 1).implode()
    frame = frame[ids.is_in(some).arg_true()[:_ROWS_JUDGED]]
    case = distinct(frame[ids.name]).codes
    seconds = np.zeros(len(frame))
    if choice.time:
        seconds = read_times(joined([frame[n] for n in choice.time]), choice.time_format)[0].seconds

    def disagrees(name: str) -> bool:
        counts = as_strings(frame[name]).cast(pl.Float64, strict=False).to_numpy()
        rows = np.lexsort((counts, case))
        follows = np.diff(case[rows]) == 0
        steps, waits, moves = (np.diff(a)[follows] for a in (counts[rows], seconds[rows], rows))
        if not (steps > 0).all() or (waits < 0).any():
            return False
        is_order = ORDER_NAME.fullmatch(key := name_key(name)) or _COUNTER_NAME.search(key)
        is_order = is_order or (steps == 1).all()
        is_newest_first = (waits > 0).any() and (moves[waits > 0] < 0).all()
        is_wrong = ((moves[waits == 0] < 0) != is_newest_first).any()
        return bool(is_wrong and (is_order or np.count_nonzero(waits > 0) >= _NO_CHANCE))

    return list(filter(disagrees, names))


def _are_counts(sample: pl.Series) -> bool:
    if sample.dtype.is_nested() or sample.has_nulls() or sample.n_unique() < 2:
        return False
    return as_strings(sample).str.contains(r"^[0-9]{1,15}$").all()


def _ranks(column: pl.Series) -> np.ndarray:
    """Numbers and times sort as such, and text with S9 before S10. An empty cell comes last."""
    text = column if column.dtype.is_temporal() else as_strings(column).str.strip_chars()
    text = text.replace(list(MISSING), None) if text.dtype == pl.String else text
    if text.dtype == pl.String and _have_thousands(text):
        text = text.str.replace_all("[.,' ]", "")
    times, *others = read_times(text)
    if others or np.isnan(times.seconds).sum() > text.null_count() or _are_outline(text):
        text = text.str.replace_all("[0-9]+", "0" * 20 + "$0").str.replace_all(
            "0*([0-9]{20})", "$1"
        )
        return text.rank("dense").fill_null(len(text) + 1).to_numpy()
    keys = pl.DataFrame({"whole": times.whole, "fraction": times.fraction}).to_struct()
    return keys.rank("dense").to_numpy()


def _have_thousands(text: pl.Series) -> bool:
    """As in 999, 1.000 and 1.001. Decimals would be padded in every cell."""
    is_grouped = text.str.contains("^[1-9][0-9]{0,2}(?:[.,' ][0-9]{3})+$")
    return (
        is_grouped.any()
        and (is_grouped | text.str.contains("^[0-9]{1,3}$")).all()
        and (is_grouped.all() or text.str.contains("^[0-9]{3}$|[.,' ][0-9]{2}0$").any())
    )


def _are_outline(text: pl.Series) -> bool:
    """As in 1.9 and 1.10, where decimals would have a last zero only to be equally long."""
    if text.dtype != pl.String or not text.str.contains("^[0-9]+[.][1-9][0-9]*0$").any():
        return False
    return text.str.extract("[.]([0-9]+)$").str.len_bytes().drop_nulls().n_unique() > 1


def _newest_first(stack: Stack, seconds: np.ndarray, warnings: list[str | Tally]) -> np.ndarray:
    """(files,): whether time runs backwards down the file."""
    files = stack.files
    n_files = stack.files.max(initial=0) + 1

    def count(steps: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
        return [np.bincount(own[way], minlength=n_files) for way in (steps > 0, steps < 0)]

    steps = np.where(files[1:] == files[:-1], np.diff(seconds), 0)
    case = stack.cases.codes
    is_within = case[1:] == case[:-1]
    n_forward = np.count_nonzero((steps > 0) & is_within) if n_files == 1 else 0
    is_sorted = n_forward and (case[1:] >= case[:-1]).all() and not ((steps < 0) & is_within).any()
    if is_sorted or not (steps < 0).any() or _DOUBTFUL * n_forward > len(steps):  # as in most logs
        return np.zeros(n_files, bool)
    ups, downs = count(steps, files[1:])
    steps, rows = _steps_within_cases(stack, seconds)
    case_ups, case_downs = count(steps, files[rows])
    # One step back proves nothing. Nor does a list of cases that have one date each.
    evidence = np.maximum(case_downs, np.where((ups == 0) & (case_downs > 0), downs, 0))
    is_plain = evidence >= np.maximum(2, DOWN_FOR_EACH_UP * case_ups)
    may_be = not ups.any() or case_downs.sum() > _DOUBTFUL * case_ups.sum()
    if may_be and not is_plain.any() and (steps == 0).any():
        warnings.append(
            "the file may be newest first, but events of equal time are taken in its order. If "
            "that is wrong, give --order"
        )
    return is_plain | (is_plain.any() & (not case_ups.any()))


def _steps_within_cases(stack: Stack, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The time from each row to the next of its case and file, and that next row."""
    case = stack.cases.codes
    rows = np.flatnonzero(stack.usable)
    if (case[1:] < case[:-1]).any():
        rows = np.sort(case[rows].astype(np.int64) << 32 | rows) & 0xFFFFFFFF
    follows = (np.diff(case[rows]) == 0) & (np.diff(stack.files[rows]) == 0)
    return np.diff(seconds[rows])[follows], rows[1:][follows]


def check_order(stack: Stack, times: Times, schema: LogSchema, remarks: Remarks) -> None:
    """Refuse a table that could only be sorted by part of a time, and warn of a guess."""
    where = "the lines" if schema.raw else f"column {quoted(' '.join(schema.time))}"
    is_mixed = times.has(HAS_ZONE) and not (times.parts[stack.usable] & HAS_ZONE).all()
    if is_mixed and not schema.timezone:
        remarks.warnings.append(
            f"some times in {where} have a zone and some have none. "
            "Those with none are taken as UTC, unless you give --timezone"
        )
    if re.fullmatch("(?!.*%p).*%I.*", schema.time_format or ""):
        remarks.warnings.append("--time-format has %I and no %p, so every time is before noon")
    if re.fullmatch("(?!.*%[mbB])(?=.*%[Yy]).*%d.*", schema.time_format or ""):
        remarks.warnings.append("--time-format has no month (%m), so every time is in January")
    if times.style in [*PER_SECOND][1:] and schema.durations and not schema.time_format:
        latest = np.nanmax(times.whole)
        if not UNIX_TIMES[0] < latest < UNIX_TIMES[1]:
            remarks.warnings.append(
                f"the numbers in {where} are taken as Unix {times.style}, so they end in "
                f"{time_text(latest)[:4]}. If they count something else, every duration is wrong: "
                "save them as dates, or give --time-format"
            )
    is_local = schema.raw and not times.has(HAS_ZONE) and times.style not in PER_SECOND
    if (times.has(HAS_YEAR) and not is_local) or schema.time_format == ONE_DAY:
        return
    steps, _ = _steps_within_cases(stack, times.seconds)
    is_slip = (steps < -LATE_SECONDS) & (steps >= -DAY / 2)
    is_backwards = is_slip.sum() > 1 and not (steps > 0).any()
    if is_local and is_slip.any() and not is_backwards:
        after = "of a case, which is sorted by it. If the clocks were put back, give --no-time"
        remarks.warnings.append(Tally(int(is_slip.sum()), "line", after, "the time goes back at"))
    if times.has(HAS_YEAR) or not stack.usable.any():
        return
    part, period = ("year", YEAR) if times.has(HAS_DATE) else ("date", DAY)
    lack = f"the times in {where} have no {part}"
    back = -steps.min(initial=0)
    if schema.raw and steps.max(initial=0) > period / 2:
        remarks.warnings.append(
            f"{lack}, and in places they jump. The lines keep their own order there, so the "
            "time between them is a guess"
        )
    is_long = np.ptp(times.seconds[stack.usable]) > YEAR / 2
    if not schema.raw and (back > HOUR if part == "date" else back and is_long):
        one_day = f", or --time-format {ONE_DAY} if no case passes midnight"
        raise InputError(
            f"{lack}, and some go back within a case, so they cannot order its events. Name the "
            f"column of the {part} too (--time {part.upper()} --time {quoted(schema.time[-1])}), "
            f"or give --no-time to keep the order of the file{one_day if part == 'date' else ''}"
        )
    if back > (LATE_DAYS if part == "year" else 0):
        remarks.warnings.append(
            f"{lack}. Where they go back within a case, they are sorted as if they had the same "
            "one. --no-time keeps the order of the file"
        )
