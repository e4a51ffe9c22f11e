"""`predict`, `evaluate`, `explain` and `report`, for a model that `discover` wrote."""

import argparse
import json
import sys
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from latchhmm.cli.csv_output import write_batches
from latchhmm.cli.data import data_options, load_log
from latchhmm.cli.discover_data import opened
from latchhmm.cli.explain import load_names
from latchhmm.cli.terminal import note, show
from latchhmm.discover.cases import Cases
from latchhmm.discover.detector import Detector
from latchhmm.discover.quality import detection_figures, normal_label
from latchhmm.discover.reasons import BreachWords
from latchhmm.errors import InputError
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.model_file import Saved
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import capitalised, counted, listed, percent, quoted, unmarked

_COLUMNS = "case", "score", "unusual", "reason"
_MOST_BREACHES = 10


def predict(args: argparse.Namespace, saved: Saved) -> None:
    detector = Detector.saved_as(saved, args.model)
    with opened(args, saved.reading, "unused") as data:
        tables = data.answers(partial(_predictions, detector, load_names(args)))
        write_batches(args.out, _COLUMNS, ([c.to_numpy() for c in table] for table in tables))


def _predictions(detector: Detector, names: dict[str, str] | None, log: EventLog) -> pl.DataFrame:
    cases = Cases.of(log)
    scored = detector.score(cases)
    reasons = BreachWords(detector, names).reasons(cases, scored, np.arange(len(log)))
    unusual = np.where(scored.scores >= detector.learnt.threshold, "true", "false")
    why = pl.Series([unmarked(reason) or None for reason in reasons], dtype=pl.String)
    return pl.DataFrame([log.cases, scored.scores, unusual, why], _COLUMNS, orient="col")


def evaluate(args: argparse.Namespace, saved: Saved) -> None:
    detector = Detector.saved_as(saved, args.model)
    with opened(args, saved.reading, "optional") as data:
        parts = data.total("scoring", partial(_scores_and_labels, detector))
    scores = np.concatenate([scores for scores, _ in parts])
    labels = [label for _, own in parts for label in own]
    threshold, noun = detector.learnt.threshold, detector.noun
    n_unusual = int(np.sum(scores >= threshold))
    facts: dict[str, Any] = {"cases": len(scores), "unusual": n_unusual, "threshold": threshold}
    lines = [
        f"Unusual: {n_unusual:,} of {counted(len(scores), noun)} "
        f"({percent(n_unusual / len(scores))}), at a threshold of {_rough(threshold)}."
    ]
    if labels:
        normal = normal_label(labels)
        is_anomaly = np.array([label != normal for label in labels])
        facts |= {"normal": normal, **detection_figures(scores, is_anomaly, threshold)}
        lines += _quality_lines(facts, noun)
    else:
        lines.append(
            "The log has no labels to measure that by. Name them with --label or --labels."
        )
    show(json.dumps(facts, indent=2) if args.json else "\n".join(lines))


def _scores_and_labels(detector: Detector, log: EventLog) -> list[tuple[np.ndarray, list[Any]]]:
    return [(detector.score(Cases.of(log)).scores, log.labels or [])]


def _quality_lines(facts: dict[str, Any], noun: str) -> list[str]:
    lines = [f"Anomalies: {facts['anomalies']:,}, those not labelled {quoted(facts['normal'])}."]
    shares = {
        "precision": "of the unusual are anomalies",
        "recall": "of the anomalies are unusual",
        "false_alarms": f"of the normal {noun}s are unusual",
    }
    lines += [
        f"{percent(facts[k]):>7} {text}" for k, text in shares.items() if facts[k] is not None
    ]
    if facts["auc"] is not None:
        lines.append(
            f"F1 {facts['f1']:.3f}, and {facts['best_f1']:.3f} at the best threshold, "
            f"{_rough(facts['best_threshold'])}. AUC {facts['auc']:.3f}."
        )
    return lines


def explain(args: argparse.Namespace, saved: Saved) -> None:
    from latchhmm.discover.discoveries import Discoveries

    detector, names = Detector.saved_as(saved, args.model), load_names(args)
    if args.data:
        return _explain_case(args, saved, BreachWords(detector, names))
    options = data_options(args)
    reading = options.over(LogSchema.from_json(saved.reading or {})).to_json()
    found = Discoveries(detector, names, reading=reading)
    if args.format == "json":
        return show(json.dumps(found.to_json(args.all), indent=2))
    if args.format == "text":
        return show(found.text(args.all))
    if args.format == "sql":
        table = "events" if args.table is None else args.table
        code = found.to_sql(args.dialect or "duckdb", table, as_of=options.as_of)
    elif args.format == "rules":
        code = found.expressions(args.all)
    else:
        code = getattr(found.diagram(), args.format)
    sys.stdout.buffer.write(code.encode())  # These formats are UTF-8, whatever the locale.


def _explain_case(args: argparse.Namespace, saved: Saved, words: BreachWords) -> None:
    if args.format not in ("text", "json"):
        raise InputError(f"--format {args.format} is for the model: leave out DATA and --id")
    log, detector = load_log(args, saved.reading, labels="unused"), words.detector
    if args.id not in log.cases:
        near = get_close_matches(args.id, log.cases[:20_000], 3) or log.cases[:3]
        raise InputError(f"the log has no case {quoted(args.id)}. Its cases include {listed(near)}")
    cases = Cases.of(log.take([log.cases.index(args.id)]))
    scored = detector.score(cases)
    score, threshold = float(scored.scores[0]), detector.learnt.threshold
    found = words.of_row(cases, scored, 0, len(detector.weights) if args.all else _MOST_BREACHES)
    breaches = [{"text": unmarked(text), "weight": detector.weights[rule]} for rule, text in found]
    if args.format == "json":
        facts = {"case": args.id, "score": score, "unusual": score >= threshold}
        return show(json.dumps(facts | {"breaches": breaches}, indent=2))
    verdict = "unusual" if score >= threshold else "not unusual"
    show(
        f"{capitalised(detector.noun)} {args.id} is {verdict}: it scores {_rough(score)}, and the "
        f"threshold is {_rough(threshold)}."
    )
    for one in breaches:
        show(f"{_rough(one['weight']):>9}  {one['text']}")


def report(args: argparse.Namespace, saved: Saved) -> None:
    from latchhmm.discover.discoveries import Discoveries
    from latchhmm.discover.survey import survey_of
    from latchhmm.report.discoveries import write_discoveries

    detector, names = Detector.saved_as(saved, args.model), load_names(args)
    log = load_log(args, saved.reading, labels="unused")
    found = Discoveries(detector, names, survey_of(detector, names, log))
    write_discoveries(args.report, found, log)
    note(f"wrote the report to {args.report}")


def _rough(score: Any) -> str:
    return rough_amount(float(score), is_duration=False)
