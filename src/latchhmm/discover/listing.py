"""The few invariants that say most, with none that follows from the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from latchhmm.discover.breaches import Breaches
from latchhmm.discover.detector import Listed
from latchhmm.discover.invariants.base import Invariant, Topic
from latchhmm.discover.invariants.counts import AtLeast, AtMost, Balance
from latchhmm.discover.invariants.order import Followed, NotAfter, Preceded
from latchhmm.discover.mining.proposal import MOST_BROKEN, Proposal

MOST_LISTED = 15

_MOST_BEYOND_LIMIT = 0.01  # A limit on a quantity can be set as wide as it takes.
_MOST_ALIKE = 2
_MOST_OF_TOPIC: dict[Topic, int] = {
    "order": 7,
    "counts": 4,
    "occurrence": 5,
    "time": 3,
    "value": 3,
    "id": 3,
}

Equation = dict[int, int]  # the factor of each event's count, in a sum that is constant


class _Entry(NamedTuple):
    """A line of the list."""

    members: tuple[int, ...]  # positions among the invariants
    lead: Invariant
    interest: float
    equations: tuple[Equation, ...] = ()


def most_telling(proposals: Sequence[Proposal], breaches: Breaches) -> list[Listed]:
    """The topics take turns, each with its best entry that those before do not imply."""
    entries = sorted(_entries(proposals), key=lambda entry: -entry.interest)
    chosen: list[_Entry] = []
    for turn in range(max(_MOST_OF_TOPIC.values())):
        for topic, most in _MOST_OF_TOPIC.items():
            own = (entry for entry in entries if entry.lead.topic == topic and entry not in chosen)
            fresh = (entry for entry in own if not _is_repetitive(entry, chosen))
            best = next((entry for entry in fresh if not _is_implied(entry, chosen)), None)
            if best is not None and turn < most and len(chosen) < MOST_LISTED:
                chosen.append(best)
    for entry in chosen[::-1]:  # Later entries may imply an earlier one.
        if _is_implied(entry, [other for other in chosen if other != entry]):
            chosen.remove(entry)
    chosen.sort(key=lambda entry: list(_MOST_OF_TOPIC).index(entry.lead.topic))

    def listed(members: tuple[int, ...]) -> Listed:
        broken = len(np.unique(breaches.moment[np.isin(breaches.rule, members)]))
        return Listed(members, max(proposals[i].invariant.cases for i in members), broken)

    return [listed(entry.members) for entry in chosen]


def _entries(proposals: Sequence[Proposal]) -> Iterator[_Entry]:
    firm = {
        i: one
        for i, one in enumerate(proposals)
        if one.invariant.broken <= _tolerance(one) * one.invariant.cases
    }
    joint = [*_exact_counts(firm), *_equalities(firm)]
    yield from joint
    taken = {i for entry in joint for i in entry.members}
    subjects = set()
    for i, (invariant, _, _, interest) in firm.items():
        test = invariant.tests()[0]
        subject = test.latch, test.comparison.operator  # Its tightest limit comes first.
        if interest and subject not in subjects:
            subjects.add(subject)
            if i not in taken:
                yield _Entry((i,), invariant, interest * (1 - invariant.broken / invariant.cases))


def _tolerance(proposal: Proposal) -> float:
    return _MOST_BEYOND_LIMIT if proposal.ceiling < np.inf else MOST_BROKEN


def _exact_counts(firm: dict[int, Proposal]) -> Iterator[_Entry]:
    """The events that occur equally many times, and always or else not at all, share a line."""
    floors = {
        (one.invariant.event, one.invariant.least): i
        for i, one in firm.items()
        if isinstance(one.invariant, AtLeast) and (one.interest or one.invariant.least > 1)
    }
    groups = defaultdict(list)
    for i, (most, *_) in firm.items():
        if isinstance(most, AtMost) and (most.event, most.most) in floors:
            own = {floors[most.event, most.most], floors.get((most.event, 1))} - {None}
            groups[most.most, (most.event, 1) in floors].append((most.event, [i, *own]))
    for (_, is_always), group in groups.items():
        members = tuple(i for _, own in group for i in own if i is not None)
        equations = tuple({event: 1} for event, _ in group) if is_always else ()
        yield _Entry(members, firm[members[0]].invariant, len(group) + is_always, equations)


def _equalities(firm: dict[int, Proposal]) -> Iterator[_Entry]:
    sides = defaultdict(list)
    for i, (balance, *_) in firm.items():
        if isinstance(balance, Balance):
            sides[balance.events, balance.others].append(i)
    for (events, others), members in sides.items():
        lead, _, _, interest = firm[members[0]]
        broken = sum(firm[i].invariant.broken for i in members)
        if len(members) == 2 and broken <= MOST_BROKEN * lead.cases:
            equation = dict.fromkeys(events, 1) | dict.fromkeys(others, -1)
            yield _Entry(tuple(members), lead, interest + 1 / len(equation), (equation,))


def _is_repetitive(entry: _Entry, others: list[_Entry]) -> bool:
    """Whether enough has been said of what comes after, or before, the same event."""
    lead = entry.lead
    if not isinstance(lead, Preceded | Followed):
        return False
    alike = [other.lead.by for other in others if isinstance(other.lead, type(lead))]
    return alike.count(lead.by) >= _MOST_ALIKE


def _is_implied(entry: _Entry, others: list[_Entry]) -> bool:
    known = [equation for other in others for equation in other.equations]
    if entry.equations:
        return _rank([*known, *entry.equations]) == _rank(known)
    orders = [pair for other in others for pair in _orders(other.lead)]
    if isinstance(entry.lead, Preceded):  # It says most of a pair, and only its like imply it.
        alike = [other.lead for other in others if isinstance(other.lead, Preceded)]
        orders = [pair for other in alike for pair in _orders(other)]
    if entry.lead.topic == "order":
        return any(_leads_to(*pair, orders) for pair in _orders(entry.lead))
    if isinstance(entry.lead, AtMost | AtLeast) and len(entry.members) == 1:
        # A bound on one count may follow from a bound on another, through either kind.
        return any(entry.lead.event in related for related in (*known, *orders))
    return False


def _rank(equations: list[Equation]) -> int:
    codes = sorted({code for equation in equations for code in equation})
    rows = [[equation.get(code, 0) for code in codes] for equation in equations]
    return int(np.linalg.matrix_rank(np.array(rows, float))) if rows else 0


def _orders(invariant: Invariant) -> list[tuple[int, int]]:
    """The (earlier, later) events that it speaks of."""
    match invariant:
        case Preceded(event=event, by=by):
            return [(earlier, event) for earlier in by]
        case Followed(event=event, by=by):
            return [(event, later) for later in by]
        case NotAfter(event=event, other=other):
            return [(event, other)]
    return []


def _leads_to(start: int, goal: int, orders: list[tuple[int, int]]) -> bool:
    reached = {start}
    while more := {later for earlier, later in orders if earlier in reached} - reached:
        reached |= more
    return goal in reached
