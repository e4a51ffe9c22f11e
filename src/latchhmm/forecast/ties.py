"""Whether a model depends on the order of events with equal times, which a database forgets."""

from dataclasses import replace

import numpy as np

from latchhmm.data.moments import Examples, Moments
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.reading.assembling.cases import changes

_EVENTS_TRIED = 10_000, 200_000  # Where ties matter, a few cases nearly always show it.


def do_ties_matter(model: RuleModel, examples: Examples, n_attributes: int) -> bool:
    """Whether any answer changes with them reversed. Attributes come first in any case."""
    if examples.events.times is None:
        return False
    moments, n_events = examples.moments, len(examples.events.codes)
    for stride in dict.fromkeys(n_events // most + 1 for most in _EVENTS_TRIED):
        rows = np.flatnonzero((moments.case - moments.case[0]) % stride == 0)
        if _do_answers_differ(model, moments.take(rows[: _EVENTS_TRIED[-1]]), n_attributes):
            return True
    return False


def _do_answers_differ(model: RuleModel, moments: Moments, n_attributes: int) -> bool:
    events, owners = moments.events, moments.events.owners
    assert events.times is not None
    positions = np.arange(len(owners))
    is_fixed = positions - events.offsets[owners] <= n_attributes
    starts_tie = is_fixed | changes(events.times)
    if starts_tie.all():
        return False
    reversed_events = events.gather(np.lexsort((-positions, np.cumsum(starts_tie))), events.offsets)
    # A query never judges a case between two events of one time.
    is_whole = np.append(starts_tie, True)[events.offsets[moments.case] + moments.seen]
    before = predict(model, moments)[is_whole]
    after = predict(model, replace(moments, events=reversed_events))[is_whole]
    return not np.allclose(before, after, rtol=1e-9, atol=1e-9)
