"""Small SVG plots. They hold numbers and fixed words only; the page's style sheet colours them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from latchhmm.explain.quality import Calibration
from latchhmm.explain.significance import interval

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 48, 16, 10, 40
_MOST_POINTS = 300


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

    def _text(self, x: float, y: float, text: str, anchor: str = "middle", extra: str = "") -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{extra}'
        self.parts.append(f"<text {place}>{Markup.escape(text)}</text>")

    def svg(self, description: str) -> Markup:
        size = f'viewBox="0 0 {_WIDTH} {self.height}"'
        body = "".join(self.parts)
        return Markup(
            f'<svg class="plot" {size} role="img" aria-label="{description}">{body}</svg>'
        )


def calibration(bins: Calibration) -> Markup:
    plot = _Plot(_shares("probability given", 5), _shares("share that came true", 5))
    plot.line((0, 1), (0, 1), "guide")
    for predicted, observed, cases in zip(*bins, strict=True):
        plot.line((predicted, predicted), interval(observed * cases, cases), "whisker")
        plot.dot(predicted, observed)
    return plot.svg("Calibration: the share that came true against the probability given")


def size_curve(curve: np.ndarray, chosen: int) -> Markup:
    curve = np.array(curve)
    sizes = np.unique(curve[:, 0])
    losses = [curve[curve[:, 0] == size, 1].min() for size in sizes]
    top = max(sizes[-1], chosen, 1)
    ticks = [n for n in (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if n <= top]
    ticks = [*range(int(top) + 1)] if top < 8 else ticks
    x = _Axis("latches", ticks, (0, top), scale=np.log1p)
    plot = _Plot(x, _from_zero("log-loss", max(losses)))
    plot.line((chosen, chosen), plot.y_axis.limits, "guide")
    plot.line(sizes, losses, "trace")
    for size, loss in zip(sizes, losses, strict=True):
        plot.dot(size, loss, radius=3)
    return plot.svg("Log-loss against the number of latches")


def histogram(values: np.ndarray, title: str, is_whole: bool) -> Markup:
    """The last bar takes in the longest fiftieth, which would squeeze the rest."""
    x = _from_zero(title, float(np.quantile(values, 0.98)) + is_whole, is_whole)
    top = x.limits[1]
    n_bars = next(n for n in range(24, 0, -1) if not is_whole or top % n == 0)
    counts, edges = np.histogram(np.minimum(values, top), n_bars if is_whole else 20, (0, top))
    if values.max() > top:
        x = x._replace(text=lambda value: f"{value:,.10g}{'+' * bool(value == top)}")
    plot = _Plot(x, _from_zero("cases", counts.max(), is_whole=True), 190)
    for count, left, right in zip(counts, plot.x(edges), plot.x(edges[1:]), strict=False):
        size = f'width="{right - left - 1:.1f}" height="{plot.y(0) - plot.y(count):.1f}"'
        plot.parts.append(f'<rect class="bar" x="{left:.1f}" y="{plot.y(count):.1f}" {size}/>')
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
