"""Which fifth of the data is kept back to measure on: a random one, or the latest.

What is held out together is a unit: a --group, or else a case, or a stream's stretch of time.
"""

from dataclasses import replace

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.hmm.sampling import shuffled_by_group
from latchhmm.reading.log import EventLog

HELD_OUT_SHARE = 0.2
LEAST_TO_HOLD_OUT = 100  # With fewer cases, all of them are needed for learning.
_LEAST_UNITS = 5  # the same for groups, and for a stream's stretches of time
# Copies are kept together if chance would give this few of them, and there are no more than this.
_UNLIKELY, _MOST_COPIES = 0.01, 10


def units_of(examples: Examples) -> np.ndarray:
    """(moments,): small numbers, which are equal within a unit."""
    if examples.units is None:
        return examples.groups
    return np.unique(examples.units, return_inverse=True)[1]


def at_random(
    examples: Examples, rng: np.random.Generator, least: int = LEAST_TO_HOLD_OUT
) -> np.ndarray:
    """(moments,): how much of each one's weight is held out: a fifth of each class's units."""
    if are_counts(examples):
        return rng.binomial(examples.weights.astype(np.int64), HELD_OUT_SHARE).astype(float)
    is_stream = examples.question.judged == "stream"
    n_units = np.count_nonzero(np.bincount(units_of(examples)))
    if n_units < _LEAST_UNITS or (examples.n_groups < least and not is_stream):
        return np.zeros(len(examples))
    rank, size = ranks(examples, examples.weights > 0, rng)
    return examples.weights * (rank + 1 <= HELD_OUT_SHARE * size + 0.3)


def latest(examples: Examples, log: EventLog) -> np.ndarray:
    """(moments,) bool: the units that start last. Cases too recent to be examples take up none of
    the share."""
    if examples.question.judged == "stream":
        return np.isin(examples.groups, latest_units(examples.groups, examples.groups))
    cases, position = np.unique(examples.groups, return_inverse=True)
    marks = log.take(cases).latest(HELD_OUT_SHARE)
    if log.units is not None and log.starts is not None:
        marks = np.isin(log.units[cases], latest_units(log.units[cases], log.starts[0, cases]))
    return marks[position]


def latest_units(units: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The fifth of the different `units` whose first start is the latest."""
    order = np.argsort(starts, kind="stable")
    firsts = np.sort(np.unique(units[order], return_index=True)[1])
    return last_fifth(units[order[firsts]])


def last_fifth(units: np.ndarray) -> np.ndarray:
    return units[len(units) - round(HELD_OUT_SHARE * len(units)) :]


def ranks(
    examples: Examples, among: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each moment, its unit's random rank among the units with the same rarest class, and
    the number of those."""
    units = units_of(examples)
    strata = np.full(units.max() + 1, -1)
    rarity = np.zeros(len(examples), np.int64)
    if examples.classes:
        rarity = np.argsort(np.argsort(-np.bincount(examples.targets)))[examples.targets]
    np.maximum.at(strata, units[among], rarity[among])
    order, rank = shuffled_by_group(strata, rng)
    rank[order] = rank.copy()
    return rank[units], np.bincount(strata + 1)[strata[units] + 1]


def are_counts(examples: Examples) -> bool:
    """Whether rows count several cases, which are then divided as those would be. Weights that are
    not whole, or depend on the class alone, stand for importance, and dividing would leak cases."""
    weights, targets = examples.weights, examples.targets
    if examples.question.has_stage or examples.units is not None:
        return False
    if (weights % 1).any() or (weights == 1).all():
        return False
    by_class = np.full(len(examples.classes) + 1, weights[0])
    classes = targets if examples.classes else np.zeros(len(targets), np.int64)
    by_class[classes] = weights
    return bool((weights != by_class[classes]).any() and LEAST_TO_HOLD_OUT <= weights.sum() < 2**53)


def with_copies_grouped(examples: Examples) -> Examples:
    """Copies of a case that chance does not explain become one group, so that a model cannot
    score by remembering them. Short cases are often equal by nature, and stay apart."""
    events = examples.events
    if examples.question.judged == "stream":
        return examples
    if not examples.question.uses_time:
        events = replace(events, times=None)
    _, first, kind, copies = np.unique(events.digests(), True, True, True)
    suspects = np.flatnonzero((copies > 1) & (copies <= _MOST_COPIES))
    is_copied = np.zeros(len(first), bool)
    is_copied[suspects] = _expected(events, first[suspects]) < _UNLIKELY
    case, group_of = examples.moments.case, np.zeros(len(events), np.int64)
    group_of[case] = examples.groups
    groups = np.where(is_copied[kind], group_of[first[kind]], group_of)[case]
    return replace(examples, groups=groups)


def _expected(events: Events, cases: np.ndarray) -> np.ndarray:
    """How many cases would begin like each of these, if an event depended on the last alone."""
    if not len(cases):
        return np.zeros(0)
    n = len(events.symbols) + 1

    def pairs(part: Events) -> np.ndarray:
        previous = np.append(n - 1, part.codes).astype(np.int64)
        previous[part.offsets] = n - 1
        return previous[:-1] * n + part.codes

    known, counts = np.unique(pairs(events), return_counts=True)
    logs = np.log(counts / np.bincount(known // n, counts)[known // n])
    own = events.take(cases)
    totals = np.bincount(own.owners, logs[np.searchsorted(known, pairs(own))], len(cases))
    return len(events) * np.exp(totals)
