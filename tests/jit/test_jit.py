import math
import os
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from latchhmm.jit import cache, kernel

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


class Line(NamedTuple):
    slope: float
    points: np.ndarray


@kernel
def _at(line, i):
    return line.slope * line.points[i, 1]


@kernel
def _fill(line, shift, is_negated, result):
    scratch = np.zeros(len(result))
    for i in range(len(result)):
        scratch[i] += _at(line, i) + shift[0] + math.lgamma(shift[1])
    for i in range(len(result)):
        result[i] = -scratch[i] if is_negated else scratch[i]


@kernel
def _same(value):
    return value


@kernel
def _allocate(n):
    return np.zeros(n).sum()


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2, 1:]])
def test_a_kernel_does_what_python_does(view):
    line = Line(0.5, np.arange(18, dtype=np.int32).reshape(6, 3)[view])
    found, expected = np.zeros((2, len(line.points)), np.float32)
    assert _fill(line, (np.uint8(200), 3.0), True, found) is None
    _fill.function(line, (200, 3.0), True, expected)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("value", [True, -(2**63), np.uint64(2**64 - 1), np.float32(0.1), None])
def test_a_number_comes_back_as_it_went(value):
    assert repr(_same(value)) == repr(np.asarray(value).item())


def test_failures_are_exceptions():
    assert _allocate(3) == 0
    with pytest.raises(MemoryError):
        _allocate(2**57)
    with pytest.raises(OverflowError):
        _same(2**63)
    with pytest.raises(TypeError, match="a kernel takes numbers"):
        _same("text")


def test_a_kernel_that_needs_numbas_runtime_still_runs():
    with pytest.warns(RuntimeWarning, match="each process compiles it"):
        assert kernel(lambda x: math.gamma(x))(5.0) == 24


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(_same)) is _same


RUN = """
import sys
from package.kernels import scaled
print(scaled(1), "numba" in sys.modules)
"""
KERNELS = """
from latchhmm.jit import kernel
from package import constants
from package.constants import FACTOR, shifted

@kernel
def scaled(x):
    return shifted(x) * FACTOR * constants.SIGN
"""
CONSTANTS = """
from latchhmm.jit import kernel
FACTOR, SIGN, SHIFT = 2, 1, 0

@kernel
def shifted(x):
    return x + SHIFT
"""


@pytest.fixture
def run(tmp_path):
    """The result of a kernel in a new process, and whether that had to compile it."""
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "kernels.py").write_text(KERNELS)

    def run(constants=CONSTANTS, script=RUN):
        (tmp_path / "package" / "constants.py").write_text(constants)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


def test_a_second_process_needs_no_compiler_until_a_constant_changes(run):
    assert [run(), run("# Moved down.\n" + CONSTANTS)] == ["2 True", "2 False"]
    assert run(CONSTANTS.replace("2, 1, 0", "3, 1, 0")) == "3 True"


def test_whatever_a_kernel_reads_is_part_of_its_name_and_so_is_the_cpu(run, monkeypatch):
    script = "from package.kernels import *; from latchhmm.jit.cache import *\n"
    script += "print(symbol_for(scaled, (tuple, (int,))))"
    edits = [("", ""), ("2, 1, 0", "2, -1, 0"), ("2, 1, 0", "2, 1, 0.0"), ("x + ", "x - ")]
    names = {run(CONSTANTS.replace(*edit), script) for edit in edits}
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert len(names | {run(CONSTANTS, script)}) == len(edits) + 1


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[:-1] + b"?"])
def test_a_damaged_entry_is_compiled_again_and_mended(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert cache.fetch("name", lambda: b"first") == b"first"
    path = tmp_path / "latchhmm" / "name"
    path.write_bytes(damage(path.read_bytes()))
    assert cache.fetch("name", lambda: b"second") == b"second"
    assert cache.fetch("name", lambda: b"third") == b"second"


@pytest.mark.parametrize("in_the_way", ["latchhmm", "latchhmm/name/file"])
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch, in_the_way):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    (tmp_path / in_the_way).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / in_the_way).touch()
    assert [cache.fetch("name", lambda x=x: x) for x in (b"a", b"b")] == [b"a", b"b"]


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """The file of a kernel in a cache of the test's own."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cache.fetch("name", lambda: b"cached")
    return tmp_path / "latchhmm" / "name"


@posix_only
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_to_is_neither_read_nor_written(cached, mode):
    cached.parent.chmod(mode)
    with pytest.warns(RuntimeWarning, match="other users can write to"):
        assert cache.fetch("name", lambda: b"compiled") == b"compiled"
    assert cached.read_bytes().endswith(b"cached")


@posix_only
def test_a_folder_of_another_user_is_not_read(cached, monkeypatch):
    if os.geteuid() == 0:
        os.chown(cached.parent, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(RuntimeWarning, match="other users can write to"):
        assert cache.fetch("name", lambda: b"compiled") == b"compiled"


@posix_only
def test_a_file_that_others_can_write_to_is_replaced_by_a_private_one(cached):
    cached.chmod(0o666)
    assert cache.fetch("name", lambda: b"compiled") == b"compiled"
    assert cache.fetch("name", lambda: b"again") == b"compiled"
