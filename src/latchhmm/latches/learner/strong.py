"""Strong rules: each saves more nats than it takes to name it, beside all the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.hmm import logistic
from latchhmm.latches.learner import neighbours, settings
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.learner.conjunctions import ALWAYS, Conjunction, distinct
from latchhmm.latches.learner.ensemble import UNLIMITED, Ensemble, Limits
from latchhmm.latches.learner.splitting import saving


class _Pick(NamedTuple):
    rule: Conjunction
    ridge: float  # shrinks its weight by the share of its gain that may be luck
    gain: float


def grow_stage(ensemble: Ensemble, features: np.ndarray) -> Ensemble:
    """Single tests of how far a case has got, which take a third of any limit at most."""
    limits = ensemble.limits
    ensemble = replace(ensemble, limits=Limits(*(np.floor(n / 3) for n in limits)))
    while len(ensemble.strong) < settings.MOST_STRONG:
        ensemble = ensemble.rescaled()
        proposer = ensemble.proposer(settings.STAGE_LEVEL)
        found = list(proposer.children(ALWAYS, proposer.scan(ALWAYS, features), len(features)))
        grown = _added(ensemble, found, settings.STAGE_LEVEL, 2)
        if grown is ensemble:
            break
        ensemble = grown
    return replace(ensemble, limits=limits, n_fixed=len(ensemble.strong))


def with_best_of(ensemble: Ensemble, rules: list[Conjunction]) -> Ensemble:
    """These are few, so each needs to save as little as a test of the stage does."""
    while (grown := _added(ensemble, rules, settings.STAGE_LEVEL, 4)) is not ensemble:
        ensemble = grown
    return ensemble


def grow(ensemble: Ensemble, candidates: Candidates, level: float, control: Control) -> Ensemble:
    """Add rules while any saves `level` squared times its penalty, and then revise them."""
    if ensemble.weak:
        ensemble = ensemble.refitted()
    before = ensemble.strong
    n_scores = len(ensemble.scores)
    has_many_classes = n_scores > settings.MOST_SCANNED_CLASSES

    def revised(ensemble: Ensemble, start: int, stop: int) -> Ensemble:
        for position in range(start, min(stop, len(ensemble.own))):
            if not (has_many_classes or should_stop(control)):
                ensemble = _revised(ensemble, ensemble.n_fixed + position, candidates, level)
        return ensemble

    while len(own := ensemble.own) < settings.MOST_STRONG + n_scores and not should_stop(control):
        control.progress(f"growing rules: {len(own)}", 0.4 * len(own) / (len(own) + 8))
        ensemble = ensemble.rescaled()
        first_and_latest = own[:2] + own[2:][-2:]
        found = ensemble.proposer(level).proposals(first_and_latest, is_thorough=True)
        most = 1 + len(own) + (n_scores if has_many_classes else 0)
        grown = _added(ensemble, found, level, most)
        if grown is ensemble:
            break
        ensemble = revised(grown, len(own), settings.FIRST_REVISED)
    if ensemble.strong == before:
        return ensemble
    ensemble = revised(pruned(ensemble, level), 0, settings.MOST_REVISED)
    return pruned(ensemble, level)


def swapped(ensemble: Ensemble, level: float, control: Control) -> Ensemble:
    """Under a limit, the rules that came first need not be the best together."""
    for _ in range(settings.SWAPS):
        if should_stop(control) or len(ensemble.scores) > settings.MOST_SCANNED_CLASSES:
            break
        found = ensemble.proposer(level).proposals(ensemble.own, is_thorough=True)
        other = _added(replace(ensemble, limits=UNLIMITED), found, level, settings.MOST_SWAPPED)
        while not ensemble.limits.allow(other.strong):
            other = other.without(other.n_fixed + _least_needed(other, level))
        if other.errors.losses.sum() > ensemble.errors.losses.sum() - settings.LEAST_SWAP_GAIN:
            break
        ensemble = replace(other, limits=ensemble.limits)
    return ensemble


def with_fixed(ensemble: Ensemble, rules: Sequence[Conjunction], shrinkage: float) -> Ensemble:
    """With rules that are never revised or dropped, after the stage's. Each starts with a
    ridge of `shrinkage` times its curvature."""
    second = ensemble.errors.second.mean(axis=0)
    known = {one.key for one in ensemble.strong[: ensemble.n_fixed]}
    for rule in distinct(one for one in rules if one.key not in known):
        curvature = second @ rule.holds
        spread = curvature * (1 - curvature / (second.sum() + 1e-30))
        ensemble = ensemble.inserted(
            ensemble.n_fixed, rule, settings.LEAST_RIDGE + shrinkage * spread
        )
        ensemble = replace(ensemble, n_fixed=ensemble.n_fixed + 1)
    return ensemble.refitted()


def with_findings(ensemble: Ensemble, findings: Sequence[Conjunction]) -> Ensemble:
    """Without its weak rules, and those of its own that the findings repeat or make needless."""
    ensemble = replace(ensemble, findings=tuple(findings))
    is_repeat = ensemble.repeats_a_finding(ensemble.features[len(ensemble.given) :])
    if ensemble.is_faultless:  # What little a rule adds to a finding is then exactly right.
        is_repeat[:] = False
    repeats = [k for k in np.flatnonzero(is_repeat).tolist() if k >= ensemble.n_fixed]
    return pruned(with_fixed(ensemble.without(*repeats), findings, settings.FINDING_SHRINKAGE), 1.0)


def _added(ensemble: Ensemble, found: list[Conjunction], level: float, most: int) -> Ensemble:
    grown = ensemble
    for pick in _picks(ensemble, found, level, most):
        if grown.limits.allow([*grown.strong, pick.rule]):
            grown = grown.inserted(len(grown.strong), pick.rule, pick.ridge)
    return grown if grown is ensemble else grown.refitted()


def _picks(
    ensemble: Ensemble, found: list[Conjunction], level: float, most: int = 1
) -> Iterator[_Pick]:
    """Orthogonal least squares on the quadratic model of the loss."""
    known = {one.partition for one in ensemble.strong}
    found = [
        one
        for one in found
        if one.partition not in known
        and one.is_exception(ensemble.frequencies)
        and ensemble.limits.allow([*ensemble.strong, one])
    ]
    if not found:
        return
    features, errors = ensemble.features, ensemble.errors
    columns = np.array([one.holds for one in found], np.float32)
    second = logistic.pooled(errors.second).astype(np.float32)
    weighted = [features * row for row in second]
    shared = np.array([part @ columns.T for part in weighted], float)
    of_model = np.array([part @ features.T for part in weighted], float)
    solved = logistic.inverse(of_model, ensemble.ridges) @ shared
    curvature = second @ columns.T
    own = curvature - (shared * solved).sum(axis=1)  # what the model's features do not explain
    slope = errors.first.astype(np.float32) @ columns.T
    # The last fit stopped short of the optimum, and what the constant lacks is no rule's gain.
    lack = errors.first.sum(axis=1) / (second.sum(axis=1) + 1e-30)
    slope -= lack[:, None] * curvature
    penalties = np.array([one.penalty for one in found])
    # Of a test and its opposite, the rarer is the rule and the other is "all other cases".
    for_being_common = settings.COMMON_PENALTY * (columns @ ensemble.frequencies)
    inflation = ensemble.inflation(columns)
    least_gains = level**2 * penalties * inflation + for_being_common
    removed: list[np.ndarray] = []
    best = 0.0
    for _ in range(most):
        gains = _over_classes(saving(slope, own, ensemble.damping))
        is_enough = gains > least_gains
        worths = ensemble.price(level).worth(gains, penalties + for_being_common)
        k = int(np.argmax(np.where(is_enough, worths, -np.inf)))
        best = max(best, gains[k])
        if not is_enough[k] or gains[k] < best / 4:  # The next scan is likely to find better.
            return
        spread = np.maximum(own[:, k, None], 0) + ensemble.damping
        rule = found[k].inflated(float(min(inflation[k], 1)))
        luck = 0.0
        if ensemble.teacher is None:
            luck = min(settings.LUCK * rule.inflated_penalty / gains[k], 1.0)
        yield _Pick(rule, settings.LEAST_RIDGE + spread.mean() * luck, gains[k])

        overlap = second * columns[k] @ columns.T - (shared * solved[:, :, k, None]).sum(axis=1)
        overlap = overlap - sum(part * part[:, k, None] for part in removed)
        removed.append(overlap / np.sqrt(spread))
        slope = slope - overlap * slope[:, k, None] / spread
        own = own - removed[-1] ** 2
        least_gains[[one.partition == rule.partition for one in found]] = np.inf


def _revised(ensemble: Ensemble, position: int, candidates: Candidates, level: float) -> Ensemble:
    """With one rule replaced by a neighbour that does better beside the others: one with a test
    more, a test fewer, another test in one's place, or a better threshold."""
    rule = old = ensemble.strong[position]
    rest = ensemble.without(position)
    proposer = rest.proposer(level)
    promising = proposer.scan(ALWAYS).leaders(2 * settings.PROMISING)
    for _ in range(settings.REVISIONS):
        near = rest.binned.add(
            x for term in rule.terms for x in neighbours.near(term.test.latch, candidates)
        )
        features = np.union1d(promising, near)
        parents = [rule.less(i) for i in range(len(rule.terms))]
        found = [rule, *(parent for parent in parents if parent.terms)]
        if len(rule.terms) < settings.MOST_TESTS:
            parents.append(rule)
        for parent in parents:
            found += proposer.children(parent, proposer.scan(parent, features), 5)
        better = next(_picks(rest, found, level), None)
        if better is None or better.rule.key == rule.key:
            break
        rule = better.rule
    for i, term in enumerate(rule.terms):
        rule = rule.with_term(i, proposer.rounded(rule.less(i), term))
    if rule.key == old.key or (pick := next(_picks(rest, [rule], level), None)) is None:
        return ensemble
    changed = rest.inserted(position, pick.rule, pick.ridge).refitted()
    saved = ensemble.errors.losses.sum() - changed.errors.losses.sum()
    slack = settings.ROUNDING_LOSS * (1 + pick.gain * settings.SHARE_PENALTY)
    worth = proposer.price.worth
    is_better = worth(pick.gain + slack, rule.penalty) > worth(pick.gain - saved, old.penalty)
    return changed if is_better else ensemble


def pruned(ensemble: Ensemble, level: float) -> Ensemble:
    """Without the rules that later ones have made needless."""
    while ensemble.own and len(ensemble.scores) <= settings.MOST_SCANNED_CLASSES:
        k = _least_needed(ensemble, level)
        rest = ensemble.without(ensemble.n_fixed + k)
        lost = rest.errors.losses.sum() - ensemble.errors.losses.sum()
        if lost > level**2 * ensemble.own[k].inflated_penalty:
            break
        ensemble = rest
    return ensemble


def _least_needed(ensemble: Ensemble, level: float) -> int:
    """Of its own rules, the one that saves least beyond its penalty, beside the others."""
    curvature = logistic.slopes(ensemble.features, ensemble.errors, True).curvature
    variances = np.einsum("kii->ki", logistic.inverse(curvature, ensemble.ridges))
    gains = _over_classes(ensemble.coefficients.T**2 / variances / 2)[-len(ensemble.own) :]
    penalties = np.array([one.inflated_penalty for one in ensemble.own])
    return int(np.argmin(ensemble.price(level).worth(gains, penalties)))


def _over_classes(gains: np.ndarray) -> np.ndarray:
    """From (scores, rules). Each of many classes gains a little by luck."""
    if len(gains) == 1:
        return gains[0]
    beyond_luck = np.maximum(gains - settings.CLASS_PENALTY, 0).sum(axis=0) - 0.1 * len(gains)
    return (1 - 1 / len(gains)) * beyond_luck + settings.CLASS_PENALTY
