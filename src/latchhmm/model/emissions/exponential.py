"""The exponential as straight code, which a loop can vectorise. Without AVX-512, NumPy's and
numba's work on one number at a time, and would be most of an update's cost."""

import math

import numpy as np

from latchhmm.jit import kernel

LEAST_LOG = -690.0
"""Below this, the exponential counts as zero. It is about 1e-300."""

_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest whole number in the lowest bits.
_LOG_2_HIGH, _LOG_2_LOW = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # The first's multiples are exact.
_SERIES = tuple(1 / math.factorial(n) for n in range(13))


def exponentials(logs: np.ndarray) -> np.ndarray:
    """exp(logs), to a few parts in 1e16, for logs up to 700."""
    result = np.empty(logs.shape)
    _exponentiate(logs.ravel(), result.ravel())
    return result


@kernel
def _exponentiate(logs: np.ndarray, result: np.ndarray) -> None:
    """exp(x) = 2^n exp(r), with r = x - n log 2 small enough for the series."""
    for i in range(len(logs)):
        x = logs[i]
        rounded = x * (1 / math.log(2)) + _ROUNDER
        n = rounded - _ROUNDER
        r = (x - n * _LOG_2_HIGH) - n * _LOG_2_LOW
        odd, even = _SERIES[11], _SERIES[12] * (r * r) + _SERIES[10]  # Two sums overlap in time.
        for term in range(8, -1, -2):
            odd, even = odd * (r * r) + _SERIES[term + 1], even * (r * r) + _SERIES[term]
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        result[i] = 0.0 if x < LEAST_LOG else (odd * r + even) * power
