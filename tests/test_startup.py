"""What a user waits for before any work begins."""

import subprocess
import sys

import numpy as np
import pytest

from latchhmm.cli.main import COMMANDS, main

LIST_IMPORTS = """
import sys
from latchhmm.cli.main import main

try:
    main(sys.argv[1:])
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


def test_a_second_fit_compiles_nothing(tmp_path):
    rng, lines = np.random.default_rng(0), ["case,event,label"]
    for case in range(300):
        events = [*rng.choice(list("cdef"), 8), "a", "b"]
        rng.shuffle(events)
        lines += [f"{case},{event},{events.index('a') < events.index('b')}" for event in events]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    command = ["fit", str(tmp_path / "log.csv"), "--seed", "0", "-o"]
    assert main([*command, str(tmp_path / "first.latch")]) == 0
    second = python(LIST_IMPORTS, *command, str(tmp_path / "second.latch"))
    assert "numba" not in second.stderr.split()
