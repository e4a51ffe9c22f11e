"""What orders a case's events besides their times, and whether those times can order them."""

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.coding import as_strings
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import LATE_DAYS, YEAR
from latchhmm.reading.times.parsing import read_times
from latchhmm.reading.times.seconds import DAY, HAS_DATE, HAS_YEAR, HAS_ZONE, ONE_DAY, Times
from latchhmm.words import Remarks, quoted

HOUR = 3600
DOWN_FOR_EACH_UP = 20  # steps between times, in a file that counts as newest first


def tie_breakers(
    stack: Stack, readings: list[Times], schema: LogSchema, remarks: Remarks
) -> tuple[np.ndarray, ...]:
    """Keys that order events of equal time. After them, the order of the files decides."""
    keys = [_ranks(stack.column("order"))] if schema.order else []
    if readings and (is_reversed := _newest_first(stack, readings[0].seconds)).any():
        remarks.notes.append("newest first")
        rows = np.arange(stack.n_rows)
        keys += [stack.files, np.where(is_reversed[stack.files], -rows, rows)]
    return tuple(keys)


def _ranks(column: pl.Series) -> np.ndarray:
    """Numbers and times sort as such, and anything else as text. An empty cell comes last."""
    text = column if column.dtype.is_temporal() else as_strings(column).str.strip_chars()
    text = text.replace("", None) if text.dtype == pl.String else text
    times, *others = read_times(text)
    if others or np.isnan(times.seconds).sum() > text.null_count():
        return text.rank("dense").fill_null(len(text) + 1).to_numpy()
    keys = pl.DataFrame({"whole": times.whole, "fraction": times.fraction}).to_struct()
    return keys.rank("dense").to_numpy()


def _newest_first(stack: Stack, seconds: np.ndarray) -> np.ndarray:
    """(files,): whether time runs backwards down the file. A single step back proves nothing."""
    files, none = stack.files, np.zeros(stack.files.max(initial=0) + 1, bool)

    def count(steps: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ups, downs = (np.bincount(files[rows[way]], minlength=len(none)) for way in steps)
        return ups, downs

    rows = np.arange(1, len(seconds))
    steps = np.diff(seconds) * (files[1:] == files[:-1])
    if np.count_nonzero(steps < 0) < 2:
        return none
    ups, downs = count(np.array([steps > 0, steps < 0]), rows)
    steps, rows = _steps_within_cases(stack, seconds)
    case_ups, case_downs = count(np.array([steps > 0, steps < 0]), rows)
    # Cases that are each of one instant say nothing, and then the file as a whole does.
    downs = np.maximum(case_downs, downs * (ups == 0))
    is_plain = (downs >= 2) & (downs >= DOWN_FOR_EACH_UP * case_ups)
    return is_plain | (is_plain.any() & (case_ups.sum() == 0))


def _steps_within_cases(stack: Stack, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The time from each row to the next of its case and file, and that next row."""
    case, rows = stack.cases.codes, np.flatnonzero(stack.usable)
    if (case[1:] < case[:-1]).any():
        rows = np.sort(case[rows].astype(np.int64) << 32 | rows) & 0xFFFFFFFF
    follows = (np.diff(case[rows]) == 0) & (np.diff(stack.files[rows]) == 0)
    return np.diff(seconds[rows])[follows], rows[1:][follows]


def check_order(stack: Stack, times: Times, schema: LogSchema, remarks: Remarks) -> None:
    """Refuse a table that could only be sorted by part of a time, and warn of a guess."""
    where = "the lines" if schema.raw else f"column {quoted(' '.join(schema.time))}"
    if times.has(HAS_ZONE) and not (times.parts[stack.usable] & HAS_ZONE).all():
        remarks.warnings.append(
            f"some times in {where} have a zone and some have none. "
            "Those with none are taken as UTC"
        )
    if times.has(HAS_YEAR) or schema.time_format == ONE_DAY or not stack.usable.any():
        return
    steps, _ = _steps_within_cases(stack, times.seconds)
    part, period = ("year", YEAR) if times.has(HAS_DATE) else ("date", DAY)
    lack, back = f"the times in {where} have no {part}", -steps.min(initial=0)
    if schema.raw:
        if steps.max(initial=0) > period / 2:
            remarks.warnings.append(
                f"{lack}, and in places they jump. The lines keep their own order there, so the "
                "time between them is a guess"
            )
    elif back > HOUR if part == "date" else back and np.ptp(times.seconds[stack.usable]) > YEAR / 2:
        raise InputError(
            f"{lack}, and some go back within a case, so they cannot order its events. Name the "
            f"column of the {part} too (--time {part.upper()} --time {quoted(schema.time[-1])}), "
            "or give --no-time to keep the order of the file"
            + f", or --time-format {ONE_DAY} if no case passes midnight"
            * (part == "date")
        )
    elif back > LATE_DAYS * (part == "year"):
        remarks.warnings.append(
            f"{lack}. Where they go back within a case, they are sorted as if they had the same "
            "one. --no-time keeps the order of the file"
        )
