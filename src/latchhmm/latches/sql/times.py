"""A table's times in seconds, as `reading` gives them. One that SQL cannot follow stops the query.

No text is cast as it stands, since a database drops what it does not know, such as `PM`.
"""

import re

from latchhmm.latches.sql import cells
from latchhmm.latches.sql.query import Query, number, refusal, when
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.intervals import PLACEHOLDER
from latchhmm.reading.times.seconds import NO_TIME, PER_SECOND, SPREADSHEET
from latchhmm.reading.times.shapes import ZONE_HOURS
from latchhmm.words import quoted

_COMPACT_DATE = (
    "^(19[5-9]|20[0-9])[0-9](0[1-9]|1[0-2])[0-3][0-9]([0-2][0-9]|[0-9]{4}|[0-9]{6}[.0-9]*)?$"
)
_USUAL = "^[0-9]{4}-[0-9]{2}-[0-9]{2}([ t][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?)?$"
_ZONE_NAMES = "|".join(ZONE_HOURS)
_SECONDS = ":[0-9][0-9](:[0-9][0-9]([.,][0-9]+)?)?"
_DATE_AND_TIME = (
    "^[0-9]{4}[-/.][0-9][0-9]?[-/.][0-9][0-9]?((t|,? +)"
    f"([0-9][0-9]?{_SECONDS}|(0?[0-9]|1[0-2]){_SECONDS} ?[ap]m)"
    f"( ?({_ZONE_NAMES})| ?(utc|gmt)?[+-][0-9][0-9](:?[0-9][0-9])?)?)?$"
)
_YEAR_FIRST = {"dmy": "\\3-\\2-\\1", "mdy": "\\3-\\1-\\2"}
_ORDERS = {"day-first": "dmy", "month-first": "mdy"}
_FIXED_IN_POSTGRES = "CET", "EET", "MET", "WET"  # It takes these to have no summer time.


def time_texts(query: Query, schema: LogSchema) -> dict[str, str]:
    """The cells that the other functions here read, by the names that they expect."""
    texts = {"written": _text(query, schema, schema.time)}
    if schema.start:
        texts["begun"] = _text(query, schema, schema.start)
    if schema.uses_clock:
        texts["is_instant"] = f"{cells.type_of(query, schema.time[0])} = 'timestamp with time zone'"
    return texts


def time_columns(query: Query, schema: LogSchema, is_usable: str) -> dict[str, str]:
    """`time`, `local` and `is_timed`, after a `flush`. A row with no time has its case's first."""
    own = _as_seconds(query, schema, "written")
    if schema.start:
        own = f"coalesce({own}, {_as_seconds(query, schema, 'begun')})"
    first = query.column("first time", f"min({when(is_usable, own)}) OVER whole")
    time = local = query.column("event time", f"coalesce({own}, {first})")
    if schema.uses_clock:
        offset = query.column("utc offset", _utc_offset(query, schema, time))
        at_first = when(f"{own} = {first}", offset)
        first_offset = query.column("first offset", f"min({at_first}) OVER whole")
        local = f"{time} + CASE WHEN {own} IS NULL THEN {first_offset} ELSE {offset} END"
    return {"time": time, "local": local, "is_timed": f"{own} IS NOT NULL"}


def as_duration(query: Query, schema: LogSchema) -> str:
    return f"{_as_seconds(query, schema, 'written')} - {_as_seconds(query, schema, 'begun')}"


def _utc_offset(query: Query, schema: LogSchema, time: str) -> str:
    """How far the local clock is ahead of `time`."""
    if schema.timezone:
        whole = f"floor({time})"
        return f"{_epoch(f'to_timestamp({whole}) AT TIME ZONE {_zone(query, schema)}')} - {whole}"
    text = "coalesce(written, begun)" if schema.start else "written"
    # A database keeps the instant, and forgets the offset that it was written with.
    lost = cells.stop("fit with --timezone, since this column has lost its offsets", text)
    written = f"coalesce({_written_offset(query, text)}, 0)"
    return f"CASE WHEN is_instant THEN {lost if schema.has_offsets else 0} ELSE {written} END"


def _text(query: Query, schema: LogSchema, columns: tuple[str, ...]) -> str:
    """In lower case and with the year first, whatever the order in the training data."""
    text = " || ' ' || ".join(cells.as_text(query, column) for column in columns)
    style = schema.time_format or schema.date_order or ""
    order = _ORDERS.get(style) or "".join(re.findall("%([dmy])", style.replace("%Y", "%y")))
    if order == "ydm":
        raise refusal(f"it reads times as {quoted(style)}, with the day before the month")
    if order in _YEAR_FIRST:
        date = "^([0-9]{1,2})[./-]([0-9]{1,2})[./-]([0-9]{4})"
        text = f"regexp_replace({text}, '{date}', '{_YEAR_FIRST[order]}')"
    if schema.start:
        text = f"regexp_replace({text}, '{PLACEHOLDER}.*', '')"
    return f"nullif(lower({text}), '')"


def _as_seconds(query: Query, schema: LogSchema, text: str) -> str:
    stop = cells.stop("give this time as a timestamp", text)
    lines = [(query.is_in(text, sorted({word.lower() for word in NO_TIME if word})), "NULL")]
    if schema.time_format not in (*PER_SECOND, SPREADSHEET):
        lines.append((query.matches(text, _USUAL), _from_usual(query, schema, text)))
        lines.append((query.matches(text, _DATE_AND_TIME), _from_date(query, schema, text)))
    if "%" not in (schema.time_format or ""):
        lines.append((query.matches(text, cells.NUMERIC), _from_count(query, schema, text, stop)))
    return query.column(f"{text} seconds", cells.first_of(lines, stop))


def _from_count(query: Query, schema: LogSchema, text: str, stop: str) -> str:
    """Numbers are in the unit that makes them Unix times of our age, or else in seconds."""
    count = cells.as_double(text)
    if schema.time_format == SPREADSHEET:
        return f"round(({count} - 25569) * 86400000) / 1000"
    if schema.time_format in PER_SECOND:
        return f"{count} / {PER_SECOND[schema.time_format]}"
    sizes = [(f"({query.matches(text, cells.NUMERIC)}) IS NOT TRUE", "NULL")]
    sizes += [(f"{count} < {3e11 * size:g}", str(size)) for size in (1, 10**3, 10**6, 10**9)]
    unit = query.column(f"{text} unit", cells.first_of(sizes, "1"))
    is_doubtful = f"min({unit}) OVER () < max({unit}) OVER ()"
    if schema.durations:  # As numbers, 20240131 and its like are only in the right order.
        is_doubtful += f" OR bool_and({query.matches(text, _COMPACT_DATE)}) OVER ()"
    return f"CASE WHEN {is_doubtful} THEN {stop} ELSE {count} / {unit} END"


def _from_usual(query: Query, schema: LogSchema, text: str) -> str:
    """A typed timestamp's form, which is several times as quick to read as the general one."""
    wall = f"CAST(upper(left({text}, 19)) AS TIMESTAMP)"
    fraction = cells.as_double(f"'0' || substr({text}, 20)")
    return f"{_epoch(_in_zone(query, schema, wall))} + {fraction}"


def _in_zone(query: Query, schema: LogSchema, wall: str) -> str:
    return f"({wall}) AT TIME ZONE {_zone(query, schema)}" if schema.timezone else wall


def _from_date(query: Query, schema: LogSchema, text: str) -> str:
    parts = "^([0-9]+).([0-9]+).([0-9]+)[t, ]*([0-9:]*).*$"
    iso = f"regexp_replace({text}, '{parts}', '\\1-\\2-\\3 \\4')"
    half = [
        (query.matches(text, "[ t](0?[0-9]|1[01]):.*pm"), "12"),
        (query.matches(text, "[ t]12:.*am"), "-12"),
    ]
    wall = f"CAST(trim({iso}) AS TIMESTAMP) + INTERVAL '1 hour' * {cells.first_of(half, '0')}"
    local = _in_zone(query, schema, wall)
    fraction = cells.as_double(f"'0.' || {cells.found(query, text, ':[0-9]+[.,]([0-9]+)')}")
    offset = _written_offset(query, text)
    whole = f"CASE WHEN {offset} IS NULL THEN {_epoch(local)} ELSE {_epoch(wall)} - {offset} END"
    if not schema.timezone:
        whole = f"{_epoch(wall)} - coalesce({offset}, 0)"
    return f"{whole} + coalesce({fraction}, 0)"


def _written_offset(query: Query, text: str) -> str:
    """NULL where the text names no zone."""
    pattern = f":[0-9.,]+ ?(?:[ap]m)? ?(?:utc|gmt)?([+-][0-9]{{2}}(?::?[0-9]{{2}})?|{_ZONE_NAMES})$"
    found = f"replace({cells.found(query, text, pattern)}, ':', '')"
    zone = query.column("written zone", when(query.matches(text, ":.*[-+a-z]"), found))
    minutes = f"CAST(substr({zone}, 1, 1) || substr({zone} || '00', 4, 2) AS INTEGER)"
    digits = f"CAST(substr({zone}, 1, 3) AS INTEGER) * 3600 + {minutes} * 60"
    named = " ".join(f"WHEN '{name}' THEN {number(h * 3600)}" for name, h in ZONE_HOURS.items())
    lines = [(f"{zone} IS NULL", "NULL"), (query.matches(zone, "^[+-]"), digits)]
    return query.column("written offset", cells.first_of(lines, f"CASE {zone} {named} END"))


def _zone(query: Query, schema: LogSchema) -> str:
    if query.is_postgres and schema.timezone in _FIXED_IN_POSTGRES:
        raise refusal(f"PostgreSQL's {schema.timezone} has no summer time. Name a city's zone")
    return query.text(str(schema.timezone))


def _epoch(timestamp: str) -> str:
    return cells.as_double(f"extract(epoch FROM {timestamp})")
