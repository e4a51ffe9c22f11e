"""What each invariant weighs, and the least score that is unusual.

An invariant that one ordinary case in n breaks weighs n, and a case's score is the sum over those
that it breaks. So the score is an inverse probability, which the rarest breach dominates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latchhmm.discover.breaches import Breaches
from latchhmm.discover.invariants.order import Followed, NotAfter, Preceded
from latchhmm.discover.mining import tails
from latchhmm.discover.mining.proposal import LEAST_WEIGHT, MOST_BROKEN, Proposal

FALSE_ALARMS = 0.01
"""The share of ordinary fresh cases that may be called unusual."""

_MOST_RULES = 4000
_ALIKE = 0.7  # the share of their breaches that two rules have in common, if they say one thing
_FEWEST_ALIKE = 5  # breaches, for that share to mean anything
_CASES_AT_ONCE = 4096
_ROUNDS = 2  # of discounting the unusual cases
_MANY_BREACHES = 6  # are as suspicious as a score at the threshold
_LEAST_SAY = 0.1  # of the strangest case, in a count of breaches
_BULK = np.linspace(0.8, 0.95, 16)  # the quantiles of the scores that predict the threshold
_FEWEST_LAWS = 10
_LAW_SUPPORT = 0.1  # the share of the cases to which a law of the whole process applies
_LAWS_OF_A_SLIP = 2  # how many it breaks
_MOST_NOISY = 0.25  # of all cases
_NEARLY_ALL = 0.9
_JUST_OVER = 1 + 1e-6


class Weighed(NamedTuple):
    kept: np.ndarray  # (kept,) ascending positions among the proposals
    weights: np.ndarray  # (kept,)
    threshold: float


def weigh(
    proposals: Sequence[Proposal], breaches: Breaches, n_cases: int, are_periods: bool
) -> Weighed:
    """Each proposal's invariant has the count of its `breaches` as `broken`."""
    broken = np.array([one.invariant.broken for one in proposals])
    ceilings = np.array([one.ceiling for one in proposals])
    stakes = np.array([one.stake for one in proposals]) / _n_alike(proposals, breaches)

    def weights_of(rules: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.minimum(stakes[rules] / np.maximum(counts, 1), ceilings[rules])

    kept = _strongest(proposals, weights_of(np.arange(len(proposals)), broken))
    case, rule, _ = breaches.where(np.isin(breaches.rule, kept))
    noise_level = _noise_level([proposals[i] for i in kept], n_cases)

    # Anomalies that resemble one another would make their own breaches look ordinary. So a case
    # that scores much, or breaks many rules at once, has less say in how often a rule is broken.
    # A limit on a quantity is exempt, since a quantity has a tail even with no anomalies.
    is_limit = np.isfinite(ceilings[rule])
    n_others = np.bincount(case, ~is_limit, n_cases)[case] - 1
    say = np.ones(len(rule))  # of each breach
    for _ in range(1 + _ROUNDS):
        counts = np.bincount(rule, say, len(proposals))
        # A fresh case is not among those that set the weights, so each is judged without itself.
        scores = np.bincount(case, weights_of(rule, counts[rule] - say), n_cases)
        threshold = _threshold(scores, noise_level)
        suspicion = (scores[case] / threshold) ** 2 + (n_others / _MANY_BREACHES) ** 2
        say = np.where(is_limit, 1.0, _LEAST_SAY + (1 - _LEAST_SAY) / (1 + suspicion))
    weights = weights_of(kept, counts[kept])

    if are_periods:
        # A restart brings hundreds of rare templates at once, and so raises the threshold. One
        # template that is new, has vanished or has surged as never before must still be enough.
        is_firm = weights >= _NEARLY_ALL * min(n_cases, tails.ceiling_at(tails.FAR[0]))
        is_unheard_of = is_firm & (broken[kept] == 0)
        weights[is_unheard_of] += threshold
    return Weighed(kept, weights, threshold)


def _n_alike(proposals: Sequence[Proposal], breaches: Breaches) -> np.ndarray:
    """(proposals,): invariants of order that the same cases break describe one variant of the
    process, which must count once. This is how many describe each one's, itself included."""
    is_compared = [
        one.invariant.topic == "order"
        and _FEWEST_ALIKE <= one.invariant.broken <= one.invariant.cases / LEAST_WEIGHT
        for one in proposals
    ]
    compared = np.flatnonzero(is_compared)
    case, rule, _ = breaches.where(np.isin(breaches.rule, compared))
    cases, rows = np.unique(case, return_inverse=True)
    columns = np.searchsorted(compared, rule)
    together = np.zeros((len(compared), len(compared)), np.float32)
    for start in range(0, len(cases), _CASES_AT_ONCE):
        some = slice(*np.searchsorted(rows, [start, start + _CASES_AT_ONCE]))
        breaks = np.zeros((rows[some][-1] - start + 1, len(compared)), np.float32)
        breaks[rows[some] - start, columns[some]] = 1
        together += breaks.T @ breaks
    either = np.add.outer(together.diagonal(), together.diagonal()) - together
    n_alike = np.ones(len(proposals))
    n_alike[compared] = (together >= _ALIKE * either).sum(axis=1)
    return n_alike


def _strongest(proposals: Sequence[Proposal], weights: np.ndarray) -> np.ndarray:
    """Their ascending positions."""
    is_invariant = np.array(
        [max(one.invariant.broken, 1) * LEAST_WEIGHT <= one.invariant.cases for one in proposals]
    )
    says_much = np.array([one.interest > 0 for one in proposals])
    kept = np.flatnonzero(is_invariant & (says_much | (weights >= LEAST_WEIGHT)))
    return np.sort(kept[np.argsort(-weights[kept], kind="stable")[:_MOST_RULES]])


def _noise_level(proposals: Sequence[Proposal], n_cases: int) -> float:
    """The score of a slip, such as a lost or misplaced event, or infinity if the log shows none.

    In a clean log, however varied, many laws of order have no exception. Where even the firmest
    third have a few, slips happen everywhere, and any breach as rare is likely to be one.
    But where the rates spread evenly over all that a law allows, the laws are only habits.
    """
    rates = [
        one.invariant.broken / one.invariant.cases
        for one in proposals
        if isinstance(one.invariant, Preceded | Followed | NotAfter)
        and one.invariant.cases >= _LAW_SUPPORT * n_cases
    ]
    if len(rates) < _FEWEST_LAWS:
        return np.inf
    firmest, median = np.quantile(rates, [1 / 3, 1 / 2]).tolist()
    return _LAWS_OF_A_SLIP / firmest if firmest and median < MOST_BROKEN / 4 else np.inf


def _threshold(scores: np.ndarray, noise_level: float) -> float:
    """From the score of each training case as a fresh case would get it.

    Fresh cases pass the 99th percentile one time in a hundred, whatever the log. But anomalies in
    training raise it. A score is an inverse probability, so in a clean log a tenth as many cases
    score ten times as much: where the bulk predicts a lower percentile, the excess is anomalies.
    """
    n_cases = len(scores)
    n_above = max(int(FALSE_ALARMS * (n_cases + 1)) - 1, 0)
    observed = np.sort(scores)[-1 - n_above] * _JUST_OVER
    predicted = float(np.median(np.quantile(scores, _BULK) * (1 - _BULK))) / FALSE_ALARMS
    if np.mean(scores >= noise_level) < _MOST_NOISY:
        predicted = min(predicted, noise_level)
    # What one case in a hundred does is never enough. In a short log, what none did is.
    lowest = min(_JUST_OVER / FALSE_ALARMS, _NEARLY_ALL * n_cases)
    return float(max(min(observed, predicted), lowest))
