"""A table's cells as `reading` decodes them, by way of text, so a column may be typed or not.

What is written in a way that SQL cannot follow stops the query, and is never misread.
"""

from collections.abc import Collection

from latchhmm.latches.sql.query import Query, number
from latchhmm.reading.decoding.bins import bin_names
from latchhmm.reading.decoding.values import MISSING
from latchhmm.reading.schema import LogSchema

NUMERIC = "^[+-]?[0-9]*[.]?[0-9]+([eE][+-]?[0-9]+)?$"
_COMPACT_DATE = "^(19[5-9]|20[0-9])[0-9](0[1-9]|1[0-2])[0-3][0-9]([0-9]{4}|[0-9]{6}[.0-9]*)?$"
_TRUTHS = {"yes": "true", "t": "true", "no": "false", "f": "false"}
_PER_SECOND = {"seconds": "1", "milliseconds": "1e3", "microseconds": "1e6", "nanoseconds": "1e9"}


def as_text(query: Query, column: str, names: Collection[str] = ()) -> str:
    """`names` are some that the column holds. DuckDB loads a column of yes and no as booleans."""
    text = f"trim(CAST(log.{query.identifier(column)} AS TEXT), E' \\t\\r\\n')"
    if not names or any(name.lower() not in _TRUTHS for name in names):
        return text
    is_boolean = f"{_type_of(query, column)} = 'boolean'"
    lines = (
        f"\n    WHEN {is_boolean} AND {text} = '{_TRUTHS[name.lower()]}' THEN {query.text(name)}"
        for name in sorted(names)
    )
    return f"CASE{''.join(lines)}\n    ELSE {text} END"


def _type_of(query: Query, column: str) -> str:
    return f"CAST(pg_typeof(log.{query.identifier(column)}) AS TEXT)"


def one_spelling(query: Query, text: str) -> str:
    """Databases write `True` as true, and 12.0 as 12."""
    return (
        f"CASE WHEN lower({text}) IN ('true', 'false') THEN lower({text})\n"
        f"    ELSE regexp_replace({text}, '^(-?[0-9]+)[.]0$', '\\1') END"
    )


def as_category(query: Query, text: str) -> str:
    return f"CASE WHEN NOT {query.is_in(text, MISSING)} THEN\n    {one_spelling(query, text)} END"


def as_number(query: Query, text: str) -> str:
    """A cell with no digit is missing."""
    return f"CASE WHEN {query.matches(text, '[0-9]')} THEN CAST({text} AS DOUBLE PRECISION) END"


def with_decimal_point(query: Query, column: str) -> str:
    """The text of a column that may have decimal commas. In a typed one, 1.234 is under two."""
    text = as_text(query, column)
    has_thousands = query.matches(text, "^-?[1-9][0-9]{0,2}([.][0-9]{3})+$")
    is_text = query.matches(_type_of(query, column), "text|char")
    return (
        f"CASE WHEN {text} LIKE '%,%' OR {is_text} AND {has_thousands}\n"
        f"    THEN translate({text}, ',.', '.') ELSE {text} END"
    )


def as_bin(query: Query, text: str, column: str, edges: tuple[float, ...]) -> str:
    value = f"CAST(replace({text}, ',', '.') AS DOUBLE PRECISION)"
    *below, top = map(query.text, bin_names(column, edges))
    steps = (
        f"\n    WHEN {value} < {number(e)} THEN {x}" for e, x in zip(edges, below, strict=True)
    )
    return f"CASE WHEN coalesce({text}, '') = '' THEN ''{''.join(steps)} ELSE {top} END"


def time_text(query: Query, schema: LogSchema) -> str:
    """With the year first, whatever the order in the training data."""
    text = " || ' ' || ".join(as_text(query, column) for column in schema.time)
    style = schema.time_format or ""
    first = next((c for c in style.replace("%Y", "%y").split("%")[1:] if c[:1] in "dmy"), "")[:1]
    order = {"d": "day-first", "m": "month-first"}.get(first, style or schema.date_order)
    iso = {"day-first": "\\3-\\2-\\1", "month-first": "\\3-\\1-\\2"}.get(order or "")
    date = "^([0-9]{1,2})[./-]([0-9]{1,2})[./-]([0-9]{4})"
    return f"regexp_replace({text}, '{date}', '{iso}')" if iso else text


def as_seconds(query: Query, text: str, schema: LogSchema) -> str:
    """Numbers are in the unit that makes them Unix times of our age, or else in seconds."""
    count, style = f"CAST({text} AS DOUBLE PRECISION)", schema.time_format
    sizes = f"WHEN {count} < 3e11 THEN 1 WHEN {count} < 3e14 THEN 1e3 WHEN {count} < 3e17 THEN 1e6"
    counted = f"{count} / {_PER_SECOND.get(style or '') or f'CASE {sizes} ELSE 1e9 END'}"
    if style == "spreadsheet":
        counted = f"round({count} * 86400000) / 1000"
    stop = f"CAST('give this time as a timestamp: ' || {text} AS DOUBLE PRECISION)"
    lines = [(query.matches(text, NUMERIC), counted)]
    if style not in (*_PER_SECOND, "spreadsheet") and schema.durations:
        lines.insert(0, (f"bool_and({query.matches(text, _COMPACT_DATE)}) OVER ()", stop))
    for zone, kind in (".*:[0-9.]+ ?(Z|UTC|[+-][0-9:]+)$", "TIMESTAMPTZ"), ("", "TIMESTAMP"):
        seconds = f"CAST(extract(epoch FROM CAST({text} AS {kind})) AS DOUBLE PRECISION)"
        lines.append((query.matches(text, f"^[0-9]{{4}}[-/]{zone}"), seconds))
    cases = "".join(f"\n    WHEN {condition}\n      THEN {value}" for condition, value in lines)
    return f"CASE{cases}\n    ELSE {stop} END"
