"""Seconds from typing a command to its end, beside benchmarks/analyst.py.

Each figure is the least of a few whole processes, which take turns. A fit has an empty
cache, and only the kernels that were compiled on installing. Run it from an installed package.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from latchhmm.jit.cache import SHIPPED

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LOGS = {  # the file, the flags of a fit, and an event for a rule to count
    "bpic2013": ("bpic2013.csv.gz", [], "Accepted+Assigned"),
    "hdfs": ("hdfs.csv.gz", [], "E5"),
    "helpdesk": ("rich/helpdesk.csv.gz", ["--use-all"], "Wait"),
    "physionet2012": ("rich/physionet2012.csv.gz", ["--use-all"], "Lactate"),
}
OURS = sys.executable, "-m", "latchhmm"
SCRIPT = sys.executable, Path(__file__).with_name("analyst.py")


def seconds(command, home):
    """`home` holds every cache, Matplotlib's too."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(home), "XDG_CACHE_HOME": str(home)}
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def one_round(log, flags, event):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        fit = *OURS, "fit", log, "-o", home / "model", *flags
        commands = {
            "script's fit": (*SCRIPT, "fit", log, home / "booster", *flags),
            "fit": fit,
            "with --report": (*fit, "--report", home / "report.html"),
            "script's predict": (*SCRIPT, "predict", log, home / "booster"),
            "predict": (*OURS, "predict", home / "model", log),
            "inspect": (*OURS, "inspect", log),
            "check": (*OURS, "check", log, "--rule", f"count({event!r}) >= 2"),
        }
        return {step: seconds(command, home) for step, command in commands.items()}


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of real logs")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"{len(list(SHIPPED.glob('*')))} kernels came compiled. {os.cpu_count()} cores.\n")
    for name in args.logs:
        file, flags, event = LOGS[name]
        rounds = [one_round(args.data / file, flags, event) for _ in range(args.rounds)]
        if name == args.logs[0]:
            row("Seconds", *rounds[0])
            row("---", *["--:"] * len(rounds[0]))
        row(
            " ".join([name, *flags]), *(f"{min(r[step] for r in rounds):.2f}" for step in rounds[0])
        )


if __name__ == "__main__":
    main()
