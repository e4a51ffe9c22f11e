"""Weak rules: many shrunk ones, which take up what the strong leave, under a lasso."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latchhmm.jit import kernel
from latchhmm.learning.control import Control
from latchhmm.learning.interrupts import should_stop
from latchhmm.learning.rules import settings
from latchhmm.learning.rules.ensemble import Ensemble
from latchhmm.learning.rules.splitting import Conjunction, saving

_SWEEPS = 2
_LARGEST_STEP = 1.0  # The quadratic model of a log-loss holds no further.


def grow(
    ensemble: Ensemble, level: float, control: Control, known: Sequence[Conjunction] = ()
) -> Ensemble:
    """Relax the lasso to `level`. `known` are rules that have helped on other data."""
    if known:
        ensemble = _descended(_added(ensemble, known, level), level, 2)
    for turn in range(settings.SCANS_PER_LEVEL):
        ensemble = _descended(ensemble, level, 1)
        parents, before = ensemble.own[turn :: settings.SCANS_PER_LEVEL][:3], len(ensemble.weak)
        ensemble = _added(ensemble, ensemble.proposer(level).proposals(parents), level)
        if len(ensemble.weak) < before + settings.STUMPS // 2 or should_stop(control):
            break
    return _descended(ensemble, level, 2)


def _hurdle(rule: Conjunction, level: float) -> float:
    """The z-score under which its weight stays 0."""
    return level * (2 * rule.charge) ** 0.5


def _added(ensemble: Ensemble, found: Sequence[Conjunction], level: float) -> Ensemble:
    """With those that would not stay at 0."""
    known, weak = {one.key for one in ensemble.rules}, list(ensemble.weak)
    if not (found := [one for one in found if one.key not in known]):
        return ensemble
    columns, errors = np.array([one.holds for one in found], np.float32), ensemble.errors
    first, second = (part.astype(np.float32) @ columns.T for part in errors[1:])
    spread = second * (1 - second / errors.second.sum(axis=1, keepdims=True))
    excess = np.sqrt(2 * saving(first, spread, ensemble.damping)).max(axis=0) / [
        _hurdle(x, level) for x in found
    ]
    for k in np.argsort(-excess.round(3), kind="stable")[: np.count_nonzero(excess > 1)].tolist():
        is_allowed = ensemble.limits.allow([*ensemble.strong, *weak, found[k]])
        weak += [found[k]] * (is_allowed and len(weak) < settings.MOST_WEAK)
    coefficients = np.pad(ensemble.coefficients, ((0, len(weak) - len(ensemble.weak)), (0, 0)))
    return replace(ensemble, weak=tuple(weak), coefficients=coefficients)


def _descended(ensemble: Ensemble, level: float, n_steps: int) -> Ensemble:
    """By coordinate descent on quadratic models of the loss, and without the rules left at 0."""
    rows = [np.flatnonzero(row).astype(np.int32) for row in ensemble.given[1:]]
    rows += [one.rows for one in ensemble.rules]
    offsets, members = (
        np.cumsum([0, *map(len, rows)]),
        np.concatenate([np.zeros(0, np.int32), *rows]),
    )
    listed = [(0.0, penalty, 0.0) for penalty in ensemble.penalties[1:]]
    listed += [(_hurdle(one, level), 0.0, settings.RIDGE) for one in ensemble.weak]
    penalties, coefficients = np.array(listed).reshape(-1, 3), ensemble.coefficients.copy()
    # Every class moves at once, and what one gains another loses.
    caution = 1.0 if len(ensemble.scores) == 1 else 1 + 2 / len(ensemble.scores)
    for _ in range(n_steps):
        (_, first, second), scores = ensemble.errors, ensemble.scores.copy()
        _descend(
            offsets,
            members,
            first.copy(),
            second.copy(),
            penalties,
            caution,
            ensemble.damping,
            coefficients,
            scores,
        )
        ensemble = replace(ensemble, scores=scores)
    n_strong = len(ensemble.penalties)
    kept = np.flatnonzero(coefficients[n_strong:].any(axis=1))
    coefficients = coefficients[np.append(np.arange(n_strong), n_strong + kept)]
    return replace(ensemble, weak=tuple(ensemble.weak[k] for k in kept), coefficients=coefficients)


@kernel
def _descend(
    offsets: np.ndarray,
    members: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    penalties: np.ndarray,
    caution: float,
    damping: float,
    coefficients: np.ndarray,
    scores: np.ndarray,
) -> None:
    """`penalties[j]` is rule j's hurdle, a penalty on its squared weight, and another as a share of
    its curvature. The bias moves against each weight, so a common rule converges as a rare one."""
    for k in range(len(scores)):
        first, second, score = firsts[k], seconds[k], scores[k]
        slope, total = 0.0, 1e-9
        for i in range(len(first)):
            slope += first[i]
            total += second[i]
        shift = max(min(-slope / (caution * total + damping), _LARGEST_STEP), -_LARGEST_STEP)
        for sweep in range(_SWEEPS):
            for j in range(len(penalties)):
                old, rows = coefficients[j + 1, k], members[offsets[j] : offsets[j + 1]]
                if sweep and old == 0:
                    continue
                slope, own = 0.0, 0.0
                for i in rows:
                    slope += first[np.uint32(i)]
                    own += second[np.uint32(i)]
                share = own / total
                spread = own * (1 - share)
                pull = (caution * spread + damping) * old - slope - caution * own * shift
                size = max(abs(pull) - penalties[j, 0] * np.sqrt(spread + damping), 0.0)
                size /= (caution + penalties[j, 2]) * spread + damping + penalties[j, 1]
                step = max(min((size if pull > 0 else -size) - old, _LARGEST_STEP), -_LARGEST_STEP)
                if step != 0:
                    coefficients[j + 1, k] += step
                    shift -= step * share
                    for i in rows:
                        first[np.uint32(i)] += caution * step * second[np.uint32(i)]
                        score[np.uint32(i)] += step
        coefficients[0, k] += shift
        for i in range(len(score)):
            score[i] += shift
