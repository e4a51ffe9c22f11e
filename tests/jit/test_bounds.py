"""Kernels check no index unless asked. `test_startup.py` asks those of the usual commands."""

import os
import subprocess
import sys
from pathlib import Path

CHECKING = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}
BEYOND_AN_ARRAY = """
import numpy as np, pytest
from latchhmm.jit import kernel
from latchhmm.jit.codegen import compile_staged

def copy(numbers, i):
    numbers[0] = numbers[i]

for compiled, length in (kernel(copy), 8), (compile_staged(copy, "copy", lanes=4), 2):
    compiled(np.zeros(8), length - 1)
    with pytest.raises(IndexError):
        compiled(np.zeros(8), length)
"""
INFERENCE = "tests/hmm/inference"
QUERIES = f"{INFERENCE}/test_exact.py::test_queries_match_the_reference"
CHECKED = [
    f"{INFERENCE}/test_expectation.py::test_specialised_kernels_match_the_reference",
    f"{INFERENCE}/test_expectation.py::test_sequences_redone_in_logs_add_to_those_that_were_not",
    f"{INFERENCE}/test_abreast.py::test_every_query_gives_the_same[symbols]",
    f"{INFERENCE}/test_abreast.py::test_every_query_gives_the_same[numbers]",
    f"{INFERENCE}/test_approximate.py::test_the_filter_and_its_smoother_agree_with_plain_twins[0]",
    f"{QUERIES}[1x14]",
    f"{QUERIES}[3+4]",
]


def run_checking(*arguments):
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    done = subprocess.run(command, env=CHECKING, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_index_beyond_an_array_is_caught():
    run_checking("-c", BEYOND_AN_ARRAY)


def test_the_other_kernels_stay_within_their_arrays():
    run_checking("-m", "pytest", "-q", "-p", "no:cacheprovider", *CHECKED)
