"""The commands for a model with an output at every step."""

import argparse
import copy
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from latchhmm import model_file
from latchhmm.cli import figures as wording
from latchhmm.cli.csv_output import write_batches
from latchhmm.cli.data import load_log
from latchhmm.cli.evaluate import Results, check_labels, show_results
from latchhmm.cli.fit import show_fit
from latchhmm.cli.model_options import LATCH_SETTINGS, model_settings
from latchhmm.cli.predict import warn_of_unseen
from latchhmm.cli.terminal import note, progress_bar, show
from latchhmm.data.events import Events
from latchhmm.data.question import Question
from latchhmm.errors import InputError, warn
from latchhmm.estimators.hmms import log_columns, output_fit
from latchhmm.estimators.hmms.hmm import IOHMM, MIOFHMM
from latchhmm.estimators.loading import load
from latchhmm.forecast.scoring import Score, step_probabilities
from latchhmm.hmm import queries
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS
from latchhmm.hmm.regression import covariates_in, has_regressions
from latchhmm.hmm.summary import figure
from latchhmm.model_file import Saved
from latchhmm.reading.log import EventLog
from latchhmm.words import counted, quoted
from latchhmm.workers import Workers

_KIND_EACH = "give a kind for each column, as in --output rt,ok --emission gaussian,categorical"


def fit(args: argparse.Namespace, names: dict[str, str] | None) -> None:
    may_lack_events = args.states and args.read_case and not args.read_event
    has_columns = args.emission or args.read_use or args.read_use_all or may_lack_events
    if not (has_columns and _fit_columns(args, names)):
        show_fit(args, *_fit_symbols(args), names)


def _fit_symbols(args: argparse.Namespace) -> tuple[Saved, EventLog]:
    settings, log = model_settings(args), load_log(args, labels="required")
    hmm = MIOFHMM(**settings) if args.states is None else IOHMM(args.states, **settings)
    if log.labels is not None:
        raise InputError("the log has both labels and --output: choose one to learn")
    with progress_bar() as progress:
        hmm = output_fit.fit_symbols(hmm, log, args.split, progress)
    hmm.save(args.out)
    return model_file.read(args.out), log


def _fit_columns(args: argparse.Namespace, names: dict[str, str] | None) -> bool:
    """False, with nothing done, if the data turns out to be symbols in and one symbol out."""
    kinds = tuple((args.emission or "categorical").split(","))
    outputs = args.read_output.split(",") if len(kinds) > 1 else [args.read_output]
    if len(outputs) != len(kinds):
        raise InputError(_KIND_EACH)
    settings = model_settings(args)
    settings["emission"] = kinds if len(kinds) > 1 else kinds[0]
    candidates: list[Any] = [MIOFHMM(**settings)] if args.states is None else []
    if not settings.keys() & LATCH_SETTINGS:
        candidates.append(IOHMM(args.states or "auto", **settings))
    candidates[0]._check_settings()
    try:
        log = _read(args, None, outputs)
    except InputError as error:
        if "," in outputs[0]:
            raise InputError(
                f"{str(error).rstrip('.')}. For several outputs, {_KIND_EACH}"
            ) from None
        raise
    outputs = list(log_columns.outputs_of(log, outputs, kinds).names or ())
    covariates = log_columns.covariate_names(log, outputs)
    if kinds == ("categorical",) and log_columns.has_inputs(log) and not covariates:
        return False
    if args.report:
        raise InputError("--report is not for a model with --emission or --use: use explain")
    if log.schema.uses_time and not args.read_use_all:
        warn(
            "time is no covariate of a model with --output: put the waits in a column of their own"
        )

    def keywords(log: EventLog) -> dict[str, Any]:
        columns = log_columns.covariates_of(log, covariates)
        return {
            "X": log.coded if log_columns.has_inputs(log) else None,
            "Y": log_columns.outputs_of(log, outputs, kinds),
            "transition_covariates": None if args.covariates == "emissions" else columns,
            "emission_covariates": None if args.covariates == "transitions" else columns,
        }

    with progress_bar() as progress:
        hmm, first, cases = output_fit.fit_log(candidates, log, keywords, args.split, progress)
    figures = output_fit.measured(first, _keywords(first, cases)) | {"held_out": cases is not log}
    hmm.save(args.out)
    kind, rules = "held-out " if cases is not log else "training ", hmm.rules(names)
    show(
        json.dumps(figures, indent=2)
        if args.json
        else f"{rules.text(None) if args.all else rules}\n\n{_text(figures, kind)}"
    )
    note(f"saved the model as {args.out}")
    return True


def predict(args: argparse.Namespace, saved: Saved) -> None:
    """Each step's forecast, from the outputs before it if the data has them."""
    if not has_regressions(saved.model):
        return _predict_symbols(args, saved)
    hmm = _load(args)
    log = _read_for(hmm, args, needs_outputs=False)
    keywords, case = _keywords(hmm, log), log.coded.owners
    forecasts = queries.forecasts(hmm._query(**keywords))
    header = ["case", "step"]
    columns = [
        np.array(log.cases, object)[case],
        np.arange(len(case)) - log.coded.offsets[case] + 1,
    ]
    for part, forecast in zip(hmm.model_.emissions, forecasts, strict=True):
        names, guess = ["prediction", "sd"], forecast.T
        if part.symbols:
            symbols = np.array([str(symbol) for symbol in part.symbols], object)
            names = ["prediction", *(f"p_{symbol}" for symbol in symbols)]
            guess = [symbols[part.predictions(forecast)], *forecast.T]
        header += [f"{part.name}_" * (len(forecasts) > 1) + name for name in names]
        columns += list(guess)
    write_batches(args.out, header, [columns])


def _predict_symbols(args: argparse.Namespace, saved: Saved) -> None:
    log, model = load_log(args, saved.reading, labels="unused"), cast(SequenceModel, saved.model)
    warn_of_unseen(saved, log.coded.symbols)
    with Workers(args.jobs) as workers:
        found = step_probabilities(model, log.coded, workers)
    case = log.coded.owners
    keys = [np.array(log.cases, object)[case], np.arange(len(case)) - log.coded.offsets[case] + 1]
    classes = np.array([str(label) for label in model.output_symbols], object)
    header = ["case", "step", "prediction", *(f"p_{name}" for name in classes)]
    write_batches(args.out, header, [[*keys, classes[found.argmax(axis=1)], *found.T]])


def _evaluate_symbols(args: argparse.Namespace, saved: Saved) -> Results:
    log = load_log(args, saved.reading, labels="required")
    warn_of_unseen(saved, log.coded.symbols)
    if log.coded_outputs is None:
        raise InputError("this model predicts an output at every step: give --output")
    with Workers(args.jobs) as workers:
        score = Score.of_steps(
            cast(SequenceModel, saved.model), log.coded, log.coded_outputs, workers=workers
        )
    check_labels(saved, score)
    quality = score.to_json() | {"cases": len(log)}
    facts = wording.figures_json(saved.model, quality, score.unknown.total())
    where = f"On {counted(score.total, 'output')} of {counted(len(log), 'case')}"
    return facts | {"outputs": score.total}, [[*wording.quality_lines(where, quality, Question())]]


def evaluate(args: argparse.Namespace, saved: Saved) -> None:
    if not has_regressions(saved.model):
        return show_results(args, *_evaluate_symbols(args, saved))
    hmm = _load(args)
    figures = output_fit.measured(hmm, _keywords(hmm, _read_for(hmm, args, needs_outputs=True)))
    show(json.dumps(figures, indent=2) if args.json else _text(figures, ""))


def explain(args: argparse.Namespace, names: dict[str, str] | None) -> None:
    """The states and the parameters, or with a case, its timeline."""
    hmm = load(args.model)
    if args.format == "sql" or (args.data and args.format == "dot"):
        raise InputError(f"--format {args.format} is not for this model's hidden states")
    if args.data:
        log = _read_for(hmm, args, needs_outputs=False)
        if args.id not in log.cases:
            raise InputError(f"the log has no case {quoted(args.id)}")
        told = hmm.timeline(**_keywords(hmm, log), sequence=log.cases.index(args.id))
        parts = [told]
    else:
        told = hmm.rules(names) if args.format in ("text", "json") else hmm.diagram(names)
        parts = [told, hmm.summary()]
    if args.format == "text":
        show("\n\n".join(part.text(None) if args.all else part.text() for part in parts))
    elif args.format == "json":
        rows = {} if args.data else {"parameters": parts[1].to_json()}
        show(json.dumps(told.to_json() | rows, indent=2))
    else:
        sys.stdout.buffer.write(getattr(told, args.format).encode())


def _load(args: argparse.Namespace) -> Any:
    return load(args.model).set_params(n_jobs=args.jobs)


def _read(args: argparse.Namespace, reading: Any, columns: list[str]) -> EventLog:
    args = copy.copy(args)
    args.read_output, args.read_use = None, [*(args.read_use or ()), *columns]
    read = partial(load_log, reading=reading, labels="unused", may_forecast=False)
    if reading is not None or args.read_event:
        return read(args)
    try:
        return read(args)
    except InputError as error:
        if "--event" not in str(error):
            raise
        if not args.read_case:
            raise InputError(
                f"{str(error).rstrip('.')}. With --output, --case alone will do: for a single "
                "series, add a column that is the same on every row"
            ) from None
    return read(argparse.Namespace(**vars(args) | {"read_event": [args.read_case]}))


def _read_for(hmm: Any, args: argparse.Namespace, *, needs_outputs: bool) -> EventLog:
    """A model that was fitted in Python names its columns as its frames did."""
    outputs, reading = [part.name for part in hmm.model_.emissions], hmm.reading_
    covariates = [name for own in covariates_in(hmm.model_) for name in own.names]
    if reading is not None:
        use = {name: kind for name, kind in reading["use"].items() if name not in outputs}
        without = partial(_read, args, reading | {"use": use}, [])
        whole = partial(_read, args, reading, [])
    else:
        without, whole = (partial(_read, args, None, covariates + own) for own in ([], outputs))
    return whole() if needs_outputs else _first_that_works(whole, without)


def _first_that_works(usual: Callable[[], EventLog], other: Callable[[], EventLog]) -> EventLog:
    try:
        return usual()
    except InputError as error:
        try:
            return other()
        except InputError:
            raise error from None


def _keywords(hmm: Any, log: EventLog) -> dict[str, Any]:
    model, parts, events = hmm.model_, hmm.model_.emissions, log.coded
    inputs = Events(NO_INPUTS, np.zeros_like(events.codes), events.offsets)
    keywords: dict[str, Any] = {"X": inputs, "Y": None}
    if model.input_symbols != NO_INPUTS:
        keywords["X"] = log_columns.spelled(events, model.input_symbols)
    if all(log_columns.has_column(log, part.name) for part in parts):
        about = zip(*((part.name, part.kind, part.symbols) for part in parts), strict=True)
        keywords["Y"] = log_columns.outputs_of(log, *about)
    else:
        note("the data has no outputs, so the states follow from the inputs alone")
    for kind, own in zip(("transition", "emission"), covariates_in(model), strict=True):
        keywords[f"{kind}_covariates"] = log_columns.covariates_of(log, own.names, own.centres)
    return keywords


def _text(figures: dict[str, Any], kind: str) -> str:
    titles = {
        "accuracy": "accuracy",
        "log_loss": "log-loss",
        "mae": "mean absolute error",
        "rmse": "RMSE",
    }
    where = f"{counted(figures['outputs'], 'step')} of {counted(figures['cases'], f'{kind}case')}"
    each = figures["log_likelihood"] / figures["outputs"]
    lines = [f"On {where}: log-likelihood {figures['log_likelihood']:,.2f}, or {each:.4f} a step"]
    for row in figures["emissions"]:
        stated = [f"{title} {figure(row[key])}" for key, title in titles.items() if key in row]
        lines.append(f"  {row['name']}: {', '.join(stated) or 'never given'}")
    return "\n".join([*lines, "Each step is forecast from the steps before it."])
