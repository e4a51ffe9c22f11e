"""The moments of a case: after each of its events, and at random times in its silences."""

import numpy as np

from latchhmm.data.histories import Histories, position_in_time
from latchhmm.data.moments import Moments
from latchhmm.reading.assembling.cases import changes, run_ends
from latchhmm.reading.assembling.judging import first_times
from latchhmm.reading.question.clock import random_times, thinned_length
from latchhmm.reading.schema import LogSchema


def with_silences(steps: Moments, histories: Histories, schema: LogSchema) -> Moments:
    """`steps` are the moments after each event. Whether there is another at some time depends
    only on the case until then."""
    if schema.spacing is None or steps.now is None or not len(steps):
        return steps
    case, starts = steps.case, steps.now
    closes = np.minimum(histories.closed, histories.period.as_of)
    if schema.time_to_be_sure:  # Nobody knew at its last event that it was the last.
        closes = np.full(len(closes), histories.period.as_of)
    stops = np.where(run_ends(case), closes[case], np.roll(starts, -1))
    keys = first_times(steps.events)[case]
    parts = [(np.arange(len(steps)), starts), *_by_the_clock(keys, starts, stops, schema)]
    if schema.recurring:  # Tied outcomes are all past, so their events must all be seen.
        is_last = np.roll(changes(case) | changes(starts), -1)
        parts[0] = np.flatnonzero(is_last), starts[is_last]
    if schema.burst:
        subject, over = histories.outcomes.subject, histories.outcomes.seconds + schema.burst
        step = position_in_time(case, starts, subject, over, "right") - 1
        is_silent = (case[step] == subject) & (starts[step] < over) & (over < stops[step])
        is_silent &= changes(subject) | changes(over)
        parts.append((step[is_silent], over[is_silent]))
    step, now = map(np.concatenate, zip(*parts, strict=True))
    # Each part is in order, and but for a burst's it is later in its silence than the one before.
    order = np.lexsort((now, step)) if schema.burst else np.argsort(step, kind="stable")
    return Moments(steps.events, case[step[order]], steps.seen[step[order]], now[order])


def _by_the_clock(
    keys: np.ndarray, starts: np.ndarray, stops: np.ndarray, schema: LogSchema
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Silences and times in them: evenly at first, and then ever more thinly, since with no --end
    most of a log's time is that of cases long over."""
    assert schema.spacing is not None
    sight = schema.time_to_be_sure or max(schema.sight, schema.spacing)
    even = random_times(keys, starts, np.minimum(stops, starts + sight), schema.spacing)
    if schema.time_to_be_sure:  # After so long, the case counts as ended.
        return [even]
    long = np.flatnonzero(stops - starts > sight)
    beyond = thinned_length((stops - starts)[long], sight) - sight
    which, thinned = random_times(starts[long], np.zeros(len(long)), beyond, schema.spacing)
    silences = sight**2 / (sight - thinned)
    return [even, (long[which], np.round(starts[long[which]] + silences, 6))]
