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


def python(script, *arguments, given=""):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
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
    """Python that makes a folder of precompiled kernels stand for the package's own.

    They check their bounds, so this is also the test that the usual commands stay within them.
    """
    folder = tmp_path_factory.mktemp("package") / "compiled"
    lines = "import os; os.environ.update(NUMBA_BOUNDSCHECK='1', NUMBA_OPT='1')\n"
    lines += f"import pathlib, latchhmm.jit.cache as c; c.SHIPPED = pathlib.Path({str(folder)!r})\n"
    python(lines + "from latchhmm.precompile import precompile; precompile()")
    return lines


FORECAST = "--outcome c --use-all"


@pytest.mark.parametrize(
    "commands",
    [
        ["fit log.csv -o model --label label", "predict model log.csv"],
        [f"fit log.csv -o model {FORECAST} --max-rules 2", "predict model log.csv", "watch model"],
        [f"check log.csv {FORECAST} --rule count('d')>1"],
        ["discover log.csv -o model", "watch model"],
    ],
    ids=lambda commands: commands[0],
)
def test_first_commands_compile_nothing_and_import_little(
    shipping, commands, tmp_path, monkeypatch
):
    rng, lines = np.random.default_rng(0), ["case,event,time,amount,label"]
    for case in range(300):
        events = [*rng.choice(list("cdef"), 8), "a", "b"]
        rng.shuffle(events)
        label = events.index("a") < events.index("b")
        lines += [f"{case},{e},{t},{rng.integers(99)},{label}" for t, e in enumerate(events)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / "log.csv").write_text("\n".join(lines))
    for command in commands:
        done = python(shipping + LIST_IMPORTS, *command.split(), given="\n".join(lines))
        imported = set(done.stderr.split())
        assert "llvmlite" in imported
        assert not list(tmp_path.glob("latchhmm/*"))
        assert not imported & {"numba", "sklearn", "scipy", "matplotlib", "filelock"}
