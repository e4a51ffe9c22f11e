"""Weak rules: many shrunk ones, which take up what the strong leave, under a lasso."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.conjunctions import Conjunction, Term
from latchhmm.latches.learner.ensemble import Ensemble
from latchhmm.latches.learner.splitting import saving
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Event


def grow(
    ensemble: Ensemble, level: float, control: Control, known: Sequence[Conjunction] = ()
) -> Ensemble:
    """Relax the lasso to `level`. `known` are rules that have helped on other data."""
    if known:
        ensemble = _descended(_added(ensemble, known, level), level, 2)
    for turn in range(settings.SCANS_PER_LEVEL):
        ensemble = _descended(ensemble, level, 1)
        parents = [*ensemble.own[turn % 3 :: 3][:3], *_early(ensemble)]
        before = len(ensemble.weak)
        ensemble = _added(ensemble, ensemble.proposer(level).proposals(parents), level)
        if len(ensemble.weak) < before + settings.STUMPS // 2 or should_stop(control):
            break
    return _descended(ensemble, level, 2)


def _early(ensemble: Ensemble) -> list[Conjunction]:
    """The first few events of a case. What is known from the start says most then, and less and
    less as events take over, so its rules are worth trying under these."""
    if ensemble.examples.question.judged != "every step":
        return []
    seen = ensemble.examples.moments.seen
    terms = (
        Term(Test(Latch(Event()), Comparison(">=", n), False), seen < n, settings.JOIN_PENALTY)
        for n in settings.EARLY_STAGES
    )
    return [Conjunction((term,)) for term in terms if not term.holds.all()]


def _least_z(rule: Conjunction, level: float) -> float:
    """The z-score under which its weight stays 0."""
    return level * (2 * rule.inflated_penalty) ** 0.5


def _added(ensemble: Ensemble, found: Sequence[Conjunction], level: float) -> Ensemble:
    """With those that would not stay at 0."""
    known = {one.partition for one in ensemble.rules}
    plainest = {one.partition: one for one in sorted(found, key=lambda one: -one.penalty)}
    found = [one for one in plainest.values() if one.partition not in known]
    if not found:
        return ensemble
    columns = np.array([one.holds for one in found], np.float32)
    inflations = ensemble.inflation(columns).tolist()
    found = [one.inflated(by) for one, by in zip(found, inflations, strict=True)]
    errors = ensemble.errors
    first, second = (part.astype(np.float32) @ columns.T for part in (errors.first, errors.second))
    spread = second * (1 - second / errors.second.sum(axis=1, keepdims=True))
    z = np.sqrt(2 * saving(first, spread, ensemble.damping)).max(axis=0)
    excess = z / [_least_z(one, level) for one in found]
    excess[ensemble.repeats_a_finding(columns)] = 0
    weak = list(ensemble.weak)
    for k in np.argsort(-excess.round(3), kind="stable")[: np.count_nonzero(excess > 1)].tolist():
        has_room = len(weak) < settings.MOST_WEAK
        if has_room and ensemble.limits.allow([*ensemble.strong, *weak, found[k]]):
            weak.append(found[k])
    coefficients = np.pad(ensemble.coefficients, ((0, len(weak) - len(ensemble.weak)), (0, 0)))
    return replace(ensemble, weak=tuple(weak), coefficients=coefficients)


def _descended(ensemble: Ensemble, level: float, n_steps: int) -> Ensemble:
    """And without the rules that are left at 0."""
    ensemble = ensemble.descended([_least_z(one, level) for one in ensemble.weak], n_steps)
    of_strong, of_weak = np.split(ensemble.coefficients, [len(ensemble.ridges)])
    kept = np.flatnonzero(of_weak.any(axis=1))
    coefficients = np.concatenate([of_strong, of_weak[kept]])
    return replace(ensemble, weak=tuple(ensemble.weak[k] for k in kept), coefficients=coefficients)
