"""From a log with no labels to a detector: propose invariants, count their breaches, weigh them.

An invariant that one case in n breaks weighs n, and a case's score is the sum over those that it
breaks. So the score is an inverse probability, which the rarest breach dominates.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from latchhmm.data.events import NEW_EVENT
from latchhmm.data.moments import Moments
from latchhmm.discover import counts, order, tails, values
from latchhmm.discover.breaches import Breaches, Checker, settled
from latchhmm.discover.cases import Cases
from latchhmm.discover.dependencies import Dependency, as_invariants, find_dependencies
from latchhmm.discover.detector import Detector, Learnt
from latchhmm.discover.invariants import Proposal
from latchhmm.discover.listing import most_telling
from latchhmm.discover.occurrences import Occurrences
from latchhmm.discover.threshold import choose_threshold
from latchhmm.errors import InputError, warn
from latchhmm.words import counted

_MOST_CASES, _MOST_EVENTS = 100_000, 2_000_000  # Of a larger log, a sample is learnt from.
_FEWEST_CASES = 5
_FEWEST_SAMPLED = 500  # cases, however long they are
_CASES_FOR_THRESHOLD = 100
_MOST_SYMBOLS = 2000  # Rarer events count as new.
_MOST_RULES = 4000
_LEAST_WEIGHT = 5.0  # What a fifth of the cases break is no invariant.
_RULES_OF_A_SLIP = 3  # One event out of place breaks about so many invariants of order.
_ALIKE = 0.7  # the share of their breaches that two rules have in common, if they say one thing
_CASES_AT_ONCE = 4096
_MOST_SILENCES = 200_000


def learn(cases: Cases) -> Detector:
    if (share := share_to_learn_from(len(cases), len(cases.events.codes))) < 1:
        cases = cases.take(sampled_rows(len(cases), share))
    cases = _in_own_alphabet(cases)
    n_inputs, share_a_clock = len(cases.events.symbols), cases.share_a_clock
    seen = Occurrences(cases.events, cases.look_finished())
    dependencies = [] if cases.schema.window else find_dependencies(seen, cases.units)
    proposals = _distinct(_proposals(seen, cases, dependencies))

    rules = [one.invariant.rule for one in proposals]
    breaches = Checker(rules, n_inputs).at_end(cases.events)
    if share_a_clock:
        proposals = _with_deadlines(proposals, seen, breaches)
    invariants = [one.invariant for one in proposals]
    breaches = settled(breaches, invariants, seen.is_finished, cases.silence)

    broken = np.bincount(breaches.rule, minlength=len(proposals))
    proposals = _sharing_stakes(proposals, breaches, broken)
    weights = _weights(proposals, broken)
    kept = _strongest(proposals, broken, weights)
    position = np.full(len(proposals), -1)
    position[kept] = np.arange(len(kept))
    breaches = breaches.where(position[breaches.rule] >= 0)
    # A fresh case is not among those that set the weights, so each is judged without itself.
    left_out = _weights(proposals, broken - 1)[breaches.rule]
    threshold = choose_threshold(np.bincount(breaches.moment, left_out, len(cases)))

    proposals = [_counted(proposals[i], int(broken[i])) for i in kept]
    listed = most_telling(proposals, breaches._replace(rule=position[breaches.rule]))
    learnt = Learnt(
        invariants=[one.invariant for one in proposals],  # type: ignore[misc]
        listed=listed,
        dependencies=dependencies,
        threshold=threshold,
        n_cases=len(cases),
        share_a_clock=share_a_clock,
        are_periods=bool(cases.schema.window),
    )
    return Detector.of(cases.events.symbols, learnt, weights[kept])


def share_to_learn_from(n_cases: int, n_events: int) -> float:
    """All of a log, or as much as `_MOST_CASES` and `_MOST_EVENTS` allow."""
    by_events = max(_MOST_EVENTS / max(n_events, 1), _FEWEST_SAMPLED / max(n_cases, 1))
    return min(_MOST_CASES / max(n_cases, 1), by_events, 1.0)


def sampled_rows(n_cases: int, share: float) -> np.ndarray:
    size = min(math.ceil(share * n_cases), n_cases)
    return np.sort(np.random.default_rng(0).choice(n_cases, size, replace=False))


def _in_own_alphabet(cases: Cases) -> Cases:
    """The events that occur, and last one that stands for all others."""
    events = cases.events
    totals = np.bincount(events.codes, minlength=len(events.symbols))
    _check_learnable(cases, totals)
    codes = np.sort(np.argsort(-totals, kind="stable")[:_MOST_SYMBOLS])
    return cases.recode((*(events.symbols[code] for code in codes if totals[code]), NEW_EVENT))


def _check_learnable(cases: Cases, totals: np.ndarray) -> None:
    n_events, noun = int(totals.sum()), "period" if cases.schema.window else "case"
    if not n_events:
        raise InputError("the log has no events to learn from")
    if n_events >= _FEWEST_CASES * 2 and np.count_nonzero(totals == 1) > 0.8 * n_events:
        raise InputError(
            f"nearly every event differs ({np.count_nonzero(totals):,} kinds among "
            f"{n_events:,}), so nothing recurs to be learnt. Name the column that says what kind "
            "of event each is with --event, or one of free text with --message"
        )
    if len(cases) < _FEWEST_CASES:
        cure = "Give a longer log, or cut a stream into periods with --window or --gap"
        raise InputError(
            f"the log has only {counted(len(cases), noun)}, of {counted(n_events, 'event')}, and "
            f"it takes at least {_FEWEST_CASES} to tell what is usual. "
            + ("Give a longer log, or a shorter --window" if cases.schema.window else cure)
        )
    if len(cases) < _CASES_FOR_THRESHOLD:
        warn(
            f"with only {counted(len(cases), noun)} to learn from, about one ordinary {noun} in "
            f"{len(cases) + 1} will be called unusual"
        )


def _proposals(
    seen: Occurrences, cases: Cases, dependencies: list[Dependency]
) -> Iterator[Proposal]:
    are_periods = bool(cases.schema.window)
    yield from counts.of_occurrence(seen, len(seen.support) - 1, are_periods)
    yield from counts.of_equal_counts(seen)
    if are_periods:  # A period cuts across many activities, whose order in it means nothing.
        return
    trust = order.trust_in_order(seen) / _RULES_OF_A_SLIP
    of_order = order.across_gaps(seen), order.of_neighbours(seen), as_invariants(seen, dependencies)
    for proposals in of_order:
        yield from (one._replace(stake=trust * one.stake) for one in proposals)
    yield from values.of_times(seen)
    yield from values.of_columns(seen, cases.schema.question.id_columns)


def _distinct(proposals: Iterator[Proposal]) -> list[Proposal]:
    """The first of each rule, if it could ever weigh anything."""
    by_rule = {}
    for one in proposals:
        if one.interest or min(one.stake, one.ceiling) >= 1:
            by_rule.setdefault(one.invariant.rule, one)
    return list(by_rule.values())


def _sharing_stakes(
    proposals: list[Proposal], breaches: Breaches, broken: np.ndarray
) -> list[Proposal]:
    """Invariants of order that the same cases break describe one variant, which counts once."""
    is_order = np.array([one.invariant.topic == "order" for one in proposals])
    applies = np.array([one.invariant.cases for one in proposals])
    recurring = np.flatnonzero(is_order & (broken >= 5) & (broken * _LEAST_WEIGHT <= applies))
    own = breaches.where(np.isin(breaches.rule, recurring))
    rows, columns = (
        np.unique(own.moment, return_inverse=True)[1],
        np.searchsorted(recurring, own.rule),
    )
    together = np.zeros((len(recurring), len(recurring)), np.float32)
    for start in range(0, len(own.moment) and rows[-1] + 1, _CASES_AT_ONCE):
        some = slice(*np.searchsorted(rows, [start, start + _CASES_AT_ONCE]))
        breaks = np.zeros((rows[some][-1] - start + 1, len(recurring)), np.float32)
        breaks[rows[some] - start, columns[some]] = 1
        together += breaks.T @ breaks
    either = np.add.outer(broken[recurring], broken[recurring]) - together
    shares = np.ones(len(proposals))
    shares[recurring] = (together >= _ALIKE * either).sum(axis=1)
    return [one._replace(stake=one.stake / n) for one, n in zip(proposals, shares, strict=True)]


def _weights(proposals: Sequence[Proposal], broken: np.ndarray) -> np.ndarray:
    stakes = np.array([one.stake for one in proposals])
    return np.minimum(stakes / np.maximum(broken, 1), [one.ceiling for one in proposals])


def _strongest(
    proposals: Sequence[Proposal], broken: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Their ascending positions."""
    applies = np.array([one.invariant.cases for one in proposals])
    is_invariant = np.maximum(broken, 1) * _LEAST_WEIGHT <= applies
    says_much = np.array([one.interest > 0 for one in proposals])
    kept = np.flatnonzero(is_invariant & (says_much | (weights >= _LEAST_WEIGHT)))
    return np.sort(kept[np.argsort(-weights[kept], kind="stable")[:_MOST_RULES]])


def _counted(proposal: Proposal, broken: int) -> Proposal:
    return proposal._replace(invariant=replace(proposal.invariant, broken=broken))


def _with_deadlines(
    proposals: list[Proposal], seen: Occurrences, at_end: Breaches
) -> list[Proposal]:
    """A deadline is a silence that cases outlast, and still mend the breach, no more often than
    they break the invariant for good."""
    events, times = seen.events, seen.events.times
    assert times is not None
    waits = np.where(seen.positions[1:] > 0, np.diff(times), 0.0)
    steps = np.flatnonzero(waits > 0)
    longest = float(waits.max(initial=0))
    if len(steps) > _MOST_SILENCES:  # The longest decide most deadlines.
        is_long = waits[steps] >= np.quantile(waits[steps], 1 - _MOST_SILENCES / 2 / len(steps))
        steps = steps[is_long | (seen.owners[steps] % (2 * len(steps) // _MOST_SILENCES) == 0)]
    for_good = at_end.where(seen.is_finished[at_end.moment])
    broken = np.bincount(for_good.rule, minlength=len(proposals))
    waiting = [
        i
        for i, one in enumerate(proposals)
        if one.invariant.needs_end and broken[i] * _LEAST_WEIGHT <= one.invariant.cases
    ]
    if not (waiting and len(steps)):
        return proposals
    moments = Moments.after(events, seen.owners[steps], seen.positions[steps].astype(np.int64) + 1)
    rules = [proposals[i].invariant.rule for i in waiting]
    for_a_while = Checker(rules, len(events.symbols)).at(moments)
    order_by_rule = np.argsort(for_a_while.rule.astype(np.int32), kind="stable")
    edges = np.searchsorted(for_a_while.rule[order_by_rule], np.arange(len(waiting) + 1))
    proposals = list(proposals)
    for k, i in enumerate(waiting):
        own = steps[for_a_while.moment[order_by_rule[edges[k] : edges[k + 1]]]]
        own = own[~np.isin(seen.owners[own], at_end.moment[at_end.rule == i])]
        silences = np.sort(seen.largest_in_case(own, waits[own]))[::-1]
        # With few silences to go by, only one longer than any in the log will do.
        is_known = len(silences) * _LEAST_WEIGHT > proposals[i].invariant.cases / _LEAST_WEIGHT
        silence = silences[min(broken[i], len(silences) // 1000)] if is_known else longest
        deadline = tails.duration_rounded_up(silence, silence)
        invariant = replace(proposals[i].invariant, deadline=deadline)
        proposals[i] = proposals[i]._replace(invariant=invariant)
    return proposals
