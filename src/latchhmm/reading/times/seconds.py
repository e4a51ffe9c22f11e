"""Times as seconds since 1970, and the styles in which a column may write them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal

import numpy as np

from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import MISSING
from latchhmm.words import listed, quoted

DAY = 86400
DATE_ORDERS = ("day-first", "month-first", "year-first")
PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
SPREADSHEET = "spreadsheet"  # days since the end of 1899
NO_TIME = (*MISSING, "NaT", "None")
ONE_DAY = "one-day"  # times of day that need no date
# Times of day that may have lost their zeros, so that one cell does not show what it means.
BareClock = Literal["HHMM", "HHMMSS", "H.MM", "share of the day"]
UNIX_TIMES = 9e8, 2.2e9  # from 1998 to 2039: numbers between these look like times
FIRST_UNIX_TIME = 3e8  # Smaller numbers are taken to count from the start of something else.

# The parts that a written time may have. One with no zone counts as UTC.
HAS_CLOCK = 1
HAS_DATE = 2
HAS_YEAR = 4
HAS_ZONE = 8
WHOLE = HAS_CLOCK | HAS_DATE | HAS_YEAR


@dataclass(frozen=True)
class Times:
    """One reading of a column. One float cannot hold nanoseconds since 1970, so there are two."""

    whole: np.ndarray  # (rows,) NaN where the time is empty or unreadable
    fraction: np.ndarray  # (rows,)
    parts: np.ndarray  # (rows,) uint8: those that each time has
    style: str | None = None  # None where every style reads the column alike
    offsets: np.ndarray | None = None  # (rows,) of the local clock, if zones are known

    @staticmethod
    def unread(n_rows: int) -> "Times":
        return Times(np.full(n_rows, np.nan), np.zeros(n_rows), np.zeros(n_rows, np.uint8))

    @cached_property
    def seconds(self) -> np.ndarray:
        return self.whole + self.fraction

    @property
    def remainder(self) -> np.ndarray:
        """(rows,): what `seconds` rounds away, which orders events nanoseconds apart."""
        return self.fraction - (self.seconds - self.whole)

    def has(self, part: int) -> bool:
        return bool(np.bitwise_or.reduce(self.parts) & part)

    @property
    def is_dated(self) -> bool:
        if self.style == "seconds":
            return bool(np.nanmax(self.whole, initial=0) >= FIRST_UNIX_TIME)
        return self.has(HAS_DATE)

    @property
    def known_parts(self) -> int:
        """Those that some time has. HAS_ZONE means that the seconds are truly UTC's."""
        is_count = self.style in PER_SECOND
        if is_count and not self.is_dated:
            return 0
        parts = int(np.bitwise_or.reduce(self.parts))
        return parts | HAS_ZONE if is_count or self.offsets is not None else parts

    def take(self, rows: np.ndarray) -> "Times":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Times(self.whole[rows], self.fraction[rows], self.parts[rows], self.style, offsets)


def check_time_format(time_format: str) -> None:
    names = (*DATE_ORDERS, *PER_SECOND, SPREADSHEET, ONE_DAY)
    if time_format in names:
        return
    try:
        if "%" in time_format:
            dated = time_format if re.search("%[YyGxc]", time_format) else f"%Y {time_format}"
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(dated), dated)
            return
    except (ValueError, re.error):
        pass
    raise InputError(
        f"--time-format must be one of {listed(names)}, or a pattern such as "
        f"'%d.%m.%Y %H:%M', not {quoted(time_format)}"
    )


def describe_style(times: Times) -> str:
    if times.style in PER_SECOND:
        return f"Unix {times.style}" if times.is_dated else "numbers, taken as seconds"
    if times.style == SPREADSHEET:
        return "spreadsheet days"
    return times.style.replace("-", " ") if times.style in DATE_ORDERS else times.style or ""


def time_text(seconds: float, dated: bool = True) -> str:
    """An ISO date and time, or the plain number where times are not dates."""
    if not dated or not -6.2e10 < seconds < 2.5e11:
        return f"{seconds:.6f}".rstrip("0").rstrip(".")
    text = (datetime(1970, 1, 1) + timedelta(seconds=float(seconds))).isoformat(" ")
    return text.removesuffix("000") if "." in text else text
