"""Measure a model on labelled cases."""

import argparse
import json
import warnings
from typing import TYPE_CHECKING, Any

from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.figures import class_lines, prefix_lines, quality_text
from latchhmm.cli.folders import add_data_argument, add_work_options, is_streamed, open_data
from latchhmm.cli.predict import predicts_steps, read_model, warn_of_unseen
from latchhmm.cli.terminal import progress_bar, show
from latchhmm.errors import InputError, LatchWarning

if TYPE_CHECKING:
    from latchhmm.estimators.scoring import Score
    from latchhmm.model.file import Saved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    add_data_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_work_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    saved = read_model(args)
    n_cases, score = (_streamed if is_streamed(args) else _in_memory)(args, saved)
    _check_labels(saved, score)
    facts = _facts(saved, n_cases, score)
    if args.json:
        return show(json.dumps(facts, indent=2))
    steps = f"{facts['outputs']:,} outputs of " if "outputs" in facts else ""
    show(f"On {steps}{n_cases:,} case{'s' * (n_cases != 1)}: {quality_text(facts)}")
    show("\n".join(["", *class_lines(facts["classes"])]))
    if "auc_by_prefix" in facts:
        show("\n".join(["", *prefix_lines(facts["auc_by_prefix"])]))


def _in_memory(args: argparse.Namespace, saved: "Saved") -> tuple[int, "Score"]:
    from latchhmm.estimators.scoring import Score, positions
    from latchhmm.explain.split import recall
    from latchhmm.inference.workers import Workers

    log, model = load_log(args, saved.reading, labels="required"), saved.model
    warn_of_unseen(saved, log.coded.symbols)
    with Workers(args.jobs) as workers:
        if predicts_steps(saved):
            if log.coded_outputs is None:
                raise InputError("this model predicts an output at every step: give --output")
            return len(log), Score.of_steps(model, log.coded, log.coded_outputs, workers=workers)
        if log.labels is None:
            raise InputError(
                "this model predicts a label for each case: give --label, not --output"
            )
        classes = list(dict.fromkeys(log.labels))
        labels, early = positions(log.labels, classes), bool(saved.settings.get("early"))
        score = Score.of_cases(model, log.coded, classes, labels, prefixes=early, workers=workers)
    split, truth = (saved.evidence or {}).get("split"), positions(classes, model.output_symbols)
    if recall(model, split, log.coded, truth[labels]) is not None:
        _warn("the model learnt from these very cases, so these figures flatter it")
    return len(log), score


def _streamed(args: argparse.Namespace, saved: "Saved") -> tuple[int, "Score"]:
    from latchhmm.estimators.folder import score

    with progress_bar() as progress, open_data(args, saved.reading, "required", progress) as folder:
        warn_of_unseen(saved, folder.store.symbols)
        return folder.store.n_cases, score(saved.model, folder, bool(saved.settings.get("early")))


def _check_labels(saved: "Saved", score: "Score") -> None:
    from latchhmm.words import counted, listed

    if not score.quality.cases:
        raise InputError(
            f"the model knows {listed(saved.model.output_symbols, 5)}, but the data has "
            + (f"only {listed(score.unknown, 5)}" if score.unknown else "none of them")
        )
    if score.unknown:
        what = counted(score.unknown.total(), "output" if predicts_steps(saved) else "case")
        _warn(
            f"the model never saw {listed(score.unknown, 5)} ({what}). Accuracy counts them as "
            "mistakes, and the other figures leave them out"
        )


def _warn(message: str) -> None:
    warnings.warn(message, LatchWarning, stacklevel=2)


def _facts(saved: "Saved", n_cases: int, score: "Score") -> dict[str, Any]:
    quality = score.quality
    facts = {
        **quality.to_json(),
        "cases": n_cases,
        "accuracy": score.accuracy,
        "unknown_labels": score.unknown.total(),
        "classes": [
            {
                "class": label,
                "cases": round(quality.confusion[y].sum()),
                "precision": quality.precision(y),
                "recall": quality.recall(y),
            }
            for y, label in enumerate(saved.model.output_symbols)
        ],
    }
    if predicts_steps(saved):
        facts["outputs"] = score.total
    if saved.settings.get("early"):
        facts["auc_by_prefix"] = [
            {"events": length, "cases": round(of_prefix.cases), "auc": of_prefix.auc}
            for length, of_prefix in sorted(score.by_prefix.items())
        ]
    return facts
