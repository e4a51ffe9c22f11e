"""The exponential as straight code on vectors. Without AVX-512, NumPy's and numba's work on one
number at a time, and would be most of an update's cost."""

import math

import numpy as np

from latchhmm.jit.codegen import Array, Operand, Variable, compile_staged, each, has_wide_vectors

LEAST_LOG = -690.0
"""Of about 1e-300, which is safely above underflow."""

_LOG_OF_ZERO = -1023 * math.log(2)  # The bits of this power of two are those of 0.
_VECTORS = 7  # at once, so that each term of the series need not wait for the last
_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest whole number in the lowest bits.
_LOG_2_HIGH = 0.6931471803691238  # Its multiples are exact.
_LOG_2_LOW = 1.9082149292705877e-10

BLOCK = 8 * _VECTORS
"""A multiple of this many numbers is done in whole vectors, on any CPU."""

SERIES = np.array(
    [
        2.763264067543022e-07,
        2.7640182247362188e-06,
        2.480148547921643e-05,
        0.0001984117026651832,
        0.0013888888952318045,
        0.008333333385671316,
        0.04166666666648808,
        0.16666666666554392,
        0.5000000000000019,
        1.0000000000000067,
        1.0,
    ]
)
"""For exp(r) within log(2) / 2 of 0, the highest power first: Taylor's series, shortened by
Chebyshev's economisation."""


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
        x = (logs[v] < _LOG_OF_ZERO).choose(_LOG_OF_ZERO, logs[v])  # NaN stays NaN.
        rounded = x * (1 / math.log(2)) + _ROUNDER
        k = rounded - _ROUNDER
        rests.append((x - k * _LOG_2_HIGH) - k * _LOG_2_LOW)
        result[v] = rounded.power_of_two()
    sums = [Variable(terms[0].spread_to(logs)) for _ in rests]
    for j in each(1, n_terms):  # Unrolled, LLVM would do the vectors one after another.
        for series, r in zip(sums, rests, strict=True):
            series.value = series.value * r + terms[j].spread_to(logs)
    for v, series in enumerate(sums):
        result[v] *= series.value


_kernel = compile_staged(exponentiate, "exponentials", 1)
