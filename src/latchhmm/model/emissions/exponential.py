"""The exponential as straight code on vectors. Without AVX-512, NumPy's and numba's work on one
number at a time, and would be most of an update's cost."""

import math

import numpy as np

from latchhmm.jit.codegen import Array, Value, Variable, compile_staged, each

LEAST_LOG = -690.0
"""Below this, the exponential counts as zero. It is about 1e-300."""

_LANES = 32  # Several registers, so that each term of the series need not wait for the last.
_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest whole number in the lowest bits.
_LOG_2_HIGH = 0.6931471803691238  # Its multiples are exact.
_LOG_2_LOW = 1.9082149292705877e-10
_SERIES = np.array([1 / math.factorial(n) for n in range(12, -1, -1)])


def exponentials(logs: np.ndarray) -> np.ndarray:
    """exp(logs), to a few parts in 1e16, for logs up to 700."""
    result = np.empty(logs.shape)
    _exponentiate(logs.size, len(_SERIES), _SERIES, logs.ravel(), result.ravel())
    return result


def _of_all(n: Value, n_terms: Value, terms: Array, logs: Array, result: Array) -> None:
    """exp(x) = 2^k exp(r), with r = x - k log 2 small enough for the series."""
    for lanes, first in (_LANES, 0), (1, n // _LANES * _LANES):
        for i in each(first, n // lanes):
            is_zero = logs.in_lanes(lanes)[i] < LEAST_LOG
            x = is_zero.choose(LEAST_LOG, logs.in_lanes(lanes)[i])
            k = (rounded := x * (1 / math.log(2)) + _ROUNDER) - _ROUNDER
            r = (x - k * _LOG_2_HIGH) - k * _LOG_2_LOW
            result.in_lanes(lanes)[i] = is_zero.choose(0.0, rounded.power_of_two())
            series = Variable(terms.in_lanes(1)[0].spread(lanes))
            for j in each(1, n_terms):  # Unrolled, LLVM would do the registers one after another.
                series.value = series.value * r + terms.in_lanes(1)[j].spread(lanes)
            result.in_lanes(lanes)[i] *= series.value


_exponentiate = compile_staged(_of_all, "exponentials", _LANES)
