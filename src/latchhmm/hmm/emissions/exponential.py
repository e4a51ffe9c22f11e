"""The exponential as straight code on vectors. Without AVX-512, NumPy's and numba's work on one
number at a time, and would be most of an update's cost."""

import math

import numpy as np

from latchhmm.jit.codegen import Array, Operand, Variable, compile_staged, each, has_wide_vectors

LEAST_LOG = -690.0
"""Below this, the exponential counts as zero. It is about 1e-300."""

_VECTORS = 7  # at once, so that each term of the series need not wait for the last
_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest whole number in the lowest bits.
_LOG_2_HIGH = 0.6931471803691238  # Its multiples are exact.
_LOG_2_LOW = 1.9082149292705877e-10

BLOCK = 8 * _VECTORS
"""A multiple of this many numbers is done in whole vectors, on any CPU."""

SERIES = np.array([1 / math.factorial(n) for n in range(12, -1, -1)])
"""The coefficients of Taylor's series, the highest power's first."""


def exponentials(logs: np.ndarray) -> np.ndarray:
    """exp(logs), to a few parts in 1e16, for logs up to 700."""
    result = np.empty(logs.shape)
    _kernel(logs.size, len(SERIES), SERIES, logs.ravel(), result.ravel())
    return result


def exponentiate(n: Operand, n_terms: Operand, terms: Array, logs: Array, result: Array) -> None:
    """Emit code for the first `n` of `logs`, which may be `result` itself. `terms` is SERIES."""
    lanes = 8 if has_wide_vectors() else 4
    logs, result = logs.in_lanes(lanes), result.in_lanes(lanes)
    n_blocks = n // (_VECTORS * lanes)
    for i in each(n_blocks):
        _of_block(_VECTORS, n_terms, terms, logs + i * _VECTORS, result + i * _VECTORS)
    for i in each(n_blocks * (_VECTORS * lanes), n):
        _of_block(1, n_terms, terms, logs.in_lanes(1) + i, result.in_lanes(1) + i)


def _of_block(n: int, n_terms: Operand, terms: Array, logs: Array, result: Array) -> None:
    """exp(x) = 2^k exp(r), with r = x - k log 2 small enough for the series."""
    terms = terms.in_lanes(1)
    rests = []
    for v in range(n):
        is_zero = logs[v] < LEAST_LOG
        x = is_zero.choose(LEAST_LOG, logs[v])
        rounded = x * (1 / math.log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        rests.append((x - k * _LOG_2_HIGH) - k * _LOG_2_LOW)
        result[v] = is_zero.choose(0.0, rounded.power_of_two())
    sums = [Variable(terms[0].spread_to(logs)) for _ in rests]
    for j in each(1, n_terms):  # Unrolled, LLVM would do the vectors one after another.
        for series, r in zip(sums, rests, strict=True):
            series.value = series.value * r + terms[j].spread_to(logs)
    for v, series in enumerate(sums):
        result[v] *= series.value


_kernel = compile_staged(exponentiate, "exponentials", 1)
