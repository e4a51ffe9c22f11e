"""Small SVG plots. They hold numbers and fixed words only; the page's style sheet colours them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from latchhmm.forecast.evidence.performance import PrefixFigures
from latchhmm.forecast.evidence.quality import Calibration
from latchhmm.forecast.evidence.significance import Estimate, interval

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 48, 16, 10, 40
_MOST_POINTS = 300
_LEAST_CASES = 30  # for an AUC to be worth a dot
_FACTORS = 1.2, 1.5, 2, 3, 5, 10, 20, 50, 100, 1000
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


class _Axis(NamedTuple):
    title: str
    ticks: Sequence[float]
    limits: tuple[float, float]
    text: Callable[[float], str] = lambda value: f"{value:,.10g}"
    scale: Callable[[Any], Any] = lambda value: value

    def share(self, value: Any) -> Any:
        low, high = map(self.scale, self.limits)
        return (self.scale(value) - low) / (high - low)


class _Plot:
    def __init__(self, x: _Axis, y: _Axis, height: int = 230) -> None:
        self.x_axis, self.y_axis, self.height, self.parts = x, y, height, list[str]()
        floor = height - _BOTTOM
        for tick in y.ticks:
            self.line(x.limits, (tick, tick), "grid")
            self._text(_LEFT - 6, self.y(tick) + 4, y.text(tick), "end")
        for tick in x.ticks:
            self._text(self.x(tick), floor + 16, x.text(tick))
        self._text((_LEFT + _WIDTH - _RIGHT) / 2, height - 5, x.title)
        self._text(-(_TOP + floor) / 2, 10, y.title, extra=' transform="rotate(-90)"')

    def x(self, value: Any) -> Any:
        return _LEFT + self.x_axis.share(value) * (_WIDTH - _LEFT - _RIGHT)

    def y(self, value: Any) -> Any:
        return _TOP + (1 - self.y_axis.share(value)) * (self.height - _TOP - _BOTTOM)

    def line(self, xs: Any, ys: Any, style: str) -> None:
        pairs = zip(self.x(np.array(xs)), self.y(np.array(ys)), strict=True)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)
        self.parts.append(f'<polyline class="{style}" points="{points}"/>')

    def dot(self, x: float, y: float, style: str = "dot", radius: float = 3.5) -> None:
        centre = f'cx="{self.x(x):.1f}" cy="{self.y(y):.1f}"'
        self.parts.append(f'<circle class="{style}" {centre} r="{radius}"/>')

    def bar(self, left: float, right: float, height: float, style: str) -> None:
        top, bottom = sorted([self.y(height), self.y(0)])
        size = f'width="{self.x(right) - self.x(left) - 1:.1f}" height="{bottom - top:.1f}"'
        self.parts.append(f'<rect class="{style}" x="{self.x(left):.1f}" y="{top:.1f}" {size}/>')

    def _text(self, x: float, y: float, text: str, anchor: str = "middle", extra: str = "") -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{extra}'
        self.parts.append(f"<text {place}>{Markup.escape(text)}</text>")

    def svg(self, description: str) -> Markup:
        size = f'viewBox="0 0 {_WIDTH} {self.height}"'
        body = "".join(self.parts)
        return Markup(
            f'<svg class="plot" {size} role="img" aria-label="{description}">{body}</svg>'
        )


def calibration(bins: Calibration, copies: float = 1.0) -> Markup:
    """`copies` moments are worth one case."""
    plot = _Plot(_shares("probability given", 5), _shares("share that came true", 5))
    plot.line((0, 1), (0, 1), "guide")
    for predicted, observed, cases in zip(*bins, strict=True):
        plot.line(
            (predicted, predicted), interval(observed * cases / copies, cases / copies), "whisker"
        )
        plot.dot(predicted, observed)
    return plot.svg("Calibration: the share that came true against the probability given")


def size_curve(points: Sequence[tuple[float, float]], chosen: int) -> Markup:
    curve = np.array(points)
    sizes = np.unique(curve[:, 0])
    losses = [curve[curve[:, 0] == size, 1].min() for size in sizes]
    top = max(sizes[-1], chosen, 1)
    ticks = [n for n in (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if n <= top]
    ticks = [*range(int(top) + 1)] if top < 8 else ticks
    x = _Axis("latches", ticks, (0, top), scale=np.log1p)
    plot = _Plot(x, _from_zero("loss", max(losses)))
    plot.line((chosen, chosen), plot.y_axis.limits, "guide")
    plot.line(sizes, losses, "trace")
    for size, loss in zip(sizes, losses, strict=True):
        plot.dot(size, loss, radius=3)
    return plot.svg("Loss against the number of latches")


def by_prefix(rows: Sequence[PrefixFigures]) -> Markup:
    known = [
        (row["events"], row["auc"]) for row in rows if row["auc"] and row["cases"] >= _LEAST_CASES
    ]
    steps, aucs = zip(*known or [(1, 0.5)], strict=True)
    ticks = [n for n in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if n <= max(steps)]
    low = min(np.floor(10 * min(aucs)), 5)
    y = _Axis("AUC", (np.arange(low, 11) / 10).tolist(), (low / 10, 1))
    plot = _Plot(_Axis("events so far", ticks, (1, max(*steps, 2)), scale=np.log), y)
    plot.line(plot.x_axis.limits, (0.5, 0.5), "guide")
    plot.line(steps, aucs, "trace")
    for step, auc in known:
        plot.dot(step, auc, radius=3)
    return plot.svg("AUC against the number of events so far")


def bands(
    samples: Sequence[Estimate],
    is_marked: Sequence[bool],
    ticks: Sequence[str],
    threshold: int,
    is_duration: bool,
) -> Markup:
    """A bar for each band of a value, with `ticks` between them or one under each."""
    n, highest = len(samples), max(sample.mean for sample in samples)
    places = (np.arange(len(ticks)) + (0.5 if len(ticks) == n else 1)).tolist()
    x = _Axis("", places, (0, n), lambda place: ticks[places.index(place)])
    if samples[0].variance is None:
        size, y = 1.0, _from_zero("", min(max(1.1 * highest, 0.01), 1))
        y = y._replace(text=lambda value: f"{100 * value:.3g}%")
    else:
        unit, size = unit_for(highest) if is_duration else ("mean", 1)
        lowest = min(0, *(sample.mean for sample in samples)) / size
        y = _from_zero(unit, max(highest / size, 0) - lowest)
        shift = y.ticks[1] * np.floor(lowest / y.ticks[1])
        levels = [tick + shift for tick in y.ticks]
        if shift:
            levels.append(levels[-1] + y.ticks[1])
        y = y._replace(ticks=levels, limits=(levels[0], levels[-1]))
    plot = _Plot(x, y, 180)
    for k, (sample, marked) in enumerate(zip(samples, is_marked, strict=True)):
        plot.bar(k, k + 1, sample.mean / size, "band marked" if marked else "band")
        plot.line((k + 0.5,) * 2, np.clip(np.divide(sample.interval, size), *y.limits), "error")
    plot.line((threshold + 1,) * 2, y.limits, "threshold")
    return plot.svg("The outcome in each band")


def effects(
    values: Sequence[float],
    ticks: Sequence[str],
    is_between: bool,
    is_odds: bool,
    is_duration: bool,
) -> Markup:
    """A bar for each band of a value, up or down from the usual case's. The `ticks` lie between
    the bands, or one under each."""
    places = (np.arange(len(ticks)) + (1 if is_between else 0.5)).tolist()
    x = _Axis("", places, (0, len(values)), lambda place: ticks[places.index(place)])
    reach = max(map(abs, values))
    if is_odds:
        factor = next((f for f in _FACTORS if np.log(f) >= reach), float(np.ceil(np.exp(reach))))
        top, size = float(np.log(factor)), 1.0
        texts = {top: f"\u00d7{factor:g}", 0.0: "usual", -top: f"\u00f7{factor:g}"}
        y = _Axis("", list(texts), (-top, top), texts.__getitem__)
    else:
        unit, size = unit_for(reach) if is_duration else ("effect", 1.0)
        top = _from_zero(unit, reach / size).limits[1]
        y = _Axis(unit, [-top, 0, top], (-top, top))
    plot = _Plot(x, y, 180)
    for k, value in enumerate(values):
        plot.bar(k, k + 1, value / size, "raises" if value > 0 else "lowers")
    return plot.svg("The effect in each band")


def unit_for(seconds: float) -> tuple[str, float]:
    return next((pair for pair in _UNITS.items() if seconds >= 2 * pair[1]), ("seconds", 1))


def histogram(values: np.ndarray, title: str, is_whole: bool) -> Markup:
    """The last bar takes in the longest fiftieth, which would squeeze the rest."""
    x = _from_zero(title, float(np.quantile(values, 0.98)) + is_whole, is_whole)
    top = x.limits[1]
    n_bars = next(n for n in range(24, 0, -1) if not is_whole or top % n == 0)
    counts, edges = np.histogram(np.minimum(values, top), n_bars if is_whole else 20, (0, top))
    if values.max() > top:
        x = x._replace(text=lambda value: f"{value:,.10g}{'+' if value == top else ''}")
    plot = _Plot(x, _from_zero("cases", counts.max(), is_whole=True), 190)
    for count, left, right in zip(counts, edges, edges[1:], strict=False):
        plot.bar(left, right, count, "bar")
    return plot.svg(f"Cases by {title}")


def timeline(course: np.ndarray, marked: Sequence[int]) -> Markup:
    """The probability after each event, with a dot at the given positions."""
    course = np.repeat(course, 2) if len(course) == 1 else course
    n = len(course) - 1
    ticks = [tick for tick in _from_zero("", n, is_whole=True).ticks if tick <= n]
    plot = _Plot(_Axis("event", ticks, (0, n)), _shares("", 3), 124)
    kept = np.linspace(0, len(course) - 1, min(len(course), _MOST_POINTS)).round().astype(int)
    positions = np.union1d(kept, np.array(marked, int))
    plot.line(np.repeat(positions, 2)[1:], np.repeat(course[positions], 2)[:-1], "trace")
    for position in marked:
        plot.dot(position, course[position], "mark", 4)
    return plot.svg("The probability after each event")


def _shares(title: str, n_ticks: int) -> _Axis:
    return _Axis(title, np.linspace(0, 1, n_ticks).tolist(), (0, 1), lambda value: f"{value:.0%}")


def _from_zero(title: str, largest: float, is_whole: bool = False) -> _Axis:
    """Up to five round steps that reach `largest`."""
    largest = largest if largest > 0 else 1
    power = 10.0 ** np.floor(np.log10(largest / 5))
    step = next(power * m for m in (1, 2, 5, 10) if 5 * power * m >= largest * (1 - 1e-9))
    step = max(step, 1) if is_whole else step
    ticks = (step * np.arange(np.ceil(largest / step - 1e-9) + 1)).tolist()
    return _Axis(title, ticks, (0, ticks[-1]))
