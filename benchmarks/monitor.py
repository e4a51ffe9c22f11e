"""`latchhmm watch` through a pipe, against a loop that only parses. Each time is of a process.

The logs and the models are synthetic, unless --data is given.
"""

import argparse
import gzip
import json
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
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.reading.schema import LogSchema

N_EVENTS = 30
REGIONS = "north", "east", "south", "west"
MACHINES = ["--case", "machineID", "--outcome", "fail_comp1", "--window", "2d"]
REAL = {  # what to fit, and how many copies of each case to replay
    "rich/bpic2012_10d.csv": ([], 20),
    "rich/oulad_100d.csv": ([], 10),
    "rich/physionet2012.csv": ([], 2),
    "whole/helpdesk.csv": (["--outcome", "Wait", "--end", "Closed"], 80),
    "streams/machines.csv": (MACHINES, 250),
    "streams/linux.log": (["--outcome", "ALERT exited abnormally", "--window", "10m"], 30),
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
        if process.returncode or "skipped" in errors:
            raise SystemExit(errors)
        output.seek(0)
        return seconds, int(errors.split()[-2]) / 1024, sum(1 for _ in output)


# The peak that the kernel reports to a parent includes the parent's own, so the child tells it.
_WITH_PEAK = """import sys
exec(sys.argv[1])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)"""
_WATCH = "from latchhmm.cli.main import main; assert main(['watch', sys.argv[2]]) == 0"


def synthetic_runs(n_cases, n_events, folder):
    """Write each log and model in turn, and yield the log's kind, the two paths and a name."""
    data, saved = folder / "log", folder / "model"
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
            yield kind, data, saved, name


def command(*words, stdin=None):
    arguments = [sys.executable, "-m", "latchhmm", *map(str, words)]
    return subprocess.run(arguments, input=stdin, check=True, capture_output=True).stdout


def write_copies(source, n_copies, path):
    """Copies of each case, in order of time. A raw log, whose times name no year, is repeated."""
    if ".log" in source.suffixes:
        path.write_bytes((gzip.decompress(source.read_bytes()).rstrip() + b"\n") * n_copies)
        return
    log = pl.read_csv(source, infer_schema=False)
    case, when = ("case", "timestamp") if "case" in log.columns else ("machineID", "datetime")
    log = pl.concat(log.with_columns(pl.col(case) + f"-{i}") for i in range(n_copies))
    log.sort(pl.col(when).cast(pl.Float64, strict=False), when, maintain_order=True).write_csv(path)


def real_runs(sources, folder):
    """The same for default fits on real logs. What `folder` has already is not made again."""
    for name, (flags, n_copies) in REAL.items():
        source, data = sources / f"{name}.gz", folder / Path(name).name
        if not (saved := data.with_suffix(".latch")).exists():
            write_copies(source, n_copies, data)
            command("fit", source, "--use-all", *flags, "-o", saved)
        n_rules = len(model_file.read(saved).model.rules)
        kind = "raw lines" if data.suffix == ".log" else "CSV"
        yield kind, data, saved, f"{data.stem}, {n_rules} rules"


def print_speeds(runs, folder):
    data, saved, rng = folder / "log", folder / "model", np.random.default_rng(0)
    save_model(rule_model(rng, 10, 1), "CSV", saved)
    write_log(make_log(rng, 1000, 1000), "CSV", data)
    piped(data, _WATCH, saved)  # fills the compilers' caches
    start, base, _ = piped(data, _WATCH, saved)
    print("| input | lines | model | alerts | bare loop, s | watch, s | ratio | peak MiB |")
    print("|---|---:|---|---:|---:|---:|---:|---:|")
    for kind, data, saved, name in runs:
        n_lines = data.read_bytes().count(b"\n") - (kind == "CSV")
        bare = piped(data, LOOPS[kind])[0]
        seconds, peak, n_alerts = piped(data, _WATCH, saved)
        print(
            f"| {kind} | {n_lines:,} | {name} | {n_alerts:,} | {bare:.1f} | "
            f"{seconds:.1f} | {seconds / bare:.2f} | {peak:.0f} |",
            flush=True,
        )
    print(f"\nStarting takes {start:.1f} s and {base:.0f} MiB, on {os.cpu_count()} cores.")


def print_promises(sources, folder):
    """What `evaluate` counts and `watch` prints, of a model that learnt until September."""
    log = pl.read_csv(sources / "streams/machines.csv.gz", infer_schema=False)
    log, is_early = log.sort("datetime", maintain_order=True), pl.col("datetime") < "2020-09"
    early, late, saved = folder / "early.csv", folder / "late.csv", folder / "promise.latch"
    log.filter(is_early).write_csv(early)
    log.filter(~is_early).write_csv(late)
    print("| seed | evaluate | watch | right | incidents | caught | median lead, hours |")
    print("|---:|---:|---:|---:|---:|---:|---:|")
    for seed in range(5):
        command("fit", early, "--use-all", *MACHINES, "--seed", seed, "-o", saved)
        alarms = json.loads(command("evaluate", saved, late, "--json"))["alarms"]
        (row,) = (row for row in alarms if row["threshold"] == 0.5)
        n_printed = command("watch", saved, stdin=late.read_bytes()).count(b"\n")
        print(
            f"| {seed} | {row['flagged']} | {n_printed} | {row['right']} | {row['outcomes']} | "
            f"{row['caught']} | {row['lead_seconds'] / 3600:g} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300_000)
    parser.add_argument("--events", type=int, default=8, help="for each case, in the CSV log")
    parser.add_argument("--data", type=Path, help="the folder of real logs, to use instead")
    parser.add_argument("--promises", action="store_true", help="count alerts, with --data")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep logs and models")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        # As in an ordinary installation, Python compiles each module once.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        if args.promises:
            print_promises(args.data, folder)
        elif args.data:
            print_speeds(real_runs(args.data, folder), folder)
        else:
            print_speeds(synthetic_runs(args.cases, args.events, folder), folder)


if __name__ == "__main__":
    main()
