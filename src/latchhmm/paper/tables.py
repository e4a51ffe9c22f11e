"""The results as Markdown tables, with the paper's figures beside ours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from latchhmm.paper.results import REPORTED_LAG, Reported, Result
from latchhmm.paper.systems import LSTM
from latchhmm.words import counted

TRAININGS = {"published": "as published", "defaults": "our defaults"}
NOTHING = "-"

_WAYS = TRAININGS | {"raw": "our defaults on raw inputs"}
_SETTINGS = {"latch": "lag", "order": "length"}
_TESTS = {
    "value": ("test length", "MIOFHMM unaffected up to 1,000; LSTM climbs fast past 30"),
    "marker": ("a", "MIOFHMM lower at every a; LSTM rises steeply as a falls"),
}


def tables(results: Sequence[Result]) -> str:
    parts = list(_summary(results))
    if latch := [result for result in results if result.task == "latch"]:
        parts += _by_lag(latch)
    for task in _TESTS:
        if tested := [result for result in results if result.task == task and result.errors]:
            parts += _by_test(tested)
    return "\n\n".join(parts)


def label(result: Result) -> str:
    if result.system == LSTM:
        return "LSTM"
    return f"{result.system.name}, {_WAYS[result.training]}"


def _summary(results: Sequence[Result]) -> Iterator[str]:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for result in results:
        if result.task != "latch" or result.setting == REPORTED_LAG:
            task = result.task
            if result.setting is not None:
                task += f", {_SETTINGS[task]} {result.setting}"
            system = f"{result.system.name} {result.system.size}"
            if result.training == "raw":
                rows[f"{task}, raw inputs", system] = {"defaults": _measured(result)}
                continue
            row = rows.setdefault((task, system), {"paper": _reported(result)})
            row[result.training] = _measured(result)
    yield "**Stuck runs**, then the mean updates and time to learn of the others."
    yield _markdown(
        ["task", "system", "paper", *TRAININGS.values()],
        [
            [*key, *(row.get(column, NOTHING) for column in ("paper", *TRAININGS))]
            for key, row in rows.items()
        ],
    )
    for task in _TESTS:
        if ratios := _against_lstm([result for result in results if result.task == task]):
            yield f"Time to learn the {task} task, MIOFHMM against LSTM: {ratios}."


def _reported(result: Result) -> str:
    if result.reported is None:
        return NOTHING
    return _outcome(f"{result.reported.stuck:.0%}", result.reported, result)


def _measured(result: Result) -> str:
    if not result.runs:
        return "cannot represent it"
    return _outcome(f"{result.n_stuck} of {len(result.runs)}", result, result)


def _outcome(stuck: str, means: Result | Reported, result: Result) -> str:
    parts = [stuck]
    if means.updates is not None:
        unit = "epoch" if result.system == LSTM else "update"
        parts.append(counted(round(means.updates), unit))
    if means.seconds is not None:
        parts.append(_duration(means.seconds))
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{1000 * seconds:,.0f} ms"


def _against_lstm(results: Sequence[Result]) -> str:
    ours = [result for result in results if result.system.name == "MIOFHMM"]
    rival = next((result for result in results if result.system == LSTM), None)
    if rival is None or not (rival.reported and ours[0].reported):
        return ""
    pairs = {"paper": (ours[0].reported.seconds, rival.reported.seconds)}
    pairs |= {_WAYS[result.training]: (result.seconds, rival.seconds) for result in ours}
    return "; ".join(f"{name} {_ratio(a, b)}" for name, (a, b) in pairs.items() if a and b)


def _ratio(seconds: float, rival: float) -> str:
    times = max(seconds / rival, rival / seconds)
    return f"{times:.{0 if times >= 10 else 1}f}x {'slower' if seconds > rival else 'faster'}"


def _by_lag(results: Sequence[Result]) -> Iterator[str]:
    lags = sorted({result.setting or 0 for result in results})
    rows: dict[str, dict[int | None, str]] = defaultdict(dict)
    for result in results:
        cell = NOTHING if result.updates is None else f"{result.updates:,.0f}"
        if result.n_stuck:
            cell += f" ({result.n_stuck})"
        rows[label(result)][result.setting] = cell
    yield (
        "**Latch task**: mean updates to learn (and stuck runs).\n"
        "Paper: flat for the MIOFHMM; exponential for the IOFHMM and the IOHMM, up to lag 5."
    )
    yield _markdown(
        ["lag", *(f"{lag:,}" for lag in lags)],
        [[name, *(row.get(lag, "") for lag in lags)] for name, row in rows.items()],
    )


def _by_test(results: Sequence[Result]) -> Iterator[str]:
    task = results[0].task
    varied, claim = _TESTS[task]
    yield f"**{task.title()} task**: mean test error of the runs that learnt it.\nPaper: {claim}."
    yield _markdown(
        [varied, *(f"{test:,}" for test in results[0].errors)],
        [[label(result), *map(_percent, result.errors.values())] for result in results],
    )


def _percent(share: float) -> str:
    """Only a true zero is shown as 0."""
    if not share:
        return "0"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
