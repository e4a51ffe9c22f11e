"""Which column plays which part. It needs only the names and a few rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.cells import tidy
from latchhmm.reading.header import POSSIBLE_NAMES, USUAL_NAMES, known_keys, name_key
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times import joined, share_of_dates
from latchhmm.words import flag, listed, quoted

SAMPLE_ROWS = 200


def choose_columns(
    sample: pl.DataFrame,
    wanted: LogSchema,
    given: Collection[str],
    source: str,
    *,
    find_label: bool,
) -> LogSchema:
    """`wanted`, with its columns named as `sample` names them, and the open ones worked out.

    A setting in `given` came from the user and must be there. Any other is remembered from
    another file, whose usual name for a role may differ from this one's.
    """
    chooser = _Chooser(sample, wanted, given, source)
    # Named columns first, so that none of them is guessed for another role.
    case, event, time, label = (chooser.named(role) for role in ("case", "event", "time", "label"))
    attribute, output = chooser.named("attribute"), chooser.named("output")
    lifecycle = chooser.named("lifecycle")
    case = case or chooser.guess("case")
    if not event:
        event = chooser.guess("event")
        lifecycle = lifecycle or chooser.guess("lifecycle")
    missing = ["case"] * (not case and not wanted.cuts_streams) + ["event"] * (not event)
    if missing:
        hint = " A log with no cases needs --window or --gap." if missing == ["case"] else ""
        if len(missing) == 2:
            hint = " If each line is a whole sequence, give --input-format sequences."
        raise InputError(
            f"{source}: cannot tell which column holds the {' and which the '.join(missing)}. "
            f"Give {' and '.join(map(flag, missing))}, from: {listed(sample.columns, 30)}.{hint}"
        )
    if find_label:
        label = label or chooser.guess("label")
    return replace(
        wanted,
        case=_one(case),
        event=event,
        lifecycle=_one(lifecycle),
        time=() if wanted.file_order else time or chooser.guess_time(),
        label=_one(label) if find_label else None,
        output=_one(output),
        attribute=attribute,
    )


def find_column(name: str, names: Sequence[str]) -> str | None:
    """The column meant by `name`: exactly, or but for case, punctuation and a `case:` prefix."""
    if tidy(name) in names:
        return tidy(name)
    for key in name_key(name), name_key(f"case:{name}"), name_key(name.removeprefix("case:")):
        if key and len(alike := [other for other in names if name_key(other) == key]) == 1:
            return alike[0]
    return None


def usual_column(role: str, names: Sequence[str], source: str) -> str | None:
    for key in USUAL_NAMES[role].split():
        alike = [name for name in names if name_key(re.sub(r" \(\d+\)$", "", name)) == key]
        if alike:
            return _only(alike, role, source)
    possible = POSSIBLE_NAMES.get(role, "").split()
    return _only([name for name in names if name_key(name) in possible], role, source)


def _only(candidates: list[str], role: str, source: str) -> str | None:
    if len(candidates) > 1 and role != "lifecycle":
        raise InputError(
            f"{source}: columns {listed(candidates)} could each be the {role}. Give {flag(role)}"
            + (", or --no-time to keep the order of the file" if role == "time" else "")
        )
    return _one(candidates)


def _one(names: Sequence[str]) -> str | None:
    return names[0] if names else None


class _Chooser:
    def __init__(
        self, sample: pl.DataFrame, wanted: LogSchema, given: Collection[str], source: str
    ) -> None:
        self.sample, self.wanted, self.given, self.source = sample, wanted, given, source
        self.free = sample.columns

    def named(self, role: str) -> tuple[str, ...]:
        """The columns asked for in this role, or none if they are to be worked out."""
        setting = getattr(self.wanted, role) or ()
        asked = (setting,) if isinstance(setting, str) else setting
        found = [find_column(name, self.sample.columns) for name in asked]
        if None not in found:
            return self._take([name for name in found if name])
        absent = asked[found.index(None)]
        if role not in self.given:
            is_usual = role in USUAL_NAMES and name_key(absent) in known_keys(role)
            if role == "event" and is_usual and len(asked) == 1:
                return self.guess(role) or self._refuse(role, absent)
            if role == "lifecycle":
                return self.guess(role)
            if role in ("time", "label", "output") or (role == "case" and is_usual):
                return ()
        return self._refuse(role, absent)

    def _refuse(self, role: str, absent: str) -> tuple[str, ...]:
        origin = "" if role in self.given else ", which the model was trained with"
        raise InputError(
            f"{self.source} has no column {quoted(absent)}{origin}. "
            f"Give {flag(role)}, from: {listed(self.sample.columns, 30)}"
        )

    def guess(self, role: str) -> tuple[str, ...]:
        name = usual_column(role, self.free, self.source)
        return self._take([name] if name else [])

    def guess_time(self) -> tuple[str, ...]:
        names = [name for name in self.free if not name.startswith("case:")]
        best = usual_column("time", names, self.source)
        dated = [name for name in names if share_of_dates(self.sample[name]) > 0.5]
        if best is None:
            return self._take(self._date_and_clock(dated) or [*filter(None, [self._only(dated)])])
        # `Start Time` may be only the time of day, and then `Start Date` is the rest.
        key = name_key(best)
        twin = key.replace("time", "date") if "time" in key else key.replace("date", "time")
        others = [name for name in names if name_key(name) == twin and name != best]
        return self._take(self._date_and_clock([*others[:1], best]) or [best])

    def _only(self, dated: list[str]) -> str | None:
        return _only(dated, "time", self.source)

    def _date_and_clock(self, names: list[str]) -> list[str]:
        for date, clock in (names, names[::-1]) if len(names) == 2 else ():
            if share_of_dates(joined(self.sample[date], self.sample[clock])) > 0.5:
                return [date, clock]
        return []

    def _take(self, names: list[str]) -> tuple[str, ...]:
        for name in names:
            if self.sample[name].dtype.is_nested():
                raise InputError(
                    f"{self.source}: column {quoted(name)} holds lists, but a log has one event "
                    "a row. Explode it first"
                )
        self.free = [name for name in self.free if name not in names]
        return tuple(names)
