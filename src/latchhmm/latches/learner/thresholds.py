"""Round thresholds: numbers of few digits, and durations in human units."""

import numpy as np

_DAY = 86_400
DURATIONS = np.array(
    [30 * _DAY, 10 * _DAY, _DAY, 21_600, 3600, 1800, 600, 300, 60, 30, 10, 5, 1, 0.1, 0.01, 0.001]
)
"""The steps that a round duration is a multiple of, the roundest first."""

COUNTS = np.array(
    [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 700]
    + [n * 10**power for power in range(3, 7) for n in (1, 2, 5)],
    float,
)

STEPS = {
    "hour": [float(hours) for hours in range(1, 24)],
    "weekday": [float(days) for days in range(1, 7)],
    "match": [1.0],
}
"""The only thresholds of these units. Like a count's, each belongs to the side above it."""

_RUNGS = 16
_FRACTIONS = np.array([step / 10**power for power in range(7) for step in (1, 0.5)])


def number_steps(size: np.ndarray) -> np.ndarray:
    """(steps, ...): the same for numbers of about this size."""
    power = np.floor(np.log10(np.clip(abs(size), 1e-200, 1e200)))
    return np.multiply.outer(_FRACTIONS, 10**power)


def round_numbers(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The roundest number from each `low` to its `high`, or else one just below."""
    return _roundest(low, high, number_steps(np.maximum(abs(low), abs(high))))


def round_durations(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return _roundest(low, high, DURATIONS.reshape(-1, *[1] * low.ndim))


def ladder(durations: np.ndarray, least: float) -> list[float]:
    """Round ones at even ratios, of which a long tail gets more than quantiles would give it."""
    if not len(durations := durations[np.isfinite(durations) & (durations > least)]):
        return []
    shortest, longest = np.quantile(durations, [0.25, 0.998])
    edges = np.geomspace(shortest, longest, _RUNGS + 1)
    return np.unique(round_durations(edges[:-1], edges[1:])).tolist()


def multiples(counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Dividing gives the number that a person types: 3 / 10 is 0.3, and 3 * 0.1 is not."""
    return np.where(steps < 1, counts / np.maximum(np.round(1 / steps), 1), counts * steps) + 0.0


def _roundest(low: np.ndarray, high: np.ndarray, steps: np.ndarray) -> np.ndarray:
    options = multiples(np.floor(high / steps + 1e-9), steps)
    fits = options >= low
    fits[-1] = True
    found = np.take_along_axis(options, fits.argmax(axis=0)[None], axis=0)[0]
    return np.where((low <= 0) & (high >= 0), 0.0, found)
