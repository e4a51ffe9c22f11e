"""Counts, numbers and lengths of time in English."""

import math

from latchhmm.words import counted

WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_UNITS = ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)


def times_words(n: int) -> str:
    return {1: "once", 2: "twice"}.get(n, f"{n:,} times")


def how_many(low: int, high: float, noun: str = "") -> str:
    """Such as "at least twice", or with a noun "between 3 and 7 events"."""
    last = low if high == math.inf else int(high)
    number = counted(last, noun) if noun else times_words(last)
    if high == math.inf or low == high:
        return f"{'exactly' if low == high else 'at least'} {number}"
    return f"between {low:,} and {counted(last, noun or 'time')}" if low else f"at most {number}"


def ordinal(n: int) -> str:
    ending = "th" if 10 < n % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return {1: "first", 2: "second", 3: "third"}.get(n, f"{n:,}{ending}")


def number_words(number: float) -> str:
    """Exactly. A year or a code of four digits has no comma."""
    return f"{number:,.15g}" if abs(number) >= 1e4 else f"{number + 0.0:.15g}"


def clock_words(hours: float) -> str:
    """Such as 06:00, with any seconds."""
    minutes, seconds = divmod(int(round(hours * 3600, 3)), 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{seconds:02}" if seconds else text


def duration_words(seconds: float) -> str:
    """Exactly: in one unit if whole or half ones can count it, and otherwise in several."""
    parts: list[str] = []
    for unit, size in _UNITS:
        number = round(seconds / size, 12)
        if size == 1 or (number >= 1 and (number % (1 if parts else 0.5) == 0)):
            return " ".join([*parts, _of_unit(round(number, 6), unit)])
        if number >= 1 and not parts and (smaller := _in_next_unit(seconds, size)):
            return smaller
        if number >= 1:
            parts.append(_of_unit(number // 1, unit))
            seconds %= size
    raise AssertionError


def rough_duration(seconds: float) -> str:
    """In one unit, to two or three digits."""
    return rough_amount(seconds, is_duration=True)


def rough_amount(number: float, is_duration: bool, digits: int = 2) -> str:
    """A number, or with `is_duration` seconds, to at least `digits` digits."""
    units = _UNITS if is_duration else ()
    unit, size = next((pair for pair in units if abs(number) >= 2 * pair[1]), ("second", 1))
    number /= size
    number = round(number) if abs(number) >= 10 ** (digits - 1) else float(f"{number:.{digits}g}")
    return _of_unit(number, unit) if is_duration else number_words(number)


def _in_next_unit(seconds: float, size: int) -> str | None:
    """Such as 30 hours or 100 minutes."""
    unit, smaller = next(pair for pair in _UNITS if pair[1] < size)
    return (
        _of_unit(seconds / smaller, unit) if seconds < 4 * size and not seconds % smaller else None
    )


def _of_unit(number: float, unit: str) -> str:
    return f"1 {unit}" if number == 1 else f"{number_words(number)} {unit}s"
