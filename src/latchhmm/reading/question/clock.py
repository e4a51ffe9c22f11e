"""Random times that are a hash of the data, so that every seed, fold and worker gets the same.

A regular grid would not do: where outcomes keep office hours, a model would learn its phase.
"""

import numpy as np

from latchhmm.data.events import mixed, spans


def chances(keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Uniform from 0 to 1, and the same for the same pair. Both have 64 bits."""
    return (mixed(mixed(keys) + numbers.view(np.uint64)) >> np.uint64(11)) / 2.0**53


def random_times(
    keys: np.ndarray, starts: np.ndarray, stops: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Times strictly within the intervals, and the interval of each. A key has one in each step
    of `spacing`, so whether a time is taken does not depend on where its interval stops."""
    firsts = np.floor(starts / spacing).astype(np.int64)
    counts = np.where(stops > starts, np.floor(stops / spacing).astype(np.int64) - firsts + 1, 0)
    interval, steps = np.repeat(np.arange(len(starts)), counts), spans(firsts, counts)[0]
    times = np.round((steps + chances(keys[interval], steps)) * spacing, 6)
    is_inside = (starts[interval] < times) & (times < stops[interval])
    return interval[is_inside], times[is_inside]


def thinned_length(silences: np.ndarray, sight: float) -> np.ndarray:
    """How much of each silence the clock looks at: all of it up to `sight`, and from there a share
    that falls with the square of its length. So none counts for more than twice `sight`."""
    return np.where(silences <= sight, silences, 2 * sight - sight**2 / np.maximum(silences, sight))
