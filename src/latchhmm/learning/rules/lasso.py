"""Weights for many rules, by coordinate descent on a quadratic model of the loss."""

import numpy as np

from latchhmm.jit import kernel
from latchhmm.learning.rules.settings import DAMPING
from latchhmm.model.outputs import Residuals

_SWEEPS = 2
_LARGEST_STEP = 1.0  # The quadratic model of a log-loss holds no further.


def descend(
    rows: list[np.ndarray],
    errors: Residuals,
    penalties: np.ndarray,
    coefficients: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Move the (1 + rules, scores) `coefficients`, and with them the (scores, moments) `scores`.

    Rule j holds at the moments `rows[j]`. `penalties[j]` is the z-score under which its weight
    stays 0, a penalty on its squared weight, and another as a share of its curvature.
    """
    offsets = np.cumsum([0, *map(len, rows)])
    members = np.concatenate([np.zeros(0, np.int32), *rows])
    # Every class moves at once, and what one gains another loses.
    caution = 1.0 if len(scores) == 1 else 1 + 2 / len(scores)
    slopes = errors.first.copy(), np.ascontiguousarray(errors.second)
    _descend(offsets, members, *slopes, penalties, caution, coefficients, scores)


@kernel
def _descend(
    offsets: np.ndarray,
    members: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    penalties: np.ndarray,
    caution: float,
    coefficients: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The bias moves against each weight, so that a common rule converges as a rare one does."""
    for k in range(len(scores)):
        first, second, score = firsts[k], seconds[k], scores[k]
        slope, total = 0.0, 1e-9
        for i in range(len(first)):
            slope += first[i]
            total += second[i]
        shift = max(min(-slope / (caution * total + DAMPING), _LARGEST_STEP), -_LARGEST_STEP)
        for sweep in range(_SWEEPS):
            for j in range(len(penalties)):
                old, rows = coefficients[j + 1, k], members[offsets[j] : offsets[j + 1]]
                if sweep and old == 0:
                    continue
                slope, own = 0.0, 0.0
                for i in rows:
                    slope += first[np.uint32(i)]
                    own += second[np.uint32(i)]
                share = own / total
                spread = own * (1 - share)
                pull = (caution * spread + DAMPING) * old - slope - caution * own * shift
                size = max(abs(pull) - penalties[j, 0] * np.sqrt(spread + DAMPING), 0.0)
                size /= (caution + penalties[j, 2]) * spread + DAMPING + penalties[j, 1]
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
