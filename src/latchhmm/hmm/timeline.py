"""The states of an HMM along one sequence, as text and as a picture."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.observations import is_given
from latchhmm.hmm.summary import figure
from latchhmm.words import percent, shortened, spelled_out

# Okabe and Ito's, which stay apart for the colour-blind.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555"
_LEFT, _WIDTH, _PANEL, _GAP, _TOP = 110, 720, 90, 24, 34
_MOST_POINTS = 720  # A longer sequence is drawn at evenly spaced steps.
_MOST_STAYS = 30
_MOST_LEVELS = 8  # of a categorical output that get a label


class Track(NamedTuple):
    """One column of the outputs."""

    name: str
    symbols: tuple[Symbol, ...]  # none for a number
    values: np.ndarray  # (steps,)


@dataclass(frozen=True, repr=False)
class StateTimeline:
    """Print it for the likeliest path, or take its `svg`. A notebook draws it."""

    labels: list[str]  # of the states
    posteriors: np.ndarray  # (steps, states)
    path: np.ndarray  # (steps,)
    tracks: list[Track]

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = _MOST_STAYS) -> str:
        stays, lines = self.to_json()["stays"], []
        for stay in stays[:most]:
            first, last = stay["first"], stay["last"]
            steps = f"Steps {first:,} to {last:,}" if last > first else f"Step {first:,}"
            lines.append(f"{steps}: state {stay['state']} ({percent(stay['probability'])})")
        if len(stays) > len(lines):
            lines.append(f"and {len(stays) - len(lines):,} more stays")
        note = "This is the likeliest path. Each figure is the state's mean probability there."
        return "\n".join([*lines, "", note])

    def to_json(self) -> dict[str, Any]:
        """Steps count from 1."""
        edges = np.flatnonzero(np.diff(self.path, prepend=-1, append=-1)).tolist()
        return {
            "stays": [
                {
                    "first": first + 1,
                    "last": stop,
                    "state": self.labels[self.path[first]],
                    "probability": float(self.posteriors[first:stop, self.path[first]].mean()),
                }
                for first, stop in pairwise(edges)
            ]
        }

    @property
    def svg(self) -> str:
        """Each output, coloured by the likeliest path, above the probability of each state."""
        n_steps = len(self.path)
        steps = np.linspace(0, n_steps - 1, min(n_steps, _MOST_POINTS)).round().astype(int)
        edges = np.linspace(_LEFT, _LEFT + _WIDTH, len(steps) + 1)
        parts, top = [*self._legend()], _TOP
        for track in self.tracks:
            if is_given(track.values[steps]).any():
                parts += self._outputs(track, steps, (edges[1:] + edges[:-1]) / 2, top)
                top += _PANEL + _GAP
        below = np.zeros(len(steps))
        for s, share in enumerate(self.posteriors[steps].T):
            xs = edges.repeat(2)[1:-1]
            upper, lower = (top + _PANEL * (1 - each.repeat(2)) for each in (below + share, below))
            outline = zip([*xs, *xs[::-1]], [*upper, *lower[::-1]], strict=True)
            if share.max(initial=0) > 1 / _PANEL:
                points = " ".join(f"{x:.1f},{y:.0f}" for x, y in outline)
                parts.append(f'<polygon points="{points}" fill="{_colour(s)}"/>')
            below = below + share
        bottom = top + _PANEL
        parts += [_text(_LEFT, top - 5, "probability of each state", "start")]
        parts += [_text(_LEFT - 6, top + 8, "1"), _text(_LEFT - 6, bottom, "0")]
        parts += [
            _text(_LEFT, bottom + 15, "step 1", "start"),
            _text(_LEFT + _WIDTH, bottom + 15, f"{n_steps:,}"),
        ]
        width, height = _LEFT + _WIDTH + 12, bottom + _GAP
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Helvetica, sans-serif" font-size="11">'
            f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
        )

    def _repr_svg_(self) -> str:
        return self.svg

    def _legend(self) -> Iterator[str]:
        used = np.flatnonzero(self.posteriors.max(axis=0, initial=0) > 1 / _PANEL)[: len(_COLOURS)]
        for place, s in enumerate(used):
            x = _LEFT + place * _WIDTH // len(_COLOURS)
            yield f'<rect x="{x}" y="4" width="10" height="10" fill="{_colour(s)}"/>'
            yield _text(x + 14, 13, f"state {self.labels[s]}", "start")

    def _outputs(self, track: Track, steps: np.ndarray, xs: np.ndarray, top: int) -> Iterator[str]:
        shown = is_given(track.values[steps])
        values, states = track.values[steps][shown], self.path[steps][shown]
        levels = np.unique(values) if track.symbols else np.unique([values.min(), values.max()])
        if track.symbols:
            names = [str(track.symbols[code]) for code in levels]
            values, levels = np.searchsorted(levels, values), np.arange(len(levels))
        else:
            names = [figure(level, 3) for level in levels]
        heights, marks = (
            np.interp(each, levels[[0, -1]], [top + _PANEL - 6, top + 6])
            for each in (values, levels)
        )
        yield f'<rect x="{_LEFT}" y="{top}" width="{_WIDTH}" height="{_PANEL}" fill="#f6f7f9"/>'
        yield _text(_LEFT, top - 5, track.name, "start")
        if len(names) <= _MOST_LEVELS:
            yield from (
                _text(_LEFT - 6, at + 4, shortened(name, 16))
                for at, name in zip(marks, names, strict=True)
            )
        for x, height, s in zip(xs[shown], heights, states, strict=True):
            yield f'<circle cx="{x:.1f}" cy="{height:.1f}" r="2" fill="{_colour(s)}"/>'


def _colour(state: int) -> str:
    return _COLOURS[state % len(_COLOURS)]


def _text(x: float, y: float, text: str, anchor: str = "end") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="#1c2430">{escape(spelled_out(text))}</text>'
