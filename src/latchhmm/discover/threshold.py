"""The least score that is unusual."""

import numpy as np

FALSE_ALARMS = 0.01
"""The share of ordinary fresh cases that may be called unusual."""

_BULK = 0.9
_JUST_OVER = 1 + 1e-6


def choose_threshold(scores: np.ndarray) -> float:
    """From the score of each training case as a fresh case would get it.

    Fresh cases pass the 99th percentile one time in a hundred, whatever the log. But anomalies in
    training raise it. A score is an inverse probability, so in a clean log a tenth as many cases
    score ten times as much: where the bulk predicts a lower percentile, the excess is anomalies.
    """
    n_cases = len(scores)
    n_above = max(int(FALSE_ALARMS * (n_cases + 1)) - 1, 0)
    observed = np.sort(scores)[-1 - n_above] * _JUST_OVER
    predicted = np.quantile(scores, _BULK) * (1 - _BULK) / FALSE_ALARMS
    # What one case in a hundred does is never enough, nor in a short log what one in all does not.
    least = min(1 / FALSE_ALARMS * _JUST_OVER, 0.9 * n_cases)
    return float(max(min(observed, predicted), least))
