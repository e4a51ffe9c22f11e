"""What an event means for its case: nothing special, dropped, an ending, or an outcome."""

from collections.abc import Callable, Collection
from typing import Any

from latchhmm.events.cells import as_text, tidy
from latchhmm.events.recipe import Recipe, compiled

IGNORED = -1
PLAIN = 0
END = 1
OUTCOME = 2  # Outcome number i is OUTCOME + i.


def marked_names(recipe: Recipe) -> list[tuple[str, str, int]]:
    """(option, name or expression, mark), with those that take precedence first."""
    return [
        *(("outcome", name, OUTCOME + i) for i, name in enumerate(recipe.outcome)),
        *(("end", name, END) for name in recipe.end),
        *(("ignore", name, IGNORED) for name in recipe.ignore),
    ]


def name_marker(recipe: Recipe) -> Callable[[Collection[str]], int]:
    """Marks an event of a table, given the names that it answers to."""
    marks = [(tidy(name), mark) for _, name, mark in marked_names(recipe)]
    return lambda names: next((mark for name, mark in marks if name in names), PLAIN)


def symbol_marker(recipe: Recipe) -> Callable[[Any], int]:
    """Marks an event that comes as a symbol, and not as a row or a line."""
    by_line, by_name = line_marker(recipe) if recipe.raw else None, name_marker(recipe)

    def mark_of(symbol: Any) -> int:
        parts = [as_text(part) for part in (symbol if isinstance(symbol, tuple) else [symbol])]
        whole = "+".join(parts)
        unstaged = [whole.rpartition("+")[0], f"{whole}+complete"] if recipe.lifecycle else []
        return by_line(whole) if by_line else by_name({*parts, whole, *unstaged})

    return mark_of


def line_marker(recipe: Recipe) -> Callable[[str], int] | None:
    """Marks a raw line. None if the recipe marks nothing."""
    marks = [(compiled(text, option).search, mark) for option, text, mark in marked_names(recipe)]

    def mark_of(line: str) -> int:
        for search, mark in marks:
            if search(line):
                return mark
        return PLAIN

    return mark_of if marks else None
