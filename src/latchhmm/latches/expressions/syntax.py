"""One rule's text as a syntax tree, within limits, and errors that say where."""

import ast
import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from latchhmm.atomic import StrPath
from latchhmm.errors import InputError
from latchhmm.reading.formats.source import as_utf8, read_source
from latchhmm.words import listed, quoted

MOST_CHARACTERS = 20_000  # A learnt list of categories can be long.
MOST_DEPTH = 20
MOST_RULES = 10_000


class Expression:
    """`file` and `line` say where it was written. With no file, `line` counts the rules given."""

    def __init__(self, text: Any, line: int = 1, file: str | None = None) -> None:
        self._line, self._file = line, file
        if not isinstance(text, str):
            raise InputError(f"rule {line} must be text, not {quoted(text)}")
        self._indent = len(text) - len(text.lstrip())
        self._source = text.strip()
        if len(self._source) > MOST_CHARACTERS:
            raise self._error_at(1, 0, f"a rule may have {MOST_CHARACTERS:,} characters at most")
        self.tree = self._parsed()
        self._check_depth()

    @property
    def text(self) -> str:
        """Without any comment."""
        return ast.get_source_segment(self._source, self.tree) or self._source

    def error(self, node: ast.expr | ast.keyword, cause: str) -> InputError:
        line = self._source.encode().splitlines()[node.lineno - 1]
        return self._error_at(node.lineno, len(line[: node.col_offset].decode()), cause)

    def _error_at(self, line: int, offset: int, cause: str) -> InputError:
        column = offset + 1 + (self._indent if line == 1 else 0)
        place = f"rule {self._line}, line {line}"
        if self._file is not None:
            place = f"{self._file}, line {self._line}"
        return InputError(f"{place}, column {column}: {cause}")

    def _parsed(self) -> ast.expr:
        if not self._source:
            raise self._error_at(1, 0, "the rule is empty")
        try:
            with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
                return ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            cause = error.msg
            if re.search(r"[^=!<>]=[^=]", self._source[(error.offset or 1) - 2 :][:3]):
                cause = "write == to compare"
            offset = error.offset - 1 if error.offset else len(self._source)
            raise self._error_at(error.lineno or 1, offset, cause) from None
        except ValueError:
            raise self._error_at(1, 0, "the rule has a character that is not text") from None
        except (RecursionError, MemoryError):
            raise self._too_deep() from None

    def _check_depth(self) -> None:
        level: list[ast.AST] = [self.tree]
        for _ in range(MOST_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise self._too_deep()

    def _too_deep(self) -> InputError:
        return self._error_at(1, 0, f"a rule may be nested {MOST_DEPTH} deep at most")


def expressions_of(texts: Any) -> list[Expression]:
    """From one rule, or several. One text may hold a rule on each line, as a file does."""
    if isinstance(texts, str):
        return _of_lines(texts, "the rules")
    if not isinstance(texts, Iterable):
        raise InputError(f"the rules must be a list of expressions, not {quoted(texts)}")
    given = list(texts)
    _check_count(len(given))
    return [
        text if isinstance(text, Expression) else Expression(text, number)
        for number, text in enumerate(given, 1)
    ]


def read_rules(path: StrPath) -> list[Expression]:
    """One a line. Blank lines and comments are passed over."""
    name, data = read_source(path)
    return _of_lines(as_utf8(data, name, None)[0].decode().removeprefix("\ufeff"), name)


def _of_lines(text: str, file: str) -> list[Expression]:
    numbered = enumerate(text.split("\n"), 1)
    lines = [(number, line) for number, line in numbered if line.strip()[:1] not in ("", "#")]
    _check_count(len(lines))
    return [Expression(line, number, file) for number, line in lines]


def _check_count(n_rules: int) -> None:
    if n_rules > MOST_RULES:
        raise InputError(f"there are {n_rules:,} rules, and the limit is {MOST_RULES:,}")


def suggestion(name: str, known: Iterable[str], kind: str) -> str:
    """The end of a message about a name that is not known."""
    by_folded = {one.casefold(): one for one in known}
    if near := get_close_matches(name[:200].casefold(), list(by_folded)[:20_000], 1, 0.5):
        return f"The nearest is {quoted(by_folded[near[0]])}"
    return f"The {kind} are {listed(by_folded.values(), 8)}" if by_folded else "There is none"
