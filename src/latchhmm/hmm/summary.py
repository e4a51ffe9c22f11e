"""An HMM's parameters as a labelled table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from latchhmm.hmm.estimates import Parameter, n_parameters, parameters
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.words import spelled_out

_MOST_SHOWN = 200


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, show it in a notebook, loop over its `rows`, or take it `to_polars()`."""

    rows: list[Parameter]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.rows)

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = _MOST_SHOWN) -> str:
        """The first `most` rows, or with None every one."""
        columns, lines = self._columns(most), []
        for name, cells in columns.items():
            width = max(map(len, [name, *cells]))
            pad = str.rjust if name in ("estimate", "std_error") else str.ljust
            lines.append([pad(cell, width) for cell in (name, *cells)])
        rows = ["  ".join(cells).rstrip() for cells in zip(*lines, strict=True)]
        return "\n".join([*rows, "", *self._notes(most)])

    def to_json(self) -> list[dict[str, Any]]:
        """A row that has no standard error has null."""
        rows = (row._asdict() for row in self.rows)
        return [row | {"std_error": None} if math.isnan(row["std_error"]) else row for row in rows]

    def to_polars(self) -> Any:
        import polars as pl

        types = {
            name: pl.Float64 if name in Parameter._fields[-2:] else pl.String
            for name in Parameter._fields
        }
        rows = [row | {"input": _text(row["input"]) or None} for row in self.to_json()]
        return pl.DataFrame(rows, types)

    def _repr_html_(self) -> str:
        columns = self._columns(_MOST_SHOWN)
        head = "".join(f"<th>{name}</th>" for name in columns)
        rows = (
            "".join(f"<td>{escape(cell)}</td>" for cell in row)
            for row in zip(*columns.values(), strict=True)
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        notes = escape(" ".join(self._notes(_MOST_SHOWN)))
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><p>{notes}</p>"

    def _columns(self, most: int | None) -> dict[str, list[str]]:
        """Without those that are empty."""
        columns = {}
        for name, *values in zip(Parameter._fields, *self.rows[:most], strict=True):
            write = figure if name in ("estimate", "std_error") else _text
            if any(cells := list(map(write, values))):
                columns[name] = cells
        return columns

    def _notes(self, most: int | None) -> list[str]:
        if most is None or len(self) <= most:
            return self.notes
        return [f"These are {most} of {len(self):,} rows; to_polars() has all.", *self.notes]


def summary_of(model: SequenceModel, errors: np.ndarray | None) -> Summary:
    """`errors` are as from `standard_errors`."""
    note = "For standard errors, give summary() the training data."
    if errors is not None:
        note = (
            "Standard errors come from the observed information. An estimate has none if it "
            "lies at a bound, or if the data does not determine it."
        )
    notes = [f"Free parameters: {n_parameters(model):,}."]
    if has_regressions(model):
        transitions, output = regressions_of(model)
        if transitions.is_stationary:
            notes.append("The first state is drawn from the stationary distribution.")
        if output.shared:
            notes.append(f"All states share: {', '.join(map(spelled_out, output.shared))}.")
        if output.is_additive:
            notes.append("An effect is what one component's value adds, against its value 0.")
    return Summary(parameters(model, errors), [*notes, note])


def figure(number: float, digits: int = 4) -> str:
    """Nothing for NaN, and no exponent for a large number."""
    if math.isnan(number):
        return ""
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"


def _text(value: Any) -> str:
    return "" if value is None else spelled_out(str(value))
