"""What a user waits for before any work begins."""

import subprocess
import sys

import numpy as np
import pytest

from latchhmm.cli.main import COMMANDS

LIST_IMPORTS = """
import sys
from latchhmm.cli.main import main

try:
    sys.exit(main(sys.argv[1:]))
finally:
    print(*sys.modules, file=sys.stderr)
"""


def python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_help_imports_no_numerical_library(command):
    done = python(LIST_IMPORTS, *command, "--help")
    assert done.stdout.startswith("usage: latchhmm")
    imported = set(done.stderr.split())
    assert "argparse" in imported
    assert not imported & {"numba", "numpy", "polars", "sklearn"}


@pytest.fixture(scope="module")
def shipping(tmp_path_factory):
    """Python that makes a folder of precompiled kernels stand for the package's own."""
    folder = tmp_path_factory.mktemp("package") / "compiled"
    lines = f"import pathlib, latchhmm.jit.cache as c; c.SHIPPED = pathlib.Path({str(folder)!r})\n"
    python(lines + "from latchhmm.precompile import precompile; precompile()")
    return lines


@pytest.mark.parametrize("flags", ["--label label", "--outcome c --use-all --max-rules 2"])
def test_a_first_fit_compiles_nothing_and_imports_little(shipping, flags, tmp_path, monkeypatch):
    rng, lines = np.random.default_rng(0), ["case,event,time,amount,label"]
    for case in range(300):
        events = [*rng.choice(list("cdef"), 8), "a", "b"]
        rng.shuffle(events)
        label = events.index("a") < events.index("b")
        lines += [f"{case},{e},{t},{rng.integers(99)},{label}" for t, e in enumerate(events)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "log.csv").write_text("\n".join(lines))
    for command in f"fit log.csv -o model {flags}", "predict model log.csv":
        imported = set(python(shipping + LIST_IMPORTS, *command.split()).stderr.split())
        assert "llvmlite" in imported
        assert not imported & {"numba", "sklearn", "scipy", "matplotlib", "filelock"}
