"""How a log was read, in a form that a model file keeps, so that new data is read alike."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any, Literal, get_args

from latchhmm.data.question import Question
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.asking import sentence
from latchhmm.reading.stamps import STAMPS
from latchhmm.reading.timestamps import DATE_ORDERS, check_time_format
from latchhmm.words import flag, quoted

DURATIONS = ("slower_than", "window", "gap", "lead", "within", "at_age")
POINTS = ("at_step", "at_age", "at_event")

# "decimal comma" is numbers too, among which 1,234 is under two and 1.234 is over a thousand.
ValueKind = Literal["numbers", "decimal comma", "categories"]


@dataclass(frozen=True)
class LogSchema:
    """Columns are named as the data names them, and durations are in seconds.

    What belongs to one file (its format, separator, encoding or sheet, and the files that
    labelled it) is left out.
    """

    case: str | None = None
    event: tuple[str, ...] = ()
    lifecycle: str | None = None
    time: tuple[str, ...] = ()
    file_order: bool = False
    time_format: str | None = None  # as the user gave it
    date_order: str | None = None  # as the data showed it
    label: str | None = None
    output: str | None = None
    attribute: tuple[str, ...] = ()
    bins: dict[str, tuple[float, ...]] = field(default_factory=dict)
    raw: bool = False  # whether the events are the templates of raw lines
    pattern: str | None = None
    stamp: str | None = None  # the kind of timestamp in raw lines
    templates: tuple[str, ...] = ()
    outcome: tuple[str, ...] = ()
    end: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    slower_than: float | None = None
    window: float | None = None
    gap: float | None = None
    lead: float | None = None
    order: str | None = None  # the column that breaks ties between equal times
    message: str | None = None  # the column of free text that templates are made from
    keep: tuple[str, ...] = ()  # expressions for what templates leave unmasked
    forecasts: bool = False  # False: an outcome labels its whole, cut case
    within: float | None = None
    at_step: int | None = None
    at_age: float | None = None
    at_event: str | None = None
    target: str | None = None
    remaining_time: bool = False
    use: dict[str, ValueKind] = field(default_factory=dict)  # the columns that rules may test
    uses_time: bool = False

    def __post_init__(self) -> None:
        for name in DURATIONS:
            if (seconds := getattr(self, name)) is not None and not 0 < seconds < math.inf:
                raise InputError(f"{flag(name)} must be longer than zero")
        if self.at_step is not None and not 0 < self.at_step < 2**31:
            raise InputError("--at-step counts a case's events from 1")
        if self.time_format is not None:
            check_time_format(self.time_format)
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"{quoted(self.date_order)} is not an order of dates")
        if self.stamp not in (None, *STAMPS):
            raise InputError(f"{quoted(self.stamp)} is not a kind of timestamp")
        if self.pattern is not None:
            compiled(self.pattern, "pattern")
        if self.raw and self.at_event is not None:
            compiled(self.at_event, "at_event")
        for name in ("keep", "outcome", "end", "ignore") if self.raw else ("keep",):
            for expression in getattr(self, name):
                compiled(expression, name)

    @property
    def cuts_streams(self) -> bool:
        return self.window is not None or self.gap is not None

    @property
    def has_point(self) -> bool:
        """Whether each case is judged once, before its end."""
        return any(getattr(self, name) for name in POINTS)

    @property
    def is_number(self) -> bool:
        return self.remaining_time or self.target is not None

    @property
    def forecasts_streams(self) -> bool:
        return self.forecasts and self.cuts_streams and not self.remaining_time

    @property
    def horizon(self) -> float | None:
        """A stream's is by default its window or gap, after any lead that would use it all up."""
        if self.within or not self.forecasts_streams:
            return self.within
        reach, lead = self.window or self.gap or 0, self.lead or 0
        return reach if lead < reach else lead + reach

    @property
    def question(self) -> Question:
        streams = self.forecasts_streams
        if streams or self.has_point:
            judged: Any = "stream" if streams else "point"
        else:
            judged = "every step" if self.forecasts else "end"
        return Question(
            judged,
            is_forecast=self.forecasts,
            horizon=self.horizon,
            look_back=self.window if streams else None,
            uses_time=self.uses_time or streams,
            is_duration=self.remaining_time,
            sentence=sentence(self),
        )

    def whole_case(self) -> "LogSchema":
        """The same, but with an outcome as the label of its whole, cut case."""
        is_labelled = self.label or self.target or self.slower_than
        asks_outcome = self.forecasts or (self.outcome and not is_labelled)
        for name in ("within", *POINTS, "remaining_time") if asks_outcome else ():
            if getattr(self, name):
                raise InputError(
                    f"{flag(name)} asks for a forecast, so it does not go with --whole-case, or "
                    "with a model that was fitted on whole cases"
                )
        return replace(self, forecasts=False)

    @property
    def named_columns(self) -> list[str]:
        """Those by which a header is recognised."""
        return [*filter(None, [self.case, self.label]), *self.event, *self.time]

    @property
    def durations(self) -> list[str]:
        """The settings in use that measure time."""
        names = [name for name in (*DURATIONS, "remaining_time") if getattr(self, name)]
        return names + ["use"] * self.uses_time

    def to_json(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as JSON values."""
        settings = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: _with_lists(value) for name, value in settings.items() if value}

    @staticmethod
    def from_json(settings: Any) -> "LogSchema":
        try:
            if not isinstance(settings, dict):
                raise InputError("they are not a JSON object")
            return LogSchema(**{name: _checked(name, value) for name, value in settings.items()})
        except InputError as error:
            raise InputError(f"the model's reading settings are damaged: {error}") from None


def compiled(expression: str, option: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise InputError(
            f"{flag(option)} {quoted(expression)} is not a regular expression: {error}"
        ) from None


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e308


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _are_edges(edges: Any) -> bool:
    return (
        isinstance(edges, list)
        and len(edges) < limits.BINS
        and all(map(_is_number, edges))
        and all(float(low) < float(high) for low, high in pairwise(edges))
    )


_SHAPES: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    bool: ("true or false", lambda value: isinstance(value, bool)),
    str | None: ("text", lambda value: value is None or _is_text(value)),
    int | None: ("a whole number", lambda value: value is None or type(value) is int),
    dict[str, ValueKind]: (
        "a kind of value for each column",
        lambda value: (
            isinstance(value, dict) and all(kind in get_args(ValueKind) for kind in value.values())
        ),
    ),
    float | None: ("a number", lambda value: value is None or _is_number(value)),
    tuple[str, ...]: (
        "a list of texts",
        lambda value: isinstance(value, list) and all(map(_is_text, value)),
    ),
    dict[str, tuple[float, ...]]: (
        "ascending edges for each column",
        lambda value: (
            isinstance(value, dict)
            and all(_is_text(key) and _are_edges(edges) for key, edges in value.items())
        ),
    ),
}


def _checked(name: Any, value: Any) -> Any:
    types = {item.name: item.type for item in fields(LogSchema)}
    if name not in types:
        raise InputError(f"{quoted(name)} is not a setting that this version knows")
    expected, fits = _SHAPES[types[name]]
    if not fits(value):
        raise InputError(f"{name} must be {expected}, not {quoted(value)}")
    if name == "bins":
        return {key: tuple(map(float, edges)) for key, edges in value.items()}
    return tuple(value) if isinstance(value, list) else value
