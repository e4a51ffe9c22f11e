"""A table's cells as `reading` decodes them, by way of text, so a column may be typed or not.

What is written in a way that SQL cannot follow stops the query, and is never misread.
"""

from collections.abc import Collection, Sequence

from latchhmm.latches.sql.query import Query, number, when
from latchhmm.reading.decoding import numbers
from latchhmm.reading.decoding.bins import bin_names
from latchhmm.reading.decoding.cells import DIGITS, MISSING, WIDE_DIGITS
from latchhmm.reading.decoding.values import decimal_mark, holds_numbers
from latchhmm.reading.schema import LogSchema

NUMERIC = "^[+-]?[0-9]*[.]?[0-9]+([eE][+-]?[0-9]+)?$"
_TRUTHS = {"yes": "true", "t": "true", "no": "false", "f": "false"}
_WIDE_SPACES = {
    "duckdb": r"[\x{a0}\x{2000}-\x{200a}\x{202f}\x{3000}]",
    "postgres": r"[\u00a0\u2000-\u200a\u202f\u3000]",
}
_PADDING = r"E' \t\r\n\f' || chr(11)"
_INVISIBLE = f"chr({0x200B}) || chr({0xFEFF})"
_DOUBTFUL_ORDER = "^[-+0-9]*[.,' ][0-9.,' ]+$|[0-9]:[0-9]|^[0-9][0-9]?[-/.][^-/.]+[-/.][0-9]"
_ISO_TIME = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:.]+(Z|[+-][0-9:]+)?$"
_END_IDS = "^[({]?([^,;|&/ ]+)[,;|&/ ]", "[,;|&/ ]#?([^,;|&/ )}]+)[)}]?$"  # of a list
_BRACKETED_IDS = "^\\[ *(['\"]|-?[0-9]+ *,)"
_SIGNS = f" *[{numbers.CURRENCY_SIGNS}%] *"


def as_text(query: Query, column: str, names: Collection[str] = ()) -> str:
    """`names` are some that the column holds. DuckDB loads a column of yes and no as booleans."""
    text = _tidy(query, column)
    if not names or any(name.lower() not in _TRUTHS for name in names):
        return text
    is_boolean = f"{type_of(query, column)} = 'boolean'"
    lines = [
        (f"{is_boolean} AND {text} = '{_TRUTHS[name.lower()]}'", query.text(name))
        for name in sorted(names)
    ]
    return first_of(lines, text)


def _tidy(query: Query, column: str) -> str:
    """With plain spaces, no padding, and one spelling of each accent and digit."""
    cell = query.log_column(column)
    text = f"CAST({cell} AS TEXT)"
    size, normalised = (
        ("octet_length", "normalize") if query.is_postgres else ("strlen", "nfc_normalize")
    )
    wide = f"regexp_replace({normalised}({text}), '{_WIDE_SPACES[query.dialect]}', ' ', 'g')"
    wide = f"trim({wide}, {_PADDING} || {_INVISIBLE})"
    is_latin = query.matches(text, f"^([ -~{WIDE_DIGITS}]|\\s|{_WIDE_SPACES[query.dialect]})*$")
    digits = f"CASE WHEN {is_latin} THEN '{WIDE_DIGITS}' ELSE '' END"
    lines = [(f"{size}({text}) = length({text})", f"trim({text}, {_PADDING})")]
    if query.is_postgres:  # A date's text follows the session's DateStyle, but its JSON does not.
        is_date = f"pg_typeof({cell}) IN ('date', 'timestamp', 'timestamptz')"
        lines.insert(0, (is_date, f"to_json({cell}) #>> '{{}}'"))
    return first_of(lines, f"translate({wide}, {digits}, '{DIGITS}')")


def type_of(query: Query, column: str) -> str:
    return f"CAST(pg_typeof({query.log_column(column)}) AS TEXT)"


def one_spelling(query: Query, text: str) -> str:
    """Databases write `True` as true, and 12.0 as 12."""
    return (
        f"CASE WHEN lower({text}) IN ('true', 'false') THEN lower({text})\n"
        f"    ELSE regexp_replace({text}, '^(-?[0-9]+)[.]0$', '\\1') END"
    )


def value_text(query: Query, schema: LogSchema, column: str, names: Collection[str] = ()) -> str:
    """What `as_value` reads. A typed number gets the decimal mark of the text ones."""
    text = as_text(query, column, names)
    if not holds_numbers(schema, column) or decimal_mark(schema, column) == ".":
        return text
    is_text = query.matches(type_of(query, column), "text|char|enum")
    return f"CASE WHEN {is_text} THEN {text} ELSE replace({text}, '.', ',') END"


def as_value(query: Query, schema: LogSchema, column: str, text: str) -> str:
    """A number, or the text of a category or an id. It needs a `flush`."""
    if not holds_numbers(schema, column):
        return as_category(query, text)
    unit = schema.units.get(column)
    mark = decimal_mark(schema, column)
    if unit == numbers.SECONDS:
        return _as_duration(query, text, mark)
    bare = _spelt_plainly(query, text)
    if unit is not None:
        bare = f"regexp_replace({bare}, {query.text(numbers.unit_pattern(unit))}, '\\1\\2', 'g')"
    bare = f"regexp_replace({bare}, '{_SIGNS}', '', 'g')"
    bare = _replaced(query, bare, numbers.NO_CENTS, r"\1")
    bare = _replaced(query, bare, numbers.NEGATIVE, r"-\1\2")
    bare = query.column(f"{text} bare", first_of([(query.matches(text, "[^0-9.]"), bare)], text))
    return _as_number(query, text, bare, mark, is_firm=schema.decimal is not None)


def as_category(query: Query, text: str) -> str:
    return f"CASE WHEN NOT {query.is_in(text, MISSING)} THEN\n    {one_spelling(query, text)} END"


def _as_number(query: Query, text: str, bare: str, mark: str, *, is_firm: bool) -> str:
    """Unless the mark `is_firm`, a cell with the other one could change how the rest are read."""
    lines = [(f"NOT {query.matches(bare, '[0-9]')}", "NULL")]
    if mark == ".":
        lines.append((query.matches(text, NUMERIC), as_double(text)))
    failure = stop("give this as a plain number", text)
    for own in mark, numbers.OTHER_MARK[mark]:
        between = f"{numbers.OTHER_MARK[own]}' "
        value = as_double(f"translate({bare}, {query.text(own + between)}, '.')")
        fits = query.matches(bare, numbers.number_pattern(own, f"[{between}]"))
        lines.append((fits, value if is_firm or own == mark else failure))
    # Other characters may be signs of currencies, which a letter shows not to matter.
    lines.append((query.matches(bare, "^[ -~]*$|[a-df-zA-DF-Z]"), "NULL"))
    return first_of(lines, failure)


def _as_duration(query: Query, text: str, mark: str) -> str:
    written = spelt = f"lower({_spelt_plainly(query, text)})"
    for pattern, replacement in numbers.duration_rewrites(mark):
        spelt = _replaced(query, spelt, pattern, replacement)
    spelt = query.column(f"{text} spelt", spelt)
    terms = []
    for names, seconds in numbers.TIME_UNITS.items():
        amount = found(query, spelt, f"([0-9]+(?:[.][0-9]+)?) ?(?:{names})(?:[0-9., ]|$)")
        terms.append(f"coalesce({as_double(amount)}, 0) * {number(seconds)}")
    total = "\n      + ".join(terms)
    only_days = query.matches(written, numbers.DAYS_BEFORE_CLOCK)
    sign = f"CASE WHEN {spelt} LIKE '-%' AND NOT {only_days} THEN -1 ELSE 1 END"
    days_back = f"CASE WHEN {only_days} THEN 2 * {terms[1]} ELSE 0 END"
    lines = [
        (f"NOT {query.matches(spelt, '[0-9]')}", "NULL"),
        (query.matches(spelt, numbers.DURATION), f"{sign} * ({total}) - {days_back}"),
    ]
    return first_of(lines, stop("give this duration with its unit", text))


def _spelt_plainly(query: Query, text: str) -> str:
    return f"translate({text}, {query.text(numbers.ODD_SIGNS)}, {query.text(numbers.PLAIN_SIGNS)})"


def order_text(query: Query, column: str) -> str:
    """What `order_keys` reads. Text such as 1.10 or 1,000 is read by what other cells show."""
    text = as_text(query, column)
    is_text = query.matches(type_of(query, column), "text|char|enum")
    is_doubtful = f"{is_text} AND {query.matches(text, _DOUBTFUL_ORDER)}"
    failure = f"CAST({stop('give this order as a number or a timestamp', text)} AS TEXT)"
    return first_of([(f"{is_doubtful} AND NOT {query.matches(text, _ISO_TIME)}", failure)], text)


def order_keys(query: Query, text: str) -> list[str]:
    """Numbers and times sort as such, and text with S9 before S10. An empty cell comes last."""
    zoned = _replaced(query, text, "([ T][0-9:.]+)$", r"\1Z")
    size = [
        (query.matches(text, NUMERIC), as_double(text)),
        (query.matches(text, _ISO_TIME), f"extract(epoch FROM CAST({zoned} AS TIMESTAMPTZ))"),
    ]
    padded = f"regexp_replace({text}, '([0-9]+)', repeat('0', 20) || '\\1', 'g')"
    natural = f"regexp_replace({padded}, '0*([0-9]{{20}})', '\\1', 'g')"
    is_settled = f"{query.is_in(text, MISSING)} OR {query.matches(text, '^[0-9]{1,15}$')}"
    return [first_of(size, "NULL"), f'({when(f"NOT ({is_settled})", natural)}) COLLATE "C"']


def is_one_id(query: Query) -> str:
    """It stops at an `id` that reading could take for a list of them, as `['a', 'b']` or `a;b`."""
    ends = (found(query, "id", pattern) for pattern in _END_IDS)
    are_ids = " AND ".join(f"{end} IN (SELECT id FROM {query.latest})" for end in ends)
    failure = f"{stop('give each of these cases a row of its own', 'id')} IS NULL"
    return first_of([(query.matches("id", _BRACKETED_IDS), failure), (are_ids, failure)], "TRUE")


def bin_name(query: Query, schema: LogSchema, column: str) -> str:
    text = value_text(query, schema, column)
    mark = decimal_mark(schema, column)
    with_point = text if mark == "." else f"translate({text}, ',.', '.?')"
    is_plain = query.matches(with_point, NUMERIC)
    value = first_of([(is_plain, as_double(with_point))], stop("give this as a plain number", text))
    edges = schema.bins[column]
    *below, top = map(query.text, bin_names(column, edges))
    lines = [(f"{value} < {number(edge)}", name) for edge, name in zip(edges, below, strict=True)]
    return first_of([(f"coalesce({text}, '') = ''", "''"), *lines], top)


def first_of(lines: Sequence[tuple[str, str]], otherwise: str) -> str:
    cases = "".join(f"\n    WHEN {condition}\n      THEN {value}" for condition, value in lines)
    return f"CASE{cases}\n    ELSE {otherwise} END"


def stop(advice: str, text: str) -> str:
    """An error that shows the advice and the cell, unless that is NULL."""
    return as_double(f"'{advice}: ' || {text}")


def as_double(text: str) -> str:
    return f"CAST({text} AS DOUBLE PRECISION)"


def found(query: Query, text: str, pattern: str) -> str:
    """What the pattern's one group matches, or NULL."""
    if query.is_postgres:
        return f"substring({text} FROM {query.text(pattern)})"
    return f"nullif(regexp_extract({text}, {query.text(pattern)}, 1), '')"


def _replaced(query: Query, text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {query.text(pattern)}, {query.text(replacement)})"
