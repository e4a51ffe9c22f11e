"""From a log with no labels to a detector: propose invariants, count their breaches, weigh them."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from latchhmm.data.events import NEW_EVENT
from latchhmm.discover.breaches import Checker, settled
from latchhmm.discover.cases import Cases
from latchhmm.discover.dependencies import Dependency, as_invariants, find_dependencies
from latchhmm.discover.detector import Detector, Learnt
from latchhmm.discover.listing import most_telling
from latchhmm.discover.mining import columns, counts, order, times
from latchhmm.discover.mining.deadlines import with_deadlines
from latchhmm.discover.mining.occurrences import Occurrences
from latchhmm.discover.mining.proposal import Proposal
from latchhmm.discover.weights import weigh
from latchhmm.errors import InputError, warn
from latchhmm.latches.rules import Rule
from latchhmm.words import counted

_MOST_CASES, _MOST_EVENTS = 100_000, 2_000_000  # Of a larger log, a sample is learnt from.
_FEWEST_CASES = 5
_FEWEST_SAMPLED = 500  # cases, however long they are
_CASES_FOR_THRESHOLD = 100
_MOST_SYMBOLS = 2000  # Rarer events count as new.
_RULES_OF_A_SLIP = 3  # One event out of place breaks about so many invariants of order.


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
        proposals = with_deadlines(proposals, seen, breaches)
    invariants = [one.invariant for one in proposals]
    breaches = settled(breaches, invariants, seen.is_finished, cases.silence)
    broken = np.bincount(breaches.rule, minlength=len(proposals)).tolist()
    proposals = [
        one._replace(invariant=replace(one.invariant, broken=n))
        for one, n in zip(proposals, broken, strict=True)
    ]

    are_periods = bool(cases.schema.window)
    kept, weights, threshold = weigh(proposals, breaches, len(cases), are_periods)
    proposals = [proposals[i] for i in kept]
    breaches = breaches.where(np.isin(breaches.rule, kept))
    listed = most_telling(proposals, breaches._replace(rule=np.searchsorted(kept, breaches.rule)))
    learnt = Learnt(
        invariants=[one.invariant for one in proposals],
        listed=listed,
        dependencies=dependencies,
        threshold=threshold,
        n_cases=len(cases),
        share_a_clock=share_a_clock,
        are_periods=are_periods,
    )
    return Detector.of(cases.events.symbols, learnt, weights)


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
    yield from times.of_times(seen)
    yield from columns.of_columns(seen, cases.schema.question.id_columns)


def _distinct(proposals: Iterator[Proposal]) -> list[Proposal]:
    """The first of each rule, if it could ever weigh anything."""
    by_rule: dict[Rule, Proposal] = {}
    for one in proposals:
        if one.interest or min(one.stake, one.ceiling) >= 1:
            by_rule.setdefault(one.invariant.rule, one)
    return list(by_rule.values())
