"""`python -m latchhmm.precompile` puts the usual kernels' machine code into the package itself.

Building the package runs it. Kernels are compiled for the arguments that they get, so it runs the
commands on small synthetic logs, and keeps whatever they loaded.
"""

import contextlib
import io
import os
import sys
import tempfile

import numpy as np
import polars as pl

from latchhmm import Monitor, atomic, jit
from latchhmm.cli.main import main
from latchhmm.jit import cache

_N_CASES, _LENGTH = 1000, 12
_N_SERIES = 20  # of the cases, for HMMs of numbers

_FORECAST = "--outcome e15 --use time --use amount"
_FITS_OF_CASES = "--label coupled", "--label weak --max-rules 3 --use amount --use time", _FORECAST
_FITS_OF_STEPS = (
    "--output amount --emission gaussian",
    "--output amount,size --emission multivariate_gaussian --states 2",
    "--output size,amount --emission gamma,von_mises --states 2",
    "--output weak --emission negative_binomial --use amount --states 2",
)


def precompile() -> None:
    if not os.access(cache.SHIPPED.parent, os.W_OK):
        sys.exit(f"cannot write to {cache.SHIPPED.parent}")
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            _run_commands()
    finally:
        cache.ship(jit.loaded)


def _run_commands() -> None:
    log = _synthetic_log().sort("time", maintain_order=True)
    text = log.write_csv()
    atomic.write_text("log.csv", text)
    for flags in _FITS_OF_CASES:
        _run(f"fit log.csv -o model {flags}")
        _run("predict model log.csv --reasons")
        Monitor("model").feed(text, final=True)
    _run(f"check log.csv --rule count('e0')>1 {_FORECAST}")
    _run("discover log.csv -o model --use time --use amount")
    _run("predict model log.csv")
    Monitor("model").feed(text, final=True)
    _run("fit log.csv -o model --output weak --latches 1 --values 2")
    _run("predict model log.csv")
    log.filter(pl.col("case") < _N_SERIES).write_csv("series.csv")
    for flags in _FITS_OF_STEPS:
        _run(f"fit series.csv -o model {flags}")
        _run("predict model series.csv")


def _synthetic_log() -> pl.DataFrame:
    """One label calls for an exact block, and the other for rules."""
    rng = np.random.default_rng(0)
    shape = (_N_CASES, _LENGTH)
    events = rng.integers(16, size=shape)
    amounts = rng.uniform(-3, 3, shape).round(2)
    case = np.repeat(np.arange(_N_CASES), _LENGTH)
    columns = {
        "case": case,
        "event": np.char.add("e", events.ravel().astype(str)),
        "time": 600 * case + rng.integers(1, 900, shape).cumsum(axis=1).ravel(),
        "amount": amounts.ravel(),
        "size": rng.exponential(size=shape).ravel(),
        "coupled": ((events == 0).any(axis=1) ^ (events == 1).any(axis=1))[case],
        "weak": np.digitize(events.mean(axis=1) + amounts[:, 0] / 2, [7, 9])[case],
    }
    return pl.DataFrame(columns)


def _run(command: str) -> None:
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        status = main(command.split())
    if status:
        sys.exit(f"latchhmm {command} failed:\n{said.getvalue()}")


if __name__ == "__main__":
    precompile()
