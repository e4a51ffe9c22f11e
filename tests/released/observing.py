"""What a user sees of the stored fixtures, through the public interface alone.

`make.py` recorded it from each release, and the tests observe it again from today's code.
"""

import argparse
import contextlib
import csv
import inspect
import io
import json
from pathlib import Path

import numpy as np

import latchhmm
from latchhmm.cli.main import build_parser, main

FIXTURES = Path(__file__).with_name("fixtures")

# Each model of `latchhmm fit`, with its log and its flags.
FITTED = {
    "exact": ("order.csv", ""),
    "grown": ("causes.csv", "--inference approximate --max-latches 8"),
    "graded": ("weak.csv", ""),
    "early": ("order.csv", "--early --max-latches 6"),
    "soft": ("order.csv", "--soft --latches 1 --values 3"),
    "bins": ("amounts.csv", "--event event --event amount --bins amount=3 --attribute region"),
    "raw": ("jobs.log", r"--pattern job=(\d+) --outcome FATAL --end finished"),
    "outcome": ("tickets.csv", "--outcome Escalate --end Close"),
    "window": ("hosts.csv", "--case host --window 10m --outcome Crash"),
    "output": ("answers.csv", "--output answer"),
    # The rest are of format version 2.
    "timed": ("payments.csv", "--use-all"),
    "forecast": ("claims.csv", "--outcome Refund --end Close --use-all"),
    "horizon": ("claims.csv", "--outcome Refund --end Close --within 5m --use-all"),
    "aged": ("claims.csv", "--outcome Refund --end Close --at-age 200s --use-all"),
    "cut": ("claims.csv", "--outcome Refund --end Close --whole-case"),
    "stream": ("sensors.csv", "--case host --window 10m --outcome Crash --use-all"),
    "number": ("bills.csv", "--target cost --use-all"),
    "remaining": ("claims.csv", "--remaining-time --end Close --use-all"),
}
HMMS = ["MIOFHMM", "MIOFHMM-soft", "MIOFHMM-free", "MIOFHMM-approximate", "IOFHMM", "IOHMM"]
WATCHED = ["exact", "grown", "graded", "early", "raw", "outcome", "window"]
WATCHED += ["forecast", "horizon", "aged", "stream"]

CLAIMS = {"outcome": "Refund", "end": "Close", "use_all": True}

X = [list("xAx?Bx?"), list("BxA?"), list("x?AB?")]
Y = [[None, None, None, "A", None, None, "A"], [None, None, None, "B"], [None] * 4 + ["B"]]


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([str(argument) for argument in arguments]) == 0
    return printed.getvalue()


def files_of(name):
    return FIXTURES / f"{name}.latch", FIXTURES / FITTED[name][0]


def predictions(model, log):
    rows = csv.DictReader(io.StringIO(command("predict", model, log, "--jobs", 1)))
    return [{key: _cell(key, x, row) for key, x in row.items()} for row in rows]


def _cell(column, text, row):
    is_number = column == "prediction" and not any(key.startswith("p_") for key in row)
    return float(text) if is_number or column.startswith("p_") else text


def evaluation(model, log):
    return json.loads(command("evaluate", model, log, "--json", "--jobs", 1))


def rules(model, log=None):
    return json.loads(command("explain", model, "--format", "json"))


def stories(model, log):
    cases = list(dict.fromkeys(row["case"] for row in predictions(model, log)))[:3]
    told = (command("explain", model, log, "--id", case, "--format", "json") for case in cases)
    return [json.loads(story) for story in told]


VIEWS = [predictions, evaluation, rules, stories]


def hmm_results(path):
    model = latchhmm.load(path)
    results = {
        "class": type(model).__name__,
        "settings": model.get_params(),
        "predict": model.predict(X),
        "from_inputs": model.predict_proba(X),
        "rules": model.rules().to_json(),
    }
    for method in "predict_proba", "log_likelihood", "score", "bic", "marginals", "decode":
        results[method] = getattr(model, method)(X, Y)
    for name in "input_symbols_", "output_symbols_", "history_", "n_parameters_", "converged_":
        results[name] = getattr(model, name)
    return json.loads(json.dumps(results, default=lambda array: np.asarray(array).tolist()))


def halves(name):
    lines = files_of(name)[1].read_text().splitlines(keepends=True)
    return "".join(lines[: len(lines) // 2]), "".join(lines[len(lines) // 2 :])


def alerts_after_snapshot(name):
    monitor = latchhmm.Monitor(files_of(name)[0])
    monitor.restore(FIXTURES / f"{name}.snapshot")
    return {"open": len(monitor), "alerts": monitor.feed(halves(name)[1], final=True)}


def signatures():
    """The parameters of each public function and method; None for any other member."""
    model = latchhmm.load(files_of("exact")[0])
    results = model.rules(), model.rules()[0], model.story(["A", "B"]), model.diagram()
    public = {name: getattr(latchhmm, name) for name in latchhmm.__all__}
    kinds = "rules()", "rules()[0]", "story()", "diagram()"
    public |= dict(zip(kinds, map(type, results), strict=True))
    found = {}
    for name, thing in public.items():
        found[name] = _parameters(thing) if name.isidentifier() and name != "EventLog" else None
        for member in dir(thing) if inspect.isclass(thing) else ():
            if not member.startswith("_"):
                found[f"{name}.{member}"] = _parameters(getattr(thing, member))
    return found


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters
    ]


def flags():
    """For each command and flag: its number of values, whether it is required, and its choices."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{name} {flag}": [action.nargs, action.required, list(action.choices or ())]
        for name, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings
    }
