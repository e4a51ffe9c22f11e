"""What a trigger's number is compared with: numbers, durations, times of day, days and names."""

import ast
import math
import re
from typing import Any

from latchhmm.errors import InputError
from latchhmm.latches.expressions.syntax import suggestion
from latchhmm.latches.language.quantities import WEEKDAYS
from latchhmm.reading.options import as_seconds
from latchhmm.words import quoted


def is_constant(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        node = node.operand
    return isinstance(node, ast.Constant | ast.Tuple | ast.List | ast.Set)


def constant(node: ast.expr) -> Any:
    """Text, a number, or a tuple of them."""
    if isinstance(node, ast.Tuple):
        return tuple(map(constant, node.elts))
    sign = 1
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        sign, node = -1 if isinstance(node.op, ast.USub) else 1, node.operand
    if isinstance(node, ast.Constant):
        if isinstance(node.value, str | bool) and sign == 1:
            return node.value
        if isinstance(node.value, int | float) and abs(node.value) < 1e308:
            return sign * node.value
    if isinstance(node, ast.Name):
        raise InputError(f'a name needs quotes, as in "{node.id:.40}"')
    raise InputError("a name in quotes or a number is needed here")


def number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"a number is needed here, not {quoted(value)}")
    return float(value)


def whole(value: Any, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"a whole number from {least} to {most} is needed here")
    return value


def seconds(value: Any) -> float:
    """A bare number could be in any unit, so only 0 may be one."""
    if value == 0:
        return 0.0
    unit_needed = InputError(
        f'a duration in quotes is needed here, such as "90s", "1h30m" or "5d", not {quoted(value)}'
    )
    if not isinstance(value, str):
        raise unit_needed
    try:
        length = as_seconds(value.removeprefix("-"), "rule")
    except InputError:
        raise unit_needed from None
    if not math.isfinite(length):
        raise InputError("this duration is too long")
    return -length if value.startswith("-") else length


def minute_of_day(value: Any) -> int:
    match = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])", str(value))
    if not match or (minute := 60 * int(match[1]) + int(match[2])) > 24 * 60:
        raise InputError(f'a time of day is needed here, such as "06:30", not {quoted(value)}')
    return minute


def weekday(value: Any) -> int:
    """Monday is 0."""
    for day, name in enumerate(WEEKDAYS):
        if str(value).capitalize() in (name, name[:3]):
            return day
    raise InputError(f"{quoted(value)} is no weekday. {suggestion(str(value), WEEKDAYS, 'days')}")


def run_of_days(days: set[int]) -> tuple[int, int]:
    """The first of them, and how many there are."""
    firsts = [day for day in sorted(days) if (day - 1) % 7 not in days]
    if len(firsts) > 1:
        raise InputError("the days must follow one another. Write a rule for each run of days")
    return min(firsts, default=0), len(days)
