"""The commands for a model with an output at every step."""

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from latchhmm.cli import figures as wording
from latchhmm.cli.csv_output import write_batches
from latchhmm.cli.data import load_log
from latchhmm.cli.model_options import LATCH_SETTINGS, model_settings
from latchhmm.cli.terminal import note, progress_bar, show
from latchhmm.errors import InputError, warn
from latchhmm.estimators.hmms.log_columns import Roles, forecasts_of, measured
from latchhmm.hmm import queries
from latchhmm.hmm.emissions import EMISSIONS, Emission
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.queries import HMMQuery
from latchhmm.hmm.regression import has_regressions
from latchhmm.hmm.summary import figure
from latchhmm.model_file import Saved
from latchhmm.reading.decoding.columns import EventColumnError
from latchhmm.reading.log import EventLog
from latchhmm.words import counted, listed, quoted

_KIND_EACH = "give a kind for each column, as in --output rt,ok --emission gaussian,categorical"
_TITLES = {
    "accuracy": "accuracy",
    "log_loss": "log-loss",
    "auc": "AUC",
    "mae": "mean absolute error",
    "rmse": "RMSE",
}


def fit(args: argparse.Namespace, names: dict[str, str] | None) -> None:
    from latchhmm.estimators.hmms.output_fit import fit_log

    kinds = tuple((args.emission or "categorical").split(","))
    candidates = _candidates(args, kinds)
    outputs, column_kinds = _output_columns(args.read_output, kinds)
    try:
        log = _read_to_fit(args, outputs, kinds)
    except InputError as error:
        if "," not in outputs[0]:
            raise
        raise InputError(f"{str(error).rstrip('.')}. For several outputs, {_KIND_EACH}") from None
    roles = Roles.to_learn(log, outputs, column_kinds, args.covariates)
    if log.labels is not None:
        raise InputError("the log has both labels and --output: choose one to learn")
    if log.coded_outputs is not None:  # The paper's model, unless an ordinary HMM was asked for.
        candidates = candidates[:1]
    elif args.report:
        raise InputError("--report is not for a model with --emission or --use: use explain")
    elif log.schema.uses_time and not args.read_use_all:
        warn("time is no covariate of a model with --output: give the waits a column of their own")
    with progress_bar() as progress:
        hmm, figures = fit_log(candidates, log, roles, args.split, progress)
    hmm.save(args.out)
    if args.json:
        show(json.dumps(_facts(hmm.model_, figures) | {"baseline": None, "leaks": []}, indent=2))
    else:
        rules, kind = hmm.rules(names), "held-out " if figures["held_out"] else "training "
        told = rules.text(None) if args.all else rules.text()
        show(f"{told}\n\n{_text(hmm.model_, figures, kind)}")
    note(f"saved the model as {args.out}")
    if args.report:
        from latchhmm.report.page import write_report

        write_report(args.report, hmm.model_, hmm.evidence_, log, names=names)
        note(f"wrote the report to {args.report}")


def predict(args: argparse.Namespace, saved: Saved) -> None:
    """Each step's forecast."""
    log, query = _query(args, saved, needs_outputs=False)
    case, parts = log.coded.owners, query.model.emissions
    steps = np.arange(len(case)) - log.coded.offsets[case] + 1
    header, columns = ["case", "step"], [np.array(log.cases, object)[case], steps]
    is_one = sum(len(part.columns) for part in parts) == 1
    for part, forecast in zip(parts, forecasts_of(query.passing_over_unseen()), strict=True):
        for output, name, values in _forecast_columns(part, forecast):
            header.append(name if is_one else f"{output}_{name}")
            columns.append(values)
    write_batches(args.out, header, [columns])


def evaluate(args: argparse.Namespace, saved: Saved) -> None:
    _, query = _query(args, saved, needs_outputs=True)
    facts = _facts(query.model, measured(query))
    parts = [_text(query.model, facts, "")]
    if "classes" in facts:
        parts.append("\n".join(wording.class_lines(facts["classes"])))
    show(json.dumps(facts, indent=2) if args.json else "\n\n".join(parts))


def explain(args: argparse.Namespace, names: dict[str, str] | None) -> None:
    """The states and the parameters, or with a case, its timeline."""
    from latchhmm import model_file
    from latchhmm.estimators.loading import load

    if args.format in ("sql", "rules") or (args.data and args.format == "dot"):
        raise InputError(f"--format {args.format} is not for this model's hidden states")
    told: Any
    if args.data:
        log, query = _query(args, model_file.read(args.model), needs_outputs=False)
        if args.id not in log.cases:
            raise InputError(f"the log has no case {quoted(args.id)}, only {listed(log.cases, 5)}")
        told = queries.timeline(query.passing_over_unseen(), log.cases.index(args.id))
        parts = [told]
    else:
        hmm = load(args.model)
        told = hmm.rules(names) if args.format in ("text", "json") else hmm.diagram(names)
        parts = [told, hmm.summary()]
    if args.format == "text":
        show("\n\n".join(part.text(None) if args.all else part.text() for part in parts))
    elif args.format == "json":
        rows = {} if args.data else {"parameters": parts[1].to_json()}
        show(json.dumps(told.to_json() | rows, indent=2))
    else:
        sys.stdout.buffer.write(getattr(told, args.format).encode())


def _candidates(args: argparse.Namespace, kinds: tuple[str, ...]) -> list[Any]:
    """Latches and an ordinary HMM, unless a flag says which."""
    from latchhmm.estimators.hmms.hmm import IOHMM, MIOFHMM

    settings = model_settings(args)
    settings["emission"] = kinds if len(kinds) > 1 else kinds[0]
    candidates: list[Any] = [MIOFHMM(**settings)] if args.states is None else []
    if not settings.keys() & LATCH_SETTINGS:
        candidates.append(IOHMM(args.states or "auto", **settings))
    candidates[0]._check_settings()
    return candidates


def _output_columns(output: str, kinds: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Their names, and the kind of each. A multivariate kind takes those that the others leave."""
    is_vector = [EMISSIONS[kind].is_vector for kind in kinds]
    names = output.split(",") if len(kinds) > 1 or any(is_vector) else [output]
    widths = np.where(is_vector, max(len(names) - len(kinds) + 1, 1), 1)
    if widths.sum() != len(names):
        raise InputError(_KIND_EACH)
    return names, np.repeat(kinds, widths).tolist()


def _read_to_fit(args: argparse.Namespace, outputs: list[str], kinds: tuple[str, ...]) -> EventLog:
    if kinds == ("categorical",) and not (args.read_use or args.read_use_all):
        try:
            return load_log(args, labels="required")
        except EventColumnError:
            if not (args.states or args.emission):  # Latches need events to set them.
                raise
    return _read_columns(args, None, outputs)


def _read_columns(args: argparse.Namespace, reading: Any, columns: Sequence[str]) -> EventLog:
    """With these among its values. The table need have no column of cases or of events."""
    use = (*(args.read_use or ()), *columns)
    flags = vars(args) | {"read_output": None, "read_use": use, "modelled": use}
    return load_log(argparse.Namespace(**flags), reading, labels="unused", may_forecast=False)


def _query(
    args: argparse.Namespace, saved: Saved, *, needs_outputs: bool
) -> tuple[EventLog, HMMQuery]:
    model = cast(SequenceModel, saved.model)
    roles = Roles.of_model(model)
    log = _read_for(args, saved, roles, needs_outputs)
    if not roles.are_outputs_in(log):
        if needs_outputs:
            raise InputError("this model predicts an output at every step: give --output")
        if has_regressions(model):
            note("the data has no outputs, so the states follow from the inputs alone")
    return log, roles.query(model, log, getattr(args, "jobs", 1))


def _read_for(
    args: argparse.Namespace, saved: Saved, roles: Roles, needs_outputs: bool
) -> EventLog:
    """As the model's own log was read. One from Python names its columns as its frames did."""
    reading = saved.reading
    if reading.get("output") if reading else not has_regressions(saved.model):
        return load_log(args, reading, labels="required" if needs_outputs else "unused")
    covariates = [] if reading else [name for own in roles.covariates for name in own.names]
    try:
        return _read_columns(
            args, reading, covariates if reading else [*covariates, *roles.outputs]
        )
    except InputError as error:
        if needs_outputs:
            raise
        if reading:
            use = {name: kind for name, kind in reading["use"].items() if name not in roles.outputs}
            reading = reading | {"use": use}
        try:
            return _read_columns(args, reading, covariates)
        except InputError:
            raise error from None


def _forecast_columns(part: Emission, forecast: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
    """Each one's output, name and cells. A step whose lags are missing has NaN."""
    if part.symbols:
        symbols = np.array([*map(str, part.symbols), ""], object)
        chances = zip(symbols, forecast.T, strict=False)
        likeliest = part.name, "prediction", symbols[part.predictions(forecast)]
        return [likeliest, *((part.name, f"p_{symbol}", p) for symbol, p in chances)]
    means = np.atleast_2d(part.predictions(forecast).T)
    deviations = np.atleast_2d(part.deviations(forecast).T)
    return [
        (output, name, values)
        for output, mean, deviation in zip(part.columns, means, deviations, strict=True)
        for name, values in (("prediction", mean), ("sd", deviation))
    ]


def _facts(model: SequenceModel, figures: dict[str, Any]) -> dict[str, Any]:
    """With a row for each symbol, where that is the one output."""
    return wording.figures_json(model, cast(Any, figures), figures["unknown_labels"])


def _text(model: SequenceModel, figures: dict[str, Any], kind: str) -> str:
    def stated(row: dict[str, Any]) -> str:
        known = [key for key in _TITLES if row.get(key) is not None]
        texts = (figure(row[key]) if key in ("mae", "rmse") else _share(row[key]) for key in known)
        return ", ".join(f"{_TITLES[key]} {text}" for key, text in zip(known, texts, strict=True))

    rows, total = figures["emissions"], figures["log_likelihood"]
    lines = [f"On {counted(figures['outputs'], f'{kind}output')}:"]
    if len(rows) == 1:
        lines[0] += f" {stated(rows[0])}"
    else:
        lines += [f"  {row['name']}: {stated(row) or 'never given'}" for row in rows]
    each = total / (figures["outputs"] - figures["unknown_labels"] or 1)
    source = "the steps before it" if has_regressions(model) else "the inputs alone"
    lines.append(
        f"Over {counted(figures['cases'], 'case')}, the log-likelihood is {total:,.2f}, or "
        f"{each:.4f} an output. Each is forecast from {source}."
    )
    return "\n".join(lines)


def _share(value: float) -> str:
    """Only a perfect figure reads as 1."""
    return f"{0.9999 if 0.9999 < value < 1 else value:.4f}"
