"""A row's case, where it is not simply a cell: found in a message, or one of a list of ids."""

import re
from dataclasses import replace

import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.coding import FEW, as_strings, distinct
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema, compiled
from latchhmm.words import Tally, quoted

IN_MESSAGE = "case in the message"  # the column that --pattern makes of --message
WHOLE_FILE = "(file)"  # the column that is made where each file is one series
_ID = r"""'[^']*'|"[^"]*"|-?\d+"""
_BRACKETED = re.compile(rf"\[\s*(?:(?:{_ID})\s*(?:,\s*|(?=\])))*\]")
_THOUSANDS = re.compile(r"\d{1,3}([, ]\d{3})+")
_MARKS = "[,;|\n"
# as `o1 o2` or `1;2`
_ALIKE = re.compile(r"([^\d\s,;|/]+ ?)\d+(?:[\s,;|/]+\1\d+)+|\d+(?: ?[;|] ?\d+)+")


def case_group(pattern: re.Pattern[str]) -> int | None:
    """Its group `case`, or its first unnamed group, or all of it unless it finds the time."""
    names = pattern.groupindex
    unnamed = [group for group in range(1, pattern.groups + 1) if group not in names.values()]
    return names.get("case", next(iter(unnamed), None if "time" in names else 0))


def with_case_ids(table: Table, choice: LogSchema) -> Table:
    if choice.case is None or table.whole_cases:
        return table
    if choice.case == WHOLE_FILE:
        frame = table.frame.with_columns(pl.lit(table.name).alias(WHOLE_FILE))
        return replace(table, frame=frame)
    if choice.case == IN_MESSAGE and IN_MESSAGE not in table.frame.columns:
        return _with_case_in_message(table, str(choice.message), str(choice.pattern))
    return _row_for_each_case(table, choice.case)


def _with_case_in_message(table: Table, column: str, expression: str) -> Table:
    """As in a raw line, digits take the id's place, so that it is no part of the template."""
    pattern = compiled(expression, "pattern")
    if "time" in pattern.groupindex:
        raise InputError("with --message, the time is a column: take (?P<time>) out of --pattern")
    group = case_group(pattern) or 0
    messages, codes = distinct(as_strings(table.frame[column]))
    ids: list[str | None] = [None] * (len(messages) + 1)
    for i, match in enumerate(map(pattern.search, messages)):
        if match and match[group]:
            ids[i] = match[group]
            messages[i] = (
                f"{match.string[: match.start(group)]}000000{match.string[match.end(group) :]}"
            )
    frame = table.frame.with_columns(
        pl.Series(IN_MESSAGE, ids, pl.String).gather(codes),
        pl.Series(column, [*messages, None], pl.String).gather(codes),
    )
    has_case = frame[IN_MESSAGE].is_not_null()
    if n_unowned := len(frame) - int(has_case.sum()):
        table.remarks.notes.append(Tally(n_unowned, "row", "of no case left out"))
    return replace(table, frame=frame.filter(has_case), lines=table.lines[has_case.to_numpy()])


def _row_for_each_case(table: Table, column: str) -> Table:
    """A row whose cell lists several ids, as in ['a', 'b'] or a;b, belongs to each of them."""
    ids = table.frame.get_column(column)
    if ids.dtype == pl.String and _may_hold_lists(ids):
        texts, codes = distinct(ids)
        if lists := _lists_among(texts):
            each = [lists.get(text, [text] if text.strip() else []) for text in texts]
            ids = pl.Series([*each, None], dtype=pl.List(pl.String)).gather(codes)
        elif odd := next(filter(_ALIKE.fullmatch, texts), None):
            table.remarks.warnings.append(
                f"{quoted(odd)} in column {quoted(column)} is taken as one id. If it lists "
                "several, write them as ['a', 'b']"
            )
    if ids.dtype != pl.List:
        return table
    pairs = pl.DataFrame({"id": ids.list.unique(maintain_order=True)}).with_row_index("row")
    pairs = pairs.explode("id", empty_as_null=True).drop_nulls()
    if n_unowned := len(ids) - pairs["row"].n_unique():
        table.remarks.notes.append(Tally(n_unowned, "row", "of no case left out"))
    frame = table.frame[pairs["row"]].with_columns(pairs["id"].alias(column))
    return replace(table, frame=frame, lines=table.lines[pairs["row"].to_numpy()])


def _may_hold_lists(ids: pl.Series) -> bool:
    text = "".join(filter(None, ids.to_list())) if len(ids) <= FEW else ids.str.join("").item()
    if "/" in text and not ids.str.contains("/", literal=True).all():  # Else none stands alone.
        return True
    if " " not in text or len(ids) <= FEW or any(mark in text for mark in _MARKS):
        return any(mark in text for mark in f"{_MARKS} ")
    ids = ids.str.strip_chars()  # Ids such as `Case 1` are too many to look at one by one.
    return ids.str.contains(" ", literal=True).any() and not ids.str.contains(r"^\D* \S*$").all()


def _lists_among(texts: list[str]) -> dict[str, list[str]]:
    items = {text: re.findall(_ID, text) for text in texts if _BRACKETED.fullmatch(text)}
    # Brackets round one bare number, such as a process's, make no list by themselves.
    if any(len(found) > 1 or "".join(found).startswith(("'", '"')) for found in items.values()):
        return {text: [item.strip("'\"") for item in found] for text, found in items.items()}
    # Nor does `Smith, Ann` or `(1, 2)`, unless the parts of most such cells are ids elsewhere.
    for between in r" ?(?:;#|[,;|&]) ?", " ?/ ?", r"\s+":
        parts = {text: _split(text, between) for text in texts if not _THOUSANDS.fullmatch(text)}
        singles = {found[0] for found in parts.values() if len(found) == 1}
        lists = [found for found in parts.values() if len(found) > 1]
        if 2 * sum(map(singles.issuperset, lists)) > len(lists):
            return parts
    return {}


def _split(text: str, between: str) -> list[str]:
    text = text[1:] if text.startswith("c(") else text  # as R writes a list
    is_bracketed = text[:1] + text[-1:] in ("[]", "{}", "()")
    parts = re.split(between, text[1:-1] if is_bracketed else text.strip())
    return [*filter(None, (part.strip(" '\"") if is_bracketed else part for part in parts))]
