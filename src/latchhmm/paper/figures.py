"""The paper's three figures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from latchhmm import atomic
from latchhmm.paper.results import Result
from latchhmm.paper.tables import TRAININGS

# Okabe and Ito's colours. Each system also has its own marker, so that colour is never needed.
_LOOKS: dict[str, dict[str, Any]] = {
    "MIOFHMM": {"color": "#0072B2", "marker": "o", "markersize": 9, "zorder": 3},
    "MIOFHMM, raw inputs": {"color": "#009E73", "marker": "P", "markersize": 6, "zorder": 6},
    "MIOHMM": {"color": "#56B4E9", "marker": "D", "markersize": 5, "zorder": 4},
    "IOFHMM": {"color": "#D55E00", "marker": "s", "markersize": 6, "zorder": 2},
    "IOHMM": {"color": "#E69F00", "marker": "^", "markersize": 5, "zorder": 5},
    "LSTM": {"color": "#000000", "marker": "x", "markersize": 6, "zorder": 2},
}
_NOTE: dict[str, Any] = {"ha": "right", "va": "top", "fontsize": "small"}
_TEXTS = {
    "latch": ("Latch task: training against the gap", "lag T", "mean updates to learn"),
    "value": ("Value task: trained on lengths 2 to 10", "test length", "test error"),
    "marker": (
        "Marker task: markers that look like “store”",
        "a (smaller is harder)",
        "test error",
    ),
}


def figure_path(folder: Path, task: str) -> Path | None:
    """None for the order task, which has no figure."""
    return folder / f"paper-{task}.png" if task in _TEXTS else None


def save_figure(results: Sequence[Result], path: Path) -> None:
    with atomic.replacing(path) as stream:
        draw(results).savefig(stream, format="png", dpi=130, metadata={"Software": None})


def draw(results: Sequence[Result]) -> Figure:
    """One task's results, with a panel for each way of training. The LSTM is in both."""
    task = results[0].task
    title, x_label, y_label = _TEXTS[task]
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, (training, name) in zip(panels, TRAININGS.items(), strict=True):
        ways = {training, "raw"} if training == "defaults" else {training}
        shown = [r for r in results if r.training in ways or r.system.name == "LSTM"]
        (_updates if task == "latch" else _errors)(panel, shown)
        panel.set_title(name, fontsize="medium")
        panel.set(xscale="log", xlabel=x_label)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    ticks = {r.setting or 0 for r in results} if task == "latch" else set()
    ticks.update(test for result in results for test in result.errors)
    panels[0].set_xticks(_spaced(sorted(ticks)))
    panels[0].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panels[0].xaxis.set_minor_locator(NullLocator())
    panels[0].set_ylabel(y_label)
    lines = {line.get_label(): line for panel in panels for line in panel.lines}
    names = [name for name in _LOOKS if name in lines]
    figure.legend([lines[n] for n in names], names, loc="outside right center", frameon=False)
    figure.suptitle(title, fontweight="bold")
    return figure


def _updates(panel: Axes, results: Sequence[Result]) -> None:
    by_system = defaultdict(list)
    for result in results:
        if result.learnt:
            by_system[result.system.name].append(result)
    for name, curve in by_system.items():
        lags, updates = [r.setting or 0 for r in curve], [r.updates or 0 for r in curve]
        panel.plot(lags, updates, label=name, **_LOOKS[name])
    lasts = {result.system.name: result for result in results}
    notes = [
        f"{name}: {last.n_stuck} of {len(last.runs)} stuck at {last.setting:,}"
        for name, last in lasts.items()
        if last.n_stuck
    ]
    panel.text(0.98, 0.98, "\n".join(notes), transform=panel.transAxes, **_NOTE)
    panel.set_yscale("log")
    panel.set_ymargin(0.12)  # Room for the notes.
    panel.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _errors(panel: Axes, results: Sequence[Result]) -> None:
    for result in results:
        if errors := result.errors:
            name: str = result.system.name
            if result.training == "raw":
                name += ", raw inputs"
            panel.plot(list(errors), list(errors.values()), label=name, **_LOOKS[name])
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _spaced(ticks: list[int]) -> list[int]:
    """Those that are far enough apart, on a log scale, for their labels."""
    kept = ticks[:1]
    for tick in ticks[1:]:
        if tick / kept[-1] > (ticks[-1] / ticks[0]) ** 0.1:
            kept.append(tick)
    return kept
