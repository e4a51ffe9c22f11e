"""Measure a model on a log, and say which of its rules have changed there."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from latchhmm.cli import figures
from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.folders import add_data_argument, add_work_options, is_streamed, open_data
from latchhmm.cli.predict import read_model, warn_of_unseen
from latchhmm.cli.terminal import progress_bar, show
from latchhmm.data.question import Question
from latchhmm.errors import InputError, warn
from latchhmm.words import counted, listed

if TYPE_CHECKING:
    from latchhmm.forecast.explain.findings import Findings
    from latchhmm.forecast.scoring import Score
    from latchhmm.model_file import Saved
    from latchhmm.reading.log import EventLog

Results = tuple[dict[str, Any], list[list[str]]]  # as JSON, and as paragraphs of lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    add_data_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_work_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    saved = read_model(args)
    if saved.is_detector:
        from latchhmm.cli import discover_model

        return discover_model.evaluate(args, saved)
    if saved.has_steps:
        from latchhmm.cli import steps

        return steps.evaluate(args, saved)
    show_results(args, *_of_cases(args, saved))


def show_results(args: argparse.Namespace, facts: dict[str, Any], parts: list[list[str]]) -> None:
    if "classes" in facts and "moments" not in facts:
        parts.append(figures.class_lines(facts["classes"]))
    if "auc_by_prefix" in facts:
        parts.append(figures.prefix_lines(facts["auc_by_prefix"]))
    show(json.dumps(facts, indent=2) if args.json else "\n\n".join(map("\n".join, parts)))


def load_to_compare(args: argparse.Namespace, saved: "Saved") -> "EventLog":
    """Where no case has ended yet, the rules can still be counted."""
    from latchhmm.reading.assembling.cases import NothingLeftError

    try:
        return load_log(args, saved.reading, labels="scored")
    except NothingLeftError as error:
        log = load_log(args, saved.reading, labels="unused")
        warn(str(error))
        return log


def _of_cases(args: argparse.Namespace, saved: "Saved") -> Results:
    from latchhmm.forecast.evidence.drift import Movement, changes
    from latchhmm.forecast.evidence.performance import extent
    from latchhmm.forecast.explain.explainer import Explainer
    from latchhmm.forecast.explain.findings import Findings

    findings = Findings(Explainer(saved.model, saved.evidence))
    question, score = (_streamed if is_streamed(args) else _in_memory)(args, saved, findings)
    check_labels(saved, score)
    quality = score.to_json()
    has_labels = "log_loss" in quality or "mae" in quality
    found = changes(findings, score.rates or [], score.n_counted, has_labels)
    if not (has_labels or any(change.old for change in found)):
        raise InputError("the data has no labels, and the model has no counted rule to compare")
    if not question.has_stage:
        quality["cases"] += score.unknown.total()
    where = f"On {extent(quality, question)}"
    parts = [[f"{where}, with no labels to measure the model by."]]
    if has_labels:
        parts = [[*figures.quality_lines(where, quality, question)]]
        parts[0] += figures.alarm_lines(saved.model, quality, question)
    facts = figures.figures_json(saved.model, quality, score.unknown.total())
    drift = [*figures.drift_lines(found)] if found else []
    assert score.performance is not None
    if movement := Movement.of(findings.explainer, score.performance):
        parts = [movement.sentences(), drift, *parts]
        facts["level"] = movement.to_json()
    else:
        parts.append(drift)
    facts["rules"] = [change.to_json() for change in found]
    return facts, [part for part in parts if part]


def _in_memory(
    args: argparse.Namespace, saved: "Saved", findings: "Findings"
) -> tuple[Question, "Score"]:
    from latchhmm.forecast.evidence.leaks import emptied
    from latchhmm.forecast.evidence.split import recall
    from latchhmm.forecast.scoring import Scorer, examples_of, in_codes_of, in_terms_of
    from latchhmm.workers import Workers

    log, model = load_to_compare(args, saved), saved.rule_model
    warn_of_unseen(saved, log.coded.symbols)
    if log.labels is None and log.coded_outputs is not None:
        raise InputError("this model predicts a label for each case: give --label, not --output")
    examples = examples_of(log)
    for message in emptied(findings.explainer.evidence.filled, in_codes_of(model, log.coded)):
        warn(message)
    if (
        recall(model, findings.explainer.evidence.split, in_terms_of(model, examples)[0])
        is not None
    ):
        warn("the model learnt from these very cases, so these figures flatter it")
    scorer = Scorer.of(findings, log.labels is not None, bool(saved.settings.get("early")))
    with Workers(args.jobs) as workers:
        return examples.question, scorer(examples, workers)


def _streamed(
    args: argparse.Namespace, saved: "Saved", findings: "Findings"
) -> tuple[Question, "Score"]:
    from latchhmm.forecast.scoring import Scorer
    from latchhmm.forecast.shards.predicting import score

    with progress_bar() as progress, open_data(args, saved.reading, "scored", progress) as folder:
        scorer = Scorer.of(findings, bool(folder.store.classes), bool(saved.settings.get("early")))
        warn_of_unseen(saved, folder.store.symbols)
        return folder.store.schema.question, score(scorer, folder)


def check_labels(saved: "Saved", score: "Score") -> None:
    if score.performance is None and not score.unknown:
        raise InputError("the data has no case, or no output, that the model can be scored on")
    if score.performance is None:
        raise InputError(
            f"the model knows {listed(saved.model.output_symbols, 5)}, but the data has only "
            + listed(score.unknown, 5)
        )
    if score.unknown:
        what = counted(score.unknown.total(), "output" if saved.has_steps else "case")
        warn(
            f"the model never saw {listed(score.unknown, 5)} ({what}). Accuracy counts them as "
            "mistakes, and the other figures leave them out"
        )
