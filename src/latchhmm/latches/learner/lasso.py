"""Coordinate descent on a quadratic model of the loss, for the weights of many rules or classes."""

import numpy as np

from latchhmm.jit import kernel

_SWEEPS = 2
_LARGEST_STEP = 1.5  # The quadratic model of a log-loss holds no further.


@kernel
def descend(
    offsets: np.ndarray,
    members: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    least_z: np.ndarray,
    ridges: np.ndarray,
    ridge_shares: np.ndarray,
    caution: float,
    damping: float,
    coefficients: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Rule j holds at `members[offsets[j]:offsets[j + 1]]`. Its weight stays 0 under the z-score
    `least_z[j]`, and has the ridge `ridges[j]` plus `ridge_shares[j]` of its curvature.

    The bias moves against each weight, so a common rule converges as fast as a rare one.
    """
    for k in range(len(scores)):
        first, second, score = firsts[k], seconds[k], scores[k]
        slope, total = 0.0, 1e-9
        for i in range(len(first)):
            slope += first[i]
            total += second[i]
        shift = max(min(-slope / (caution * total + damping), _LARGEST_STEP), -_LARGEST_STEP)
        for sweep in range(_SWEEPS):
            for j in range(len(ridges)):
                old = coefficients[j + 1, k]
                rows = members[offsets[j] : offsets[j + 1]]
                if sweep and old == 0:
                    continue
                slope, own = 0.0, 0.0
                for i in rows:
                    slope += first[np.uint32(i)]
                    own += second[np.uint32(i)]
                share = own / total
                spread = own * (1 - share)
                pull = (caution * spread + damping) * old - slope - caution * own * shift
                size = max(abs(pull) - least_z[j] * np.sqrt(spread + damping), 0.0)
                size /= (caution + ridge_shares[j]) * spread + damping + ridges[j]
                step = max(min((size if pull > 0 else -size) - old, _LARGEST_STEP), -_LARGEST_STEP)
                if step != 0:
                    coefficients[j + 1, k] += step
                    shift -= step * share
                    for i in rows:
                        first[np.uint32(i)] += caution * step * second[np.uint32(i)]
                        score[np.uint32(i)] += step
        coefficients[0, k] += shift
        for i in range(len(score)):
            score[i] += shift
