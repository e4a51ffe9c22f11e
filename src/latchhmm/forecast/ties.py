"""Whether a model depends on the order of events with equal times, which a database forgets."""

from dataclasses import replace

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.reading.assembling.cases import changes

_MOST_MOMENTS = 20_000


def do_ties_matter(model: RuleModel, examples: Examples, n_attributes: int) -> bool:
    """Whether any answer changes with them reversed. Attributes come first in any case."""
    moments = examples.moments.take(np.arange(0, len(examples), len(examples) // _MOST_MOMENTS + 1))
    events, owners = moments.events, moments.events.owners
    if events.times is None:
        return False
    positions = np.arange(len(owners))
    is_fixed = positions - events.offsets[owners] <= n_attributes
    starts_tie = is_fixed | changes(events.times)
    if starts_tie.all():
        return False
    reversed_events = events.gather(np.lexsort((-positions, np.cumsum(starts_tie))), events.offsets)
    # A query never judges a case between two events of one time.
    is_whole = np.append(starts_tie, True)[events.offsets[moments.case] + moments.seen]
    answers = (predict(model, one) for one in (moments, replace(moments, events=reversed_events)))
    return not np.allclose(*(found[is_whole] for found in answers), rtol=1e-9, atol=1e-9)
