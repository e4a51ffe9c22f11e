"""Between the clock on the wall in a named zone and UTC, summer time included."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.times.seconds import DAY, HAS_YEAR, HAS_ZONE, PER_SECOND, Times
from latchhmm.words import quoted


def is_zone(name: str) -> bool:
    """Not +02:00, which a database would take to be west of Greenwich."""
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return False
    return True


def check_zone(name: str | None) -> None:
    if name is not None and not is_zone(name):
        raise InputError(
            f"--timezone needs the name of a zone, such as Europe/Paris or UTC, not {quoted(name)}"
        )


def in_zone(times: Times, zone: str | None) -> Times:
    """Times that name no zone are taken to be in this one, and all get its offsets.

    Summer time is unknown without a year, so such times stay as they are written.
    """
    if zone is None or not (times.is_dated and times.has(HAS_YEAR)):
        return times
    whole = times.whole
    is_local = times.parts & HAS_ZONE == 0
    if times.style not in PER_SECOND and is_local.any():  # Unix times are in UTC.
        whole = np.where(is_local, whole - _offsets_on_wall(whole, zone), whole)
    return replace(times, whole=whole, offsets=_offsets_at(whole, zone))


def _offsets_at(seconds: np.ndarray, zone: str) -> np.ndarray:
    instants = _datetimes(seconds).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return _seconds(instants.dt.replace_time_zone(None)) - _seconds(instants)


def _offsets_on_wall(wall: np.ndarray, zone: str) -> np.ndarray:
    """As in databases, a repeated hour is its second passing, and a skipped one is not yet
    summer time."""
    clocks = _datetimes(wall)
    instants = clocks.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    offsets = _seconds(clocks) - _seconds(instants)
    if len(skipped := np.flatnonzero(np.isnan(offsets))):
        offsets[skipped] = _offsets_at(wall[skipped] - DAY, zone)
    return offsets


def _datetimes(seconds: np.ndarray) -> pl.Series:
    within_calendar = np.nan_to_num(seconds).clip(-6e10, 2.5e11)
    return pl.Series(within_calendar.astype(np.int64) * 1000).cast(pl.Datetime("ms"))


def _seconds(datetimes: pl.Series) -> np.ndarray:
    return datetimes.to_physical().to_numpy() / 1000
