"""Strong rules: each saves more nats than it takes to name it, beside all the others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.hmm import logistic
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.learner.ensemble import Ensemble, Limits
from latchhmm.latches.learner.splitting import Conjunction, saving

_ROOT = Conjunction()


def grow_stage(ensemble: Ensemble, features: np.ndarray) -> Ensemble:
    """Single tests of how far a case has got, which take a third of any limit at most."""
    limits, level = ensemble.limits, settings.STAGE_LEVEL
    ensemble = replace(ensemble, limits=Limits(*(np.floor(n / 3) for n in limits)))
    while len(ensemble.strong) < settings.MOST_STRONG:
        proposer = (ensemble := ensemble.rescaled()).proposer(level)
        found = [*proposer.children(_ROOT, proposer.scan(_ROOT, features), len(features))]
        if (grown := _added(ensemble, found, level, 2)) is ensemble:
            break
        ensemble = grown
    return replace(ensemble, limits=limits, n_stage=len(ensemble.strong))


def grow(ensemble: Ensemble, candidates: Candidates, level: float, control: Control) -> Ensemble:
    """Add rules while any pays `level` squared times its charge, and then revise them."""
    ensemble = ensemble.refitted() if ensemble.weak else ensemble
    n_scores, before = len(ensemble.scores), ensemble.strong

    def revised(ensemble: Ensemble, first: int, stop: int) -> Ensemble:
        for position in range(first, min(ensemble.n_stage + stop, len(ensemble.strong))):
            if n_scores <= settings.MOST_SCANNED_CLASSES and not should_stop(control):
                ensemble = _revised(ensemble, position, candidates, level)
        return ensemble

    while len(own := ensemble.own) < settings.MOST_STRONG + n_scores and not should_stop(control):
        control.progress(f"growing rules: {len(own)}", 0.4 * len(own) / (len(own) + 8))
        ensemble = ensemble.rescaled()
        found = ensemble.proposer(level).proposals(own[:2] + own[2:][-2:], is_thorough=True)
        grown = _added(
            ensemble,
            found,
            level,
            1 + len(own) + n_scores * (n_scores > settings.MOST_SCANNED_CLASSES),
        )
        if grown is ensemble:
            break
        ensemble = revised(grown, len(ensemble.strong), settings.FIRST_REVISED)
    if ensemble.strong == before:
        return ensemble
    ensemble = revised(_pruned(ensemble, level), ensemble.n_stage, settings.MOST_REVISED)
    return _pruned(ensemble, level)


def _added(ensemble: Ensemble, found: list[Conjunction], level: float, most: int) -> Ensemble:
    grown = ensemble
    for rule, penalty, _ in _picks(ensemble, found, level, most):
        if grown.limits.allow([*grown.strong, rule]):
            grown = grown.inserted(len(grown.strong), rule, penalty)
    return grown if grown is ensemble else grown.refitted()


def _picks(
    ensemble: Ensemble, found: list[Conjunction], level: float, most: int = 1
) -> Iterator[tuple[Conjunction, float, float]]:
    """Orthogonal least squares on the quadratic model of the loss. Each pick comes with a penalty
    that shrinks its weight by the share of its gain that may be luck, and with that gain."""
    found = [one for one in found if one.is_exception]
    if not (found := [one for one in found if ensemble.limits.allow([*ensemble.strong, one])]):
        return
    features, errors = ensemble.features, ensemble.errors
    columns = np.array([one.holds for one in found], np.float32)
    second = logistic.pooled(errors.second).astype(np.float32)
    weighted = [features * row for row in second]
    shared = np.array([part @ columns.T for part in weighted], float)
    known = np.array([part @ features.T for part in weighted], float)
    solved = logistic.inverse(known, ensemble.penalties) @ shared
    curvature = second @ columns.T
    own = curvature - (shared * solved).sum(axis=1)
    slope = errors.first.astype(np.float32) @ columns.T
    # The last fit stopped short of the optimum, and what the constant lacks is no rule's gain.
    lack = errors.first.sum(axis=1) / (second.sum(axis=1) + 1e-30)
    slope -= lack[:, None] * curvature
    charges, removed, best = np.array([one.charge for one in found]), list[np.ndarray](), 0.0
    # Of a test and its opposite, the rarer is the rule and the other is "all other cases".
    handicaps = settings.COMMON_CHARGE * ensemble.prevalence(columns)
    inflation = ensemble.inflation(columns)
    for _ in range(most):
        gains = _over_classes(saving(slope, own, ensemble.damping))
        is_paid = gains > level**2 * charges * inflation + handicaps
        worths = ensemble.price(level).worth(gains, charges + handicaps)
        k = int(np.argmax(np.where(is_paid, worths, -np.inf)))
        best = max(best, gains[k])
        if not is_paid[k] or gains[k] < best / 4:  # The next scan is likely to find better.
            return
        spread = np.maximum(own[:, k, None], 0) + ensemble.damping
        rule = found[k].inflated(float(min(inflation[k], 1)))
        luck = min(settings.LUCK * rule.hurdle / gains[k], 1.0) * (ensemble.teacher is None)
        yield rule, settings.LEAST_PENALTY + spread.mean() * luck, gains[k]
        overlap = second * columns[k] @ columns.T - (shared * solved[:, :, k, None]).sum(axis=1)
        overlap = overlap - sum(part * part[:, k, None] for part in removed)
        removed.append(overlap / np.sqrt(spread))
        slope, own = slope - overlap * slope[:, k, None] / spread, own - removed[-1] ** 2
        handicaps[k] = np.finfo(np.float32).max


def _revised(ensemble: Ensemble, position: int, candidates: Candidates, level: float) -> Ensemble:
    """With one rule replaced by a neighbour that does better beside the others: one with a test
    more, a test fewer, another test in one's place, or a better threshold."""
    rule = old = ensemble.strong[position]
    rest, binned = ensemble.without(position), ensemble.binned
    proposer = rest.proposer(level)
    promising = proposer.scan(_ROOT).leaders(2 * settings.PROMISING)
    for _ in range(settings.REVISIONS):
        near = binned.add(x for term in rule.terms for x in candidates.near(term.test.latch))
        parents = [rule.less(i) for i in range(len(rule.terms))]
        found = [rule, *(parent for parent in parents if parent.terms)]
        for parent in parents + [rule] * (len(rule.terms) < settings.MOST_TESTS):
            found += proposer.children(
                parent, proposer.scan(parent, np.union1d(promising, near)), 5
            )
        better = next(_picks(rest, found, level), (rule,))[0]
        if better.key == rule.key:
            break
        rule = better
    for i, term in enumerate(rule.terms):
        term = proposer.rounded(rule.less(i), term)
        rule = Conjunction((*rule.terms[:i], term, *rule.terms[i + 1 :]))
    for rule, penalty, gain in _picks(rest, [rule] * (rule.key != old.key), level):  # noqa: B020
        changed = rest.inserted(position, rule, penalty).refitted()
        saved = ensemble.errors.losses.sum() - changed.errors.losses.sum()
        slack = settings.ROUNDING_LOSS * (1 + gain * settings.SHARE_CHARGE)
        worth = proposer.price.worth
        if worth(gain + slack, rule.charge) > worth(gain - saved, old.charge):
            return changed
    return ensemble


def _pruned(ensemble: Ensemble, level: float) -> Ensemble:
    """Without the rules that later ones have made needless."""
    while ensemble.own and len(ensemble.scores) <= settings.MOST_SCANNED_CLASSES:
        curvature = logistic.slopes(ensemble.features, ensemble.errors, True).curvature
        variances = np.einsum("kii->ki", logistic.inverse(curvature, ensemble.penalties))
        gains = _over_classes(ensemble.coefficients.T**2 / variances / 2)[-len(ensemble.own) :]
        charges = level**2 * np.array([one.hurdle for one in ensemble.own])
        k = int(np.argmin(gains - charges))
        rest = ensemble.without(ensemble.n_stage + k)
        if rest.errors.losses.sum() - ensemble.errors.losses.sum() > charges[k]:
            break
        ensemble = rest
    return ensemble


def _over_classes(gains: np.ndarray) -> np.ndarray:
    """From (scores, rules). Each of many classes gains a little by luck."""
    if len(gains) == 1:
        return gains[0]
    paid = np.maximum(gains - settings.CLASS_CHARGE, 0).sum(axis=0) - 0.1 * len(gains)
    return (1 - 1 / len(gains)) * paid + settings.CLASS_CHARGE
