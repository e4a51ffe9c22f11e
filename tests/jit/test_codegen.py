import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from latchhmm.jit.codegen import aligned_zeros
from tests.hmm.inference.examples import log_likelihoods, two_valued_latch

ON_A_PLAIN_CPU = """
import numpy as np
from latchhmm.hmm.inference import expectation
from latchhmm.hmm.inference.simd.sweep import Layout
from latchhmm.jit import machine
from latchhmm.hmm.structure import Component, Structure
from tests.hmm.inference.examples import *

assert machine.target()[1:] == ("x86-64", "")
expectation.log_domain = None  # The slow path must not cover for a kernel.
latches, free = Structure.latches(3, 2), Structure.of(Component("free", 9))
for structure, layout, tolerance in [
    (latches, Layout("list", 8, np.float32), 1e-3),
    (latches, Layout("unrolled", 4, np.float64, latches), 1e-9),
    (free, Layout("dense", 1, np.float64, free), 1e-9),
]:
    rng = np.random.default_rng(0)
    steps = random_steps(rng, [0, 1, 40])
    runs = random_runs(rng, structure, steps, 3)
    found = expectation.expected_counts(runs, steps, layout)
    assert_same_counts(found, reference_counts(runs, steps), tolerance)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has AVX")
def test_kernels_are_right_with_avx_switched_off():
    environment = os.environ | {"NUMBA_ENABLE_AVX": "0"}
    command, root = [sys.executable, "-c", ON_A_PLAIN_CPU], Path(__file__).parents[2]
    done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_kernel_leaves_denormal_numbers_switched_on():
    log_likelihoods(*two_valued_latch(2, 2))
    assert np.float64(1e-300) * np.float64(1e-20) > 0


def test_zeros_start_on_a_cache_line():
    assert all(aligned_zeros((n, 3), np.float32).ctypes.data % 64 == 0 for n in range(1, 20))
