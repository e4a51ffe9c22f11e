"""`python -m latchhmm.precompile` puts the usual kernels' machine code into the package itself.

Building the package runs it. Kernels are compiled for the arguments that they get, so it runs the
commands on small synthetic logs, and keeps whatever they loaded.
"""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Callable

import numpy as np
import polars as pl

from latchhmm import Monitor, atomic, jit
from latchhmm.cli.main import main
from latchhmm.jit import cache

_N_CASES, _LENGTH = 2000, 12

# From (cases, steps) of events and of amounts, to labels. Each calls on another learner.
_LABELS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "coupled": lambda events, _: (events == 0).any(axis=1) ^ (events == 1).any(axis=1),
    "weak": lambda events, amounts: np.digitize(events.mean(axis=1) + amounts[:, 0], [7, 9]),
}
_FITS = [
    "--label coupled",
    "--label weak",
    "--label weak --use amount --use time --use region",
    "--outcome e0 --within 1h --use amount --use time --use region",
]


def precompile() -> None:
    if not os.access(cache.SHIPPED.parent, os.W_OK):
        sys.exit(f"cannot write to {cache.SHIPPED.parent}")
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            _run_commands()
    finally:
        cache.ship(jit.loaded)


def _run_commands() -> None:
    text = _synthetic_log().sort("time", maintain_order=True).write_csv()
    atomic.write_text("log.csv", text)
    for flags in _FITS:
        _run(f"fit log.csv -o model {flags}")
        _run("predict model log.csv")
        _run("evaluate model log.csv")
        Monitor("model").feed(text, final=True)
    _run("demo")


def _synthetic_log() -> pl.DataFrame:
    rng, shape = np.random.default_rng(0), (_N_CASES, _LENGTH)
    events, amounts = rng.integers(16, size=shape), rng.normal(size=shape).round(2)
    case = np.repeat(np.arange(_N_CASES), _LENGTH)
    columns = {
        "case": case,
        "event": np.char.add("e", events.ravel().astype(str)),
        "time": 600 * case + rng.integers(1, 900, shape).cumsum(axis=1).ravel(),
        "amount": amounts.ravel(),
        "region": rng.choice(["north", "south", "east"], _N_CASES)[case],
    }
    return pl.DataFrame(columns | {name: f(events, amounts)[case] for name, f in _LABELS.items()})


def _run(command: str) -> None:
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        status = main(command.split())
    if status:
        sys.exit(f"latchhmm {command} failed:\n{said.getvalue()}")


if __name__ == "__main__":
    precompile()
