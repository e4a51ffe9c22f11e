"""What the user asked for, checked, and laid over what a model remembers."""

import datetime
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

from latchhmm.errors import InputError
from latchhmm.flags import FLAGS
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.schema import POINTS, LogSchema
from latchhmm.words import flag, listed, quoted

FORMATS = ("csv", "jsonl", "xes", "parquet", "xlsx", "sequences", "abbadingo", "raw")
# `use` and `bins` are requests: the schema keeps what the data made of them.
_REMEMBERED = vars(LogSchema()).keys() - {"use", "bins"}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|min|s|m|h|d|w) ?"

# "required" and "optional" leave out the cases that have no label or are still running.
# "scored" does too, but their events stay, since `watch` would alert on them all the same.
# "partial" keeps them with the label None, and "unused" labels nothing.
LabelUse = Literal["required", "optional", "scored", "partial", "unused"]


class BinRule(NamedTuple):
    n_bins: int
    strategy: str


@dataclass(frozen=True)
class Options:
    """`settings` holds the fields of a LogSchema that were given. The rest is not remembered."""

    settings: dict[str, Any] = field(default_factory=dict)
    bins: dict[str | None, BinRule] = field(default_factory=dict)  # None: every real column
    labels: Any = None
    incidents: Any = None
    input_format: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    use: tuple[str, ...] = ()
    use_all: bool = False
    # What the user's rules need. Their columns are in `use` too, but the rule's own error, with its
    # line, names one that is not there.
    for_rules: tuple[str, ...] = ()
    rules_use_time: bool = False
    exclude: tuple[str, ...] = ()
    as_of: Any = None
    # An HMM's outputs and covariates. A table of them needs no column of cases or of events.
    modelled: tuple[str, ...] = ()
    may_forecast: bool = True  # False for a model that labels whole sequences, or each step

    @staticmethod
    def of(**given: Any) -> "Options":
        """From the keywords of `read_events`. None means not given."""
        given = {name: value for name, value in given.items() if value is not None}
        settings: dict[str, Any] = {}
        if given.get("time") is False:
            settings["file_order"] = True
            del given["time"]
        given = {name: _converted(name, value) for name, value in given.items()}
        for name in given.keys() & _REMEMBERED:
            value = given.pop(name)
            if value is not False or FLAGS[name].kind != "switch":
                settings[name] = value
        if len(points := [name for name in POINTS if name in settings]) > 1:
            raise InputError(f"{' and '.join(map(flag, points))} each name a point: choose one")
        bins = _bin_rules(given.pop("bins", {}))
        if "separator" in given:
            given["separator"] = _separator(given["separator"])
        options = Options(settings, bins, **given)
        if options.input_format not in (None, *FORMATS):
            raise InputError(f"--input-format must be one of {listed(FORMATS)}")
        if len(sources := options.label_sources) > 1:
            raise InputError(
                f"{' and '.join(map(flag, sources))} both give labels: choose one. "
                "To cut cases without labelling them, use --end"
            )
        return options

    @property
    def label_sources(self) -> list[str]:
        sources = [name for name in ("labels", "incidents") if getattr(self, name) is not None]
        # Beside --labels, --label names a column of that file.
        others = ["outcome", "slower_than", "target", "remaining_time"]
        if self.labels is None:
            others.append("label")
        return sources + [name for name in others if self.settings.get(name)]

    def over(self, remembered: LogSchema) -> LogSchema:
        changes = dict(self.settings)
        if self.use:
            changes["insisted"] = self.use
        if self.label_sources:
            cleared = dict.fromkeys(("label", "slower_than", "target"))
            changes = cleared | {"remaining_time": False} | changes
        if changes.keys() & POINTS:
            changes = dict.fromkeys(POINTS) | changes
        if self.labels is not None:
            changes["label"] = None
        if "time" in changes:
            changes["file_order"] = False
        if "event" in changes and changes["event"] != remembered.event:
            changes = {"lifecycle": None, "message": None} | changes
        sources = set(self.label_sources)
        if sources:
            changes["forecasts"] = sources <= {"outcome", "incidents", "remaining_time"}
            if not sources <= {"outcome", "incidents"}:
                changes = {"within": None} | changes
        schema = replace(remembered, **changes)
        if _kind(schema) != _kind(remembered):  # What was settled for one does not suit the other.
            schema = replace(schema.unsettled(), recurring=self.settings.get("recurring"))
        # What was fitted on whole cases, or on the output of each step, cannot forecast.
        is_fresh = remembered == LogSchema()
        may_forecast = (
            (is_fresh or remembered.forecasts) and self.may_forecast and not schema.output
        )
        if not may_forecast and self.labels is None:
            if not is_fresh and schema.asks_outcome:  # `passed_over` tells the user.
                schema = replace(schema, within=None, at_step=None, at_age=None, at_event=None)
            schema = schema.whole_case()
        _check_question(schema)
        return schema

    def passed_over(self, schema: LogSchema) -> list[str]:
        """Warnings for the flags of a forecast that a model of whole cases has no use for."""
        return [
            f"{flag(name)} has no effect, since the model was fitted on whole cases"
            for name in ("within", *POINTS)
            if name in self.settings and not getattr(schema, name)
        ]


def _kind(schema: LogSchema) -> tuple[bool, ...]:
    return schema.forecasts, schema.remaining_time, schema.cuts_streams


def _check_question(schema: LogSchema) -> None:
    point = next((flag(name) for name in POINTS if getattr(schema, name)), None)
    if schema.within and (not schema.forecasts or schema.remaining_time):
        raise InputError("--within is the horizon of a forecast: it needs --outcome or --incidents")
    if schema.recurring and (not schema.forecasts or schema.remaining_time):
        raise InputError("--recurring is said of an outcome: it needs --outcome or --incidents")
    if schema.horizon and schema.lead and schema.lead >= schema.horizon:
        raise InputError("--lead must be shorter than --within, or no outcome could count")
    if point and schema.forecasts_streams:
        raise InputError(f"{point} is for cases. A stream is judged by the clock")
    for name in ("outcome", "end", "ignore"):
        if schema.at_event in getattr(schema, name):
            raise InputError(
                f"--at-event {quoted(schema.at_event)} is also {flag(name)}, so it is no step"
            )
    if point and schema.output:
        raise InputError(f"{point} judges a case once, but --output has a target at every step")
    if schema.at_age and schema.slower_than and schema.at_age >= schema.slower_than:
        raise InputError("--at-age must be shorter than --slower-than, or every case is slow")


def _converted(option: str, value: Any) -> Any:
    kind = FLAGS[option].kind
    if kind == "name":
        return _text(value, option)
    if kind == "names":
        return _texts(value, option)
    if kind == "duration":
        return as_seconds(value, option)
    if kind == "count":
        return _step(value)
    if kind in ("switch", "yes or no"):
        if value not in (True, False):
            raise InputError(f"{option} must be True or False, not {quoted(value)}")
        return bool(value)
    return value


def _text(value: Any, option: str) -> str:
    if not isinstance(value, str | Real) or not tidy(text := as_text(value)):
        raise InputError(f"{flag(option)} must be a name, not {quoted(value)}")
    return text


def _texts(values: Any, option: str) -> tuple[str, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(dict.fromkeys(_text(value, option) for value in (values if several else [values])))


def _step(value: Any) -> int:
    if isinstance(value, bool) or not re.fullmatch(r"-?[0-9]{1,18}", as_text(value).strip()):
        raise InputError(f"--at-step needs a whole number of events, not {quoted(value)}")
    return int(value)


def as_seconds(value: Any, option: str) -> float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, str) and re.fullmatch(f"(?:{_AMOUNT})+", value.strip()):
        return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, value))
    raise InputError(
        f"{flag(option)} needs a duration with a unit, such as 30s, 10m, 1h30m, 5d or 2w, "
        f"not {quoted(value)}"
    )


def _separator(value: Any) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(value), str(value))
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"--separator must be one character, or 'tab', not {quoted(value)}")
    return separator


def _bin_rules(bins: Any) -> dict[str | None, BinRule]:
    rules = {}
    if isinstance(bins, str | list | tuple):  # as on the command line
        written = (
            str(rule).rpartition("=") for rule in ([bins] if isinstance(bins, str) else bins)
        )
        bins = {column or None: rule for column, _, rule in written}
    for column, rule in bins.items() if isinstance(bins, Mapping) else [(None, bins)]:
        match = re.fullmatch(r"(\d{1,9})(?::(uniform|quantile))?", str(rule))
        if not match or not 2 <= int(match[1]) <= limits.BINS:
            raise InputError(
                f"--bins needs a count from 2 to {limits.BINS:,}, such as amount=10 or "
                f"amount=10:quantile, not {quoted(rule)}"
            )
        name = None if column is None else _text(column, "bins")
        rules[name] = BinRule(int(match[1]), match[2] or "uniform")
    return rules
