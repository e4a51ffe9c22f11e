"""Durations as a person would name them, such as 30 minutes or 90 days."""

import numpy as np

from latchhmm.reading.times.seconds import DAY

ROUND = np.concatenate(
    [
        [step * 10.0**power for power in range(-6, 0) for step in (1, 2, 5)],
        *(np.array([1, 2, 3, 5, 10, 15, 20, 30, 45]) * unit for unit in (1, 60)),
        np.array([1, 2, 3, 4, 6, 8, 12, 18]) * 3600,
        np.array([1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 540]) * DAY,
        np.array([2, 3, 5, 10, 20, 50, 100]) * 365 * DAY,
    ]
).round(6)


def round_up(seconds: float) -> float:
    return float(ROUND[min(int(np.searchsorted(ROUND, seconds)), len(ROUND) - 1)])


def round_down(seconds: float) -> float:
    return float(ROUND[max(int(np.searchsorted(ROUND, seconds, "right")) - 1, 0)])


def round_nearest(seconds: float) -> float:
    return float(ROUND[np.argmin(abs(np.log(ROUND / max(seconds, ROUND[0]))))])
