"""How a log was read, in a form that a model file keeps, so that new data is read alike."""

import math
import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec

from latchhmm.data.question import Question
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.question.sentence import sentence
from latchhmm.reading.times.seconds import DATE_ORDERS, BareClock, check_time_format
from latchhmm.reading.times.stamps import STAMPS
from latchhmm.stored import Finite, checked
from latchhmm.words import flag, quoted

DURATIONS = ("slower_than", "window", "gap", "lead", "within", "at_age")
_SETTLED_DURATIONS = ("usual_horizon", "spacing", "longest_wait", "usual_wait", "burst")
SETTLED = (*_SETTLED_DURATIONS, "recurring", "endless")
_LOOKS_IN_A_HORIZON = 10  # of a stream, or in its look-back if that is shorter
MASKING = 3  # the version of the reading of lines that new templates need
POINTS = ("at_step", "at_age", "at_event")

# "decimal comma" marks a column whose mark is not the rest of its log's, or in a model of format
# version 2 any column with that mark.
# "ids" are read as numbers that are equal where the text is, and mean nothing else.
ValueKind = Literal["numbers", "decimal comma", "categories", "ids"]
Text = Annotated[str, msgspec.Meta(min_length=1)]


@dataclass(frozen=True)
class LogSchema:
    """Columns are named as the data names them, and durations are in seconds.

    What belongs to one file (its format, separator, encoding or sheet, and the files that
    labelled it) is left out.
    """

    case: Text | None = None
    event: tuple[Text, ...] = ()
    lifecycle: Text | None = None
    time: tuple[Text, ...] = ()
    file_order: bool = False
    time_format: Text | None = None  # as the user gave it
    date_order: Text | None = None  # as the data showed it
    bare_clock: BareClock | None = None  # how a last column of `time` is written, with no colons
    label: Text | None = None
    output: Text | None = None
    attribute: tuple[Text, ...] = ()
    bins: dict[Text, tuple[Finite, ...]] = field(default_factory=dict)
    raw: bool = False  # whether the events are the templates of raw lines
    pattern: Text | None = None
    stamp: Text | None = None  # the kind of timestamp in raw lines
    templates: tuple[Text, ...] = ()
    masking: int | None = None  # the version of the masking that they need; None is the first
    outcome: tuple[Text, ...] = ()
    end: tuple[Text, ...] = ()
    ignore: tuple[Text, ...] = ()
    slower_than: float | None = None
    window: float | None = None
    gap: float | None = None
    lead: float | None = None
    order: Text | None = None  # the column that breaks ties between equal times
    ties_matter: bool = False  # whether the model's answers in training depended on their order
    message: Text | None = None  # the column of free text that templates are made from
    keep: tuple[Text, ...] = ()  # expressions for what templates leave unmasked
    forecasts: bool = False  # False: an outcome labels its whole, cut case
    within: float | None = None
    at_step: int | None = None
    at_age: float | None = None
    at_event: Text | None = None
    target: Text | None = None
    remaining_time: bool = False
    use: dict[Text, ValueKind] = field(default_factory=dict)  # the columns that rules may test
    insisted: tuple[Text, ...] = ()  # those that --use named, which are kept even if they leak
    uses_time: bool = False
    uses_clock: bool = False  # whether rules may test the hour
    uses_weekday: bool = False  # and the weekday, which takes dates with a year
    has_offsets: bool = False  # whether some times were written in a zone other than UTC
    start: tuple[Text, ...] = ()  # when each activity began, where `time` is its completion
    duration: Text | None = None  # the name in `use` of the time from `start` to `time`
    units: dict[Text, Text] = field(default_factory=dict)  # the text about a column's numbers
    fields: tuple[Text, ...] = ()  # as a web server's `#Fields` line names them
    timezone: Text | None = None
    decimal: Text | None = None  # the mark, as given or as the data showed it
    group: Text | None = None
    recurring: bool | None = None  # None until it is given or worked out
    # What a forecast's own log showed: see `question.settling`.
    usual_horizon: float | None = None  # in place of `within`
    spacing: float | None = None  # of moments by the clock; None where "now" is the last event
    longest_wait: float | None = None  # that is at all common between a case's events
    usual_wait: float | None = None  # the mean, which stands in where events come with no times
    burst: float | None = None  # outcomes that are closer together are one incident
    endless: bool = False  # whether the cases are few and long, and so are streams

    def __post_init__(self) -> None:
        for name in (*DURATIONS, *_SETTLED_DURATIONS):
            if (seconds := getattr(self, name)) is not None and not 0 < seconds < math.inf:
                raise InputError(f"{flag(name)} must be longer than zero")
        if self.at_step is not None and not 0 < self.at_step < 2**31:
            raise InputError("--at-step counts a case's events from 1")
        for name, edges in self.bins.items():
            if len(edges) >= limits.BINS or any(low >= high for low, high in pairwise(edges)):
                raise InputError(f"the bins of {quoted(name)} are too many or out of order")
        if self.time_format is not None:
            check_time_format(self.time_format)
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"{quoted(self.date_order)} is not an order of dates")
        if self.masking not in (None, 2, MASKING):
            raise InputError(f"{self.masking} is not a version of the masking of lines")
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
    def asks_outcome(self) -> bool:
        """Whether the target is a case's ending, be it forecast or not."""
        is_labelled = self.label or self.target or self.slower_than
        return self.forecasts or bool(self.outcome and not is_labelled)

    @property
    def forecasts_streams(self) -> bool:
        return self.forecasts and self.cuts_streams and not self.remaining_time

    @property
    def horizon(self) -> float | None:
        """A stream's is by default its window or gap, after any lead that would use it all up."""
        if self.within or not self.forecasts_streams:
            return self.within or self.usual_horizon
        reach, lead = self.window or self.gap or 0, self.lead or 0
        return reach if lead < reach else lead + reach

    @property
    def stream_spacing(self) -> float:
        ahead = (self.horizon or 0) - (self.lead or 0)
        return min(self.window or self.gap or 0, ahead) / _LOOKS_IN_A_HORIZON

    @property
    def sight(self) -> float:
        """How long a case's silence may last while anything can still be expected of it."""
        return max(self.horizon or 0, self.longest_wait or 0)

    @property
    def time_to_be_sure(self) -> float:
        """Where a case's last event is its end, the silence that shows it to be the last."""
        is_about_the_end = self.remaining_time or self.slower_than
        return self.longest_wait or 0.0 if is_about_the_end and not self.end else 0.0

    def unsettled(self) -> "LogSchema":
        return replace(self, **{name: getattr(LogSchema, name) for name in SETTLED})

    @property
    def question(self) -> Question:
        streams = self.forecasts_streams or self.endless
        if streams or self.has_point:
            judged: Any = "stream" if streams else "point"
        else:
            judged = "every step" if self.forecasts else "end"
        return Question(
            judged,
            is_forecast=self.forecasts,
            horizon=self.horizon,
            look_back=self.window if streams else None,
            at_age=self.at_age,
            uses_time=self.uses_time or streams,
            uses_clock=self.uses_clock,
            uses_weekday=self.uses_weekday,
            id_columns=tuple(name for name, kind in self.use.items() if kind == "ids"),
            is_duration=self.remaining_time,
            outcomes=self.outcome if self.forecasts and not self.remaining_time else (),
            in_silences=streams or (self.spacing is not None and not self.has_point),
            recurs=bool(self.recurring),
            burst=self.burst or 0.0,
            sentence=sentence(self),
        )

    def whole_case(self) -> "LogSchema":
        """The same, but with an outcome as the label of its whole, cut case."""
        for name in ("within", *POINTS, "remaining_time") if self.asks_outcome else ():
            if getattr(self, name):
                raise InputError(
                    f"{flag(name)} asks for a forecast, so it does not go with "
                    "a model that was fitted on whole cases"
                )
        return replace(self, forecasts=False)

    @property
    def makes_templates(self) -> bool:
        return self.raw or self.message is not None

    def columns(self, role: str) -> tuple[str, ...]:
        """Those in a role such as "case" or "event", of which there may be none, one or more."""
        names = getattr(self, role) or ()
        return (names,) if isinstance(names, str) else names

    @property
    def named_columns(self) -> list[str]:
        """Those by which a header is recognised."""
        return [*filter(None, [self.case, self.label, self.message]), *self.event, *self.time]

    @property
    def durations(self) -> list[str]:
        """The settings in use that measure time."""
        names = [name for name in (*DURATIONS, "remaining_time") if getattr(self, name)]
        return [*names, "use"] if self.uses_time else names

    def to_json(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as JSON values."""
        settings = {name: value for name, value in vars(self).items() if value}
        return msgspec.json.decode(msgspec.json.encode(settings))

    @staticmethod
    def from_json(settings: Any) -> "LogSchema":
        try:
            # A setting that is passed over would have the log misread.
            for name in checked(settings, dict[str, Any], "reading").keys() - vars(LogSchema()):
                raise InputError(f"{quoted(name)} is not a setting that this version knows")
            return checked(settings, LogSchema, "reading")
        except InputError as error:
            raise InputError(f"the model's reading settings are damaged: {error}") from None


def compiled(expression: str, option: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise InputError(
            f"{flag(option)} {quoted(expression)} is not a regular expression: {error}"
        ) from None
