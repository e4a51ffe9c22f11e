"""Measure a model on a log, and say which of its rules have changed there."""

import argparse
import json
import warnings
from typing import TYPE_CHECKING

from latchhmm.cli import figures
from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.folders import add_data_argument, add_work_options, is_streamed, open_data
from latchhmm.cli.predict import predicts_steps, read_model, warn_of_unseen
from latchhmm.cli.terminal import progress_bar, show
from latchhmm.errors import InputError, LatchWarning

if TYPE_CHECKING:
    from latchhmm.data.question import Question
    from latchhmm.estimators.scoring import Score
    from latchhmm.explain.findings import Findings
    from latchhmm.model.file import Saved

    Scored = tuple[int, Question, Score]  # with the log's number of cases


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    add_data_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_work_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from latchhmm.explain.drift import changes
    from latchhmm.explain.findings import Findings
    from latchhmm.explain.meanings import Meanings
    from latchhmm.explain.performance import extent
    from latchhmm.model.regression import has_regressions

    saved = read_model(args)
    if has_regressions(saved.model):
        from latchhmm.cli import steps

        return steps.evaluate(args)
    meanings = Meanings(saved.model, saved.evidence)
    findings = None if predicts_steps(saved) else Findings(meanings)
    if findings is None:
        n_cases, question, score = _steps(args, saved)
    else:
        n_cases, question, score = (_streamed if is_streamed(args) else _cases)(
            args, saved, findings
        )
    _check_labels(saved, score)
    quality = score.to_json()
    has_labels, found = "log_loss" in quality or "mae" in quality, []
    if findings is not None and score.rates is not None:
        found = changes(findings, score.rates, score.n_counted, has_labels)
    if not (has_labels or any(change.old for change in found)):
        raise InputError("the data has no labels, and the model has no counted rule to compare")
    if not question.has_stage:
        quality["cases"] = quality["cases"] + score.unknown.total() if findings else n_cases
    facts = figures.figures_json(saved.model, quality, score.unknown.total())
    facts |= {"rules": [one.to_json() for one in found]} if findings else {"outputs": score.total}
    if args.json:
        return show(json.dumps(facts, indent=2))

    where = f"On {'' if findings else f'{score.total:,} outputs of '}"
    where += extent(quality, question)
    parts = [[f"{where}, with no labels to measure the model by."]]
    if has_labels:
        parts = [[*figures.quality_lines(where, quality, question)]]
    if found:  # A change is the first thing to know.
        parts.insert(0 if found[0].drifted else 1, [*figures.drift_lines(found)])
    if "classes" in facts and not question.has_stage:
        parts.append(figures.class_lines(facts["classes"]))
    if "auc_by_prefix" in quality:
        parts.append(figures.prefix_lines(quality["auc_by_prefix"]))
    show("\n\n".join(map("\n".join, parts)))


def _steps(args: argparse.Namespace, saved: "Saved") -> "Scored":
    from latchhmm.estimators.scoring import Score
    from latchhmm.inference.workers import Workers

    log = load_log(args, saved.reading, labels="required")
    warn_of_unseen(saved, log.coded.symbols)
    if log.coded_outputs is None:
        raise InputError("this model predicts an output at every step: give --output")
    with Workers(args.jobs) as workers:
        score = Score.of_steps(saved.model, log.coded, log.coded_outputs, workers=workers)
    return len(log), log.schema.question, score


def _cases(args: argparse.Namespace, saved: "Saved", findings: "Findings") -> "Scored":
    from latchhmm.estimators.scoring import Scorer, examples_of, in_terms_of
    from latchhmm.explain.split import recall
    from latchhmm.inference.workers import Workers

    log, model = load_log(args, saved.reading, labels="optional"), saved.model
    warn_of_unseen(saved, log.coded.symbols)
    if log.labels is None and log.coded_outputs is not None:
        raise InputError("this model predicts a label for each case: give --label, not --output")
    examples, has_labels = examples_of(log), log.labels is not None
    if recall(model, findings.meanings.evidence.split, in_terms_of(model, examples)[0]) is not None:
        _warn("the model learnt from these very cases, so these figures flatter it")
    scorer = Scorer.of(findings, has_labels, bool(saved.settings.get("early")))
    with Workers(args.jobs) as workers:
        return len(log), examples.question, scorer(examples, workers)


def _streamed(args: argparse.Namespace, saved: "Saved", findings: "Findings") -> "Scored":
    from latchhmm.estimators.folder import score
    from latchhmm.estimators.scoring import Scorer

    with progress_bar() as progress, open_data(args, saved.reading, "optional", progress) as folder:
        scorer = Scorer.of(findings, bool(folder.store.classes), bool(saved.settings.get("early")))
        warn_of_unseen(saved, folder.store.symbols)
        return folder.store.n_cases, folder.store.schema.question, score(scorer, folder)


def _check_labels(saved: "Saved", score: "Score") -> None:
    from latchhmm.words import counted, listed

    if score.performance is None:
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
