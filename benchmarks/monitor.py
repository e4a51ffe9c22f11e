"""`latchhmm watch` through a pipe with a million open cases, against a loop that only parses.

The logs and the models are synthetic, unless --data is given. Each time is of a whole process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from latchhmm import model_file
from latchhmm.hmm.blocks import Block, Gate
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.hmm.structure import Component, Structure
from latchhmm.latches import triggers
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison
from latchhmm.reading.schema import LogSchema

N_EVENTS = 30
REGIONS = "north", "east", "south", "west"
REAL = {  # what to fit, and how many copies of each case to replay
    "rich/bpic2012_10d": ([], 20),
    "rich/oulad_100d": ([], 10),
    "rich/physionet2012": ([], 2),
    "whole/helpdesk": (["--outcome", "Wait", "--end", "Closed"], 80),
}
LOOPS = {
    "CSV": "import csv, sys\nfor row in csv.reader(sys.stdin): pass",
    "JSON Lines": "import json, sys\nfor line in sys.stdin: json.loads(line)",
    "raw lines": (
        "import re, sys\nfind, mask = re.compile(r'case-\\d+').search, re.compile(r'\\d+').sub\n"
        "for line in sys.stdin: find(line), mask('0', line)"
    ),
}


def make_log(rng, n_cases, n_lines):
    """Every case starts at once and none ends, and they take turns at random."""
    case = np.concatenate([rng.permutation(n_cases), rng.integers(n_cases, size=n_lines - n_cases)])
    return pl.select(
        case=pl.format("case-{}", pl.lit(case)),
        event=pl.Series(event_names()).gather(rng.integers(N_EVENTS, size=n_lines)),
        time=pl.lit(1_700_000_000_000 + np.arange(n_lines)).cast(pl.Datetime("ms")),
        amount=pl.lit(rng.integers(100_000, size=n_lines) / 100),
        region=pl.Series(REGIONS).gather(rng.integers(len(REGIONS), size=n_lines)),
    ).with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%.3f"))


def event_names():
    return [f"Step {chr(97 + i // 26)}{chr(97 + i % 26)}" for i in range(N_EVENTS)]


def block_model(rng, n_crisp, n_soft):
    """Pairs of latches, "d" and "e after d", of which the first pair raises the alerts."""
    latch, pair = Structure.latches(2), Structure.latches(3, 3)
    sets = np.array([[[0.0, 1.0]]])
    blocks = [
        Block(latch, np.array([b % N_EVENTS]), sets, (Gate(b - 1, 1),) if b % 2 else ())
        for b in range(n_crisp)
    ]
    if n_soft:
        previous = Structure.of(Component("free", N_EVENTS + 1))
        moves = np.repeat(np.eye(N_EVENTS + 1)[1:, None], N_EVENTS + 1, axis=1)
        blocks.append(Block(previous, np.arange(N_EVENTS), moves))
    for _ in range(n_soft):
        moves = rng.random((N_EVENTS // 3, *pair.staying.shape)) + 9 * pair.staying
        inputs = np.sort(rng.permutation(N_EVENTS)[: len(moves)])
        blocks.append(Block(pair, inputs, moves / moves.sum(axis=2, keepdims=True)))
    weights = rng.normal(0, 0.05, (1, sum(block.structure.n_states for block in blocks), 2))
    weights[0, 3, 1] = 8
    output = AdditiveOutput(np.array([[0.0, -4.0]]), weights)
    return RuleModel(tuple(event_names()), ("fine", "bad"), tuple(blocks), output)


def rule_model(rng, n_rules, wait):
    """Rules of two tests, a quarter of them on time, of which the first raises the alerts.

    `wait` is a case's mean wait in seconds, so that time often changes a test between events.
    """

    def test(kind):
        a, b = rng.permutation(N_EVENTS)[:2].tolist()
        duration = Comparison(">", float(round(wait * rng.uniform(0.5, 3))))
        amount = triggers.Value(events=(a,), column="amount")
        region = triggers.Value(events=(a,), column="region", is_category=True)
        return [
            Test(Latch(triggers.Silence(previous=a), "most"), duration),
            Test(Latch(triggers.Event(events=(a,)), after=(b,)), Comparison(">=", 1)),
            Test(Latch(amount, "most"), Comparison(">", float(rng.integers(1000)))),
            Test(Latch(triggers.Event(events=(a,))), Comparison(">=", 2)),
            Test(Latch(triggers.Event(events=(a,)), "ago"), duration, holds=False),
            Test(Latch(triggers.Event(events=(a,))), Comparison(">=", 1)),
            Test(Latch(triggers.Delay(events=(a,), since=b), "least"), duration),
            Test(Latch(region, "last"), Comparison("in", among=REGIONS[:2])),
        ][kind % 8]

    rules = tuple(Rule((test(2 * r), test(2 * r + 1))) for r in range(n_rules))
    weights = rng.normal(0, 0.05, (1, n_rules, 2))
    weights[0, 0, 1] = 8
    output = AdditiveOutput(np.array([[0.0, -4.0]]), weights)
    return RuleModel(tuple(event_names()), ("fine", "bad"), (), output, rules)


def write_log(log, kind, path):
    if kind == "CSV":
        log.write_csv(path)
    elif kind == "JSON Lines":
        log.write_ndjson(path)
    else:
        lines = log.select(pl.format("{} {} for {}", "time", "event", "case"))
        lines.write_csv(path, include_header=False)


def save_model(model, kind, path):
    schema = LogSchema(case="case", event=("event",), time=("time",))
    if model.rules:
        use = {"amount": "numbers", "region": "categories"}
        schema = replace(schema, use=use, uses_time=True, outcome=("Fail",), forecasts=True)
    if kind == "raw lines":
        names = tuple(f"{name} for <*>" for name in model.input_symbols)
        model = RuleModel(names, model.output_symbols, model.blocks, model.output)
        schema = LogSchema(raw=True, pattern=r"case-\d+", stamp="numeric date", templates=names)
    model_file.write(path, model_file.Saved("LatchClassifier", {}, model, {}, schema.to_json()))


def piped(path, *arguments):
    """Seconds, peak MiB and lines printed, for `cat path | python arguments`."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source:
            process = subprocess.Popen(
                [sys.executable, "-c", _WITH_PEAK, *map(str, arguments)],
                stdin=source.stdout,
                stdout=output,
                stderr=subprocess.PIPE,
            )
            errors = process.communicate()[1].decode()
        seconds = time.perf_counter() - start
        if process.returncode or "warning:" in errors:
            raise SystemExit(errors)
        output.seek(0)
        return seconds, int(errors.split()[-2]) / 1024, sum(1 for _ in output)


# The peak that the kernel reports to a parent includes the parent's own, so the child tells it.
_WITH_PEAK = """import sys
exec(sys.argv[1])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)"""
_WATCH = "from latchhmm.cli.main import main; assert main(['watch', sys.argv[2]]) == 0"


def synthetic_runs(n_cases, n_events, data, saved):
    """Write each log and model in turn, and yield the log's kind, its lines and a name."""
    rng = np.random.default_rng(0)
    log, wait = make_log(rng, n_cases, n_cases * n_events), n_cases / 1000
    latches = {"8 latches": block_model(rng, 8, 0), "108, some graded": block_model(rng, 100, 4)}
    rules = {f"{n} rules": rule_model(rng, n, wait) for n in (10, 200)}
    few = {"8 latches": latches["8 latches"]}
    for kind, share, models in (
        ("CSV", 1, latches),
        ("CSV", 1, rules),
        ("JSON Lines", 3 / 8, few),
        ("JSON Lines", 3 / 8, rules),
        ("raw lines", 1 / 4, few),
    ):
        lines = log.head(max(int(len(log) * share), n_cases))
        write_log(lines if models is rules else lines.drop("amount", "region"), kind, data)
        for name, model in models.items():
            save_model(model, kind, saved)
            yield kind, len(lines), name


def real_runs(folder, data, saved):
    """The same for default fits on real logs, which are replayed in order of time."""
    for name, (flags, n_copies) in REAL.items():
        path = folder / f"{name}.csv.gz"
        fit = sys.executable, "-m", "latchhmm", "fit", path, "--use-all", *flags, "-o", saved
        subprocess.run(fit, check=True, capture_output=True)
        log, when = pl.read_csv(path, infer_schema=False), pl.col("timestamp")
        log = pl.concat(log.with_columns(pl.col("case") + f"-{i}") for i in range(n_copies))
        log.sort(when.cast(pl.Float64, strict=False), when, maintain_order=True).write_csv(data)
        yield "CSV", len(log), f"{Path(name).name}, {len(model_file.read(saved).model.rules)} rules"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=8, help="for each case, in the CSV log")
    parser.add_argument("--data", type=Path, help="the folder of real logs, to use instead")
    args = parser.parse_args()
    print("| input | lines | model | alerts | bare loop, s | watch, s | ratio | peak MiB |")
    print("|---|---:|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        # As in an ordinary installation, Python compiles each module once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        data, saved, rng = Path(folder, "log"), Path(folder, "model"), np.random.default_rng(0)
        save_model(rule_model(rng, 10, 1), "CSV", saved)
        write_log(make_log(rng, 1000, 1000), "CSV", data)
        piped(data, _WATCH, saved)  # fills the compilers' caches
        start, base, _ = piped(data, _WATCH, saved)
        synthetic = synthetic_runs(args.cases, args.events, data, saved)
        for kind, n_lines, name in real_runs(args.data, data, saved) if args.data else synthetic:
            bare, (seconds, peak, n_alerts) = (
                piped(data, LOOPS[kind])[0],
                piped(data, _WATCH, saved),
            )
            print(
                f"| {kind} | {n_lines:,} | {name} | {n_alerts:,} | {bare:.1f} | "
                f"{seconds:.1f} | {seconds / bare:.2f} | {peak:.0f} |",
                flush=True,
            )
    print(f"\nStarting takes {start:.1f} s and {base:.0f} MiB, on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
