"""Show how a log is understood: its cases, events, labels, times, columns and question."""

import argparse
import json
from collections import Counter
from typing import TYPE_CHECKING, Any

from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.terminal import note, show

if TYPE_CHECKING:
    from latchhmm.reading.log import EventLog

MOST_ROWS = 15
EXAMPLE_STEPS = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="log files, or - for standard input"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every symbol's count")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    facts = describe(load_log(args, labels="optional"))
    show(json.dumps(facts, indent=2) if args.json else "\n".join(_lines(facts)))


def describe(log: "EventLog") -> dict[str, Any]:
    import numpy as np

    from latchhmm.reading.assembling.checks import unavoidable_errors

    coded = log.coded
    lengths = log.coded.lengths
    columns = [name for name in coded.columns if name in log.schema.use]
    counts = np.bincount(coded.codes, minlength=len(coded.symbols))
    times = np.zeros(0) if log.times is None else log.times
    first = log.take([int(np.argmax(lengths > 0))])
    question = log.schema.question
    labels = None if log.schema.is_number else log.labels
    # Values, times or other moments can tell equal sequences apart.
    sees_names_only = not (coded.columns or question.uses_time or question.has_stage)
    return {
        "cases": len(log),
        "events": len(coded.codes),
        "symbols": len(coded.symbols),
        "distinct_sequences": len({codes.tobytes() for codes in coded.split(coded.codes)}),
        "lengths": {
            "shortest": int(lengths.min()),
            "median": float(np.median(lengths)),
            "longest": int(lengths.max()),
        },
        "first_time": log.time_text(np.nanmin(times)) if len(times) else None,
        "last_time": log.time_text(np.nanmax(times)) if len(times) else None,
        "labels": labels and dict(Counter(map(str, labels)).most_common()),
        "unavoidable_errors": labels
        and (unavoidable_errors(coded, labels) if sees_names_only else 0),
        "question": None if log.labels is None else question.sentence,
        "moments": _moments(log) if log.labels and question.judged != "end" else None,
        "columns": {name: _column(log, name) for name in columns},
        "unused_columns": log.unused,
        "outputs": log.coded_outputs and len(log.coded_outputs.symbols),
        "symbol_counts": [
            {"symbol": coded.symbols[code], "count": int(counts[code])}
            for code in np.argsort(-counts, kind="stable")
        ],
        "example": {"case": first.cases[0], "events": next(iter(first.coded))[: EXAMPLE_STEPS + 1]},
        "reading": log.schema.to_json(),
        "summary": log.summary,
        "warnings": log.warnings,
    }


def _moments(log: "EventLog") -> dict[str, Any]:
    import numpy as np

    from latchhmm.reading.assembling.cases import NothingLeftError

    try:
        examples = log.examples()
    except NothingLeftError as error:
        note(str(error))
        return {"count": 0, "shares": {}}
    totals = np.bincount(examples.targets, examples.weights) if examples.classes else np.zeros(0)
    shares = zip(examples.classes, totals / examples.weights.sum(), strict=True)
    return {"count": len(examples), "shares": {str(name): float(x) for name, x in shares}}


def _column(log: "EventLog", name: str) -> dict[str, Any]:
    import numpy as np

    column = log.coded.columns[name]
    values = column.values[~np.isnan(column.values)]
    facts = {"kind": "numbers", "filled": len(values), "distinct": len(np.unique(values))}
    if (kind := log.schema.use[name]) in ("categories", "ids"):
        return facts | {"kind": kind}
    if name in log.schema.units:
        facts["unit"] = log.schema.units[name]
    return facts | ({"least": values.min(), "most": values.max()} if len(values) else {})


def _column_lines(facts: dict[str, Any]) -> list[str]:
    rows = []
    for name, column in facts["columns"].items():
        held = f"{column['kind']}, {column['distinct']:,} different"
        if "least" in column:
            held = f"numbers from {column['least']:,.10g} to {column['most']:,.10g}"
        if "unit" in column:
            held += f" {column['unit']}"
        share = column["filled"] / max(facts["events"], 1)
        rows.append((name, f"{held}, on {share:.0%} of events"))
    rows += [(name, f"not used: {why}") for name, why in facts["unused_columns"].items()]
    width = max((len(name) for name, _ in rows), default=0)
    return [f"  {_name(name):{min(width, 40)}}  {text}" for name, text in rows]


def _lines(facts: dict[str, Any]) -> list[str]:
    lengths, example = facts["lengths"], facts["example"]
    steps = [_name(symbol) for symbol in example["events"]]
    if len(steps) > EXAMPLE_STEPS:
        steps[EXAMPLE_STEPS:] = ["..."]
    lines = [
        f"cases    {facts['cases']:,} ({facts['distinct_sequences']:,} different sequences)",
        f"events   {facts['events']:,} ({lengths['shortest']:,} to {lengths['longest']:,} a case, "
        f"median {lengths['median']:,.10g})",
        f"symbols  {facts['symbols']:,}",
    ]
    if facts["outputs"] is not None:
        lines.append(f"outputs  {facts['outputs']:,}")
    if facts["first_time"] is not None:
        lines.append(f"time     {facts['first_time']} to {facts['last_time']}")
    lines.append(f"example  {_name(example['case'])}: {' > '.join(steps)}")
    if facts["question"]:
        lines.append(f"question {_name(facts['question'])}")
    if moments := facts["moments"]:
        shares = ", ".join(f"{_name(name)} {x:.1%}" for name, x in moments["shares"].items())
        lines.append(f"moments  {moments['count']:,}" + (f" ({shares})" if shares else ""))
    if columns := _column_lines(facts):
        lines += ["", "columns (--use COLUMN or --use-all lets rules test them)", *columns]
    if facts["labels"]:
        lines += ["", "labels", *_tally(list(facts["labels"].items()), facts["cases"])]
    if errors := facts["unavoidable_errors"]:
        lines.append(
            f"  Equal sequences have conflicting labels, so no model gets more than "
            f"{1 - errors / facts['cases']:.1%} of these cases right."
        )
    symbols = [(entry["symbol"], entry["count"]) for entry in facts["symbol_counts"]]
    return [*lines, "", "commonest events", *_tally(symbols, facts["events"])]


def _tally(counts: list[tuple[Any, int]], total: int) -> list[str]:
    width = len(f"{total:,}")
    lines = [f"  {n:{width},}  {n / total:6.1%}  {_name(name)}" for name, n in counts[:MOST_ROWS]]
    if len(counts) > MOST_ROWS:
        lines.append(f"  and {len(counts) - MOST_ROWS:,} more, which --json lists")
    return lines


def _name(symbol: Any) -> str:
    text = " + ".join(symbol) if isinstance(symbol, tuple) else symbol
    return text.replace("\n", "\\n")
