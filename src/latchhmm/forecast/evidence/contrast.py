"""Whether the rows that a rule picks differ from the others by more than chance. Plain arrays.

It is a likelihood-ratio test within strata and given earlier rules. Where rows are not
independent, the statistic is divided by their design effect, as Rao and Scott do.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latchhmm.forecast.evidence.significance import t_as_normal

_RIDGE = 0.1  # keeps the log-odds of a faultless rule or stratum finite
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 25, 2.0, 0.02  # of Newton's method, in log-odds
_MOST_IN_A_STRETCH = 0.2  # of the evidence
_IN_SPELLS = 2.0  # standard errors
_TINY = 1e-12


class Units(NamedTuple):
    """Rows that may share more than the rule explains: a customer's, say, or a day's."""

    of: np.ndarray  # (rows,) numbered from 0
    # (rows,) from 0 to 1, if the units are the values of a number. A smooth trend along it is an
    # effect of the number, and no sign of dependence.
    rank: np.ndarray | None = None


class Stretches(NamedTuple):
    """Whole cases that began at about the same time, and are compared with one another. Each is
    (rows,), numbered from 0."""

    long: np.ndarray
    short: np.ndarray  # parts of those, with about two cases each


class Sampling(NamedTuple):
    """How the rows came about. Arrays are (rows,), and keys are numbered from 0."""

    strata: np.ndarray  # rows are compared within these
    weights: np.ndarray  # the independent copies that each row stands for
    cases: np.ndarray | None = None  # the rows of one are not independent
    units: tuple[Units, ...] = ()
    stretches: Stretches | None = None


class Contrast(NamedTuple):
    z: float  # in standard deviations; positive where the rule's rows have more

    @property
    def p_value(self) -> float:
        """Two-sided."""
        return math.erfc(abs(self.z) / math.sqrt(2))


def dense(keys: np.ndarray) -> np.ndarray:
    """The same partition, numbered from 0."""
    return np.unique(keys, return_inverse=True)[1]


class Null:
    """What the strata and the `given` (rules, rows) say of the values, to test further rules by.

    Numbers are judged by the ranks of their errors, so that a few huge ones decide nothing.
    `scores` is what the given rules add to each row's log-odds, or to its number.
    """

    def __init__(
        self, values: np.ndarray, sampling: Sampling, given: np.ndarray | None = None
    ) -> None:
        self.sampling, self._is_share = sampling, values.dtype == bool
        self._given = np.zeros((0, len(values))) if given is None else np.asarray(given, float)
        weights = sampling.weights
        if self._is_share:
            constants, slopes = _logistic(values, sampling.strata, self._given, weights)
            self.scores = slopes @ self._given
            self._logits = constants[sampling.strata] + self.scores
            expected = _expit(self._logits)
            self._errors = values - expected
            self._variances = expected * (1 - expected)
            self._projection = _Projection(sampling.strata, self._given, weights * self._variances)
        else:
            self._projection = _Projection(sampling.strata, self._given, weights)
            self.scores = self._projection.slopes(values) @ self._given / (values.std() or 1.0)
            errors = self._projection.residual(values) / (values.std() or 1.0)
            self._errors = self._projection.residual(_ranks(errors.round(9), weights))
            spread = np.average(self._errors**2, weights=weights)
            self._variances = np.full(len(values), spread + _TINY)
        sizes = np.bincount(sampling.strata, weights)
        self._small_strata = (sizes / np.maximum(sizes - 1, 0.5))[sampling.strata].clip(min=1)

    def test(
        self, holds: np.ndarray, units: Sequence[Units] = (), in_stretches: bool = True
    ) -> Contrast:
        """`units` count beside those of the sampling."""
        sampling, weights, variances = self.sampling, self.sampling.weights, self._variances
        unexplained = self._projection.residual(holds.astype(float))
        if in_stretches and sampling.stretches is not None:
            unexplained = self._beside_neighbours(unexplained, sampling.stretches)
        information = weights * variances * unexplained**2
        score, variance = float(weights * unexplained @ self._errors), float(information.sum())
        if variance < 1e-6 * variances.mean():
            return Contrast(0.0)

        errors = self._errors - variances * unexplained * score / variance  # given the rule too
        base = float(information @ self._small_strata) / variance
        if not self._is_share:  # The rule's rows may vary more than the others.
            base *= max(float(weights @ (unexplained * errors) ** 2) / variance, 1.0)
        spread = _Spread(unexplained, errors, variances, weights)
        by_cases = 1.0 if sampling.cases is None else spread.design_effect(Units(sampling.cases))[0]
        effects = [(by_cases, math.inf)]
        for one in (*sampling.units, *units):
            effect, freedom = spread.design_effect(one)
            if effect > by_cases:  # Satterthwaite: only the excess is known roughly.
                effects.append((effect, freedom * (effect / (effect - by_cases)) ** 2))

        if self._is_share:
            correction = 0.5 * max(effect for effect, _ in effects)  # for continuity
            reduced = math.copysign(max(abs(score) - correction, 0.0), score)
            statistic = self._deviance(unexplained, reduced)
        else:
            statistic = score**2 / variance
        z = min(t_as_normal(statistic / (base * effect), freedom) for effect, freedom in effects)
        return Contrast(math.copysign(z, score))

    def _beside_neighbours(self, column: np.ndarray, stretches: Stretches) -> np.ndarray:
        """Less its mean over the other cases of a row's stretch. Where the rule and the outcome
        both come in spells, each spell's two ends lie inside long stretches and would add up to
        evidence. The short ones avoid that, at the cost of half of all evidence."""
        in_spells = all(self._comes_in_spells(one, stretches) for one in (column, self._errors))
        keys = stretches.short if in_spells else stretches.long
        column = column - self._mean_of_others(column, keys)
        # A rule that varies mostly within one stretch began there, as anything else may have.
        information = np.bincount(keys, self.sampling.weights * self._variances * column**2)
        most = max(_MOST_IN_A_STRETCH, 3 / len(information)) * information.sum()
        return np.where(information[keys] > most, 0.0, column)

    def _comes_in_spells(self, column: np.ndarray, stretches: Stretches) -> bool:
        """Whether the cases of a long stretch are alike in it. Its mean is about 0."""
        products = self.sampling.weights * column * self._mean_of_others(column, stretches.long)
        totals = np.bincount(stretches.short, products)
        return bool(totals.sum() > _IN_SPELLS * np.sqrt(totals @ totals))

    def _mean_of_others(self, column: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Over the other cases with a row's key. Its own case's later rows would tell its end."""
        cases = self.sampling.cases

        def of_others(terms: np.ndarray) -> np.ndarray:
            if cases is None:
                return np.bincount(keys, terms)[keys] - terms / self.sampling.weights
            return np.bincount(keys, terms)[keys] - np.bincount(cases, terms)[cases]

        weights = self.sampling.weights * self._variances
        sizes = of_others(weights)
        return np.where(sizes > 1e-9, of_others(weights * column) / np.maximum(sizes, 1e-9), 0.0)

    def _deviance(self, column: np.ndarray, score: float) -> float:
        """Twice the log-likelihood that a weight on the column gains, were this its score. Unlike
        the squared score, it has the right tail where the outcome or the rule is rare."""
        weights, logits = self.sampling.weights, self._logits
        expected = _expit(logits)
        target = score + weights * column @ expected
        slope, low, high = 0.0, -50.0, 50.0
        for _ in range(_MOST_STEPS):
            gap = target - weights * column @ expected
            step = gap / (weights * column**2 @ (expected * (1 - expected)) + _TINY)
            if gap * step < _SETTLED / 10:
                break
            low, high = (slope, high) if gap > 0 else (low, slope)
            slope += min(max(step, -2 * _LONGEST_STEP), 2 * _LONGEST_STEP)
            if not low < slope < high:
                slope = (low + high) / 2
            expected = _expit(logits + slope * column)
        moved = np.log1p(np.exp(np.minimum(logits + slope * column, 700))) - np.log1p(
            np.exp(logits)
        )
        return max(2 * (slope * target - float(weights @ moved)), 0.0)


class _Projection:
    """Weighted least squares on the strata and on some (columns, rows)."""

    def __init__(self, strata: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
        self._strata, self._weights = strata, weights
        self._sizes = np.bincount(strata, weights) + _TINY**2
        self._columns = np.reshape([self._centred(column) for column in columns], columns.shape)
        self._inverse = np.linalg.pinv(self._columns * weights @ self._columns.T, 1e-10, True)

    def residual(self, column: np.ndarray) -> np.ndarray:
        return self._centred(column) - self.slopes(column) @ self._columns

    def slopes(self, column: np.ndarray) -> np.ndarray:
        return self._inverse @ (self._columns @ (self._weights * column))

    def _centred(self, column: np.ndarray) -> np.ndarray:
        means = np.bincount(self._strata, self._weights * column) / self._sizes
        return column - means[self._strata]


class _Spread(NamedTuple):
    """The terms of a score. Each is (rows,)."""

    column: np.ndarray
    errors: np.ndarray
    variances: np.ndarray
    weights: np.ndarray

    def design_effect(self, units: Units) -> tuple[float, float]:
        """The factor by which the units widen the score's variance, and its degrees of freedom.

        It is the larger of two estimates. The sandwich assumes nothing, but sees no spread in a
        rule that holds in a few units. One correlation for all the units does.
        """
        errors, n_fitted = self.errors, 2
        if units.rank is not None:
            basis = np.array([np.ones(len(errors)), self.column, units.rank, units.rank**2])
            curvature = basis * (self.weights * self.variances) @ basis.T
            trend = np.linalg.pinv(curvature, 1e-10, True) @ (basis @ (self.weights * errors))
            errors, n_fitted = errors - self.variances * (trend @ basis), len(basis)
        errors = errors * np.sqrt(self.weights)
        deviations = np.sqrt(self.variances * self.weights)

        def cross(terms: np.ndarray) -> float:
            """The products of two rows of one unit, relative to the rows' own squares."""
            totals = np.bincount(units.of, terms)
            return float(totals @ totals) / (float(terms @ terms) + _TINY**2) - 1

        correlation = min(max(cross(errors), 0.0) / max(cross(deviations), _TINY), 1.0)
        excess = max(cross(self.column * errors), correlation * cross(self.column * deviations), 0)
        return 1 + excess, max(int(units.of.max()) + 1 - n_fitted, 1)


def _logistic(
    values: np.ndarray, strata: np.ndarray, given: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression by Newton's method: each stratum's log-odds, and each given rule's."""
    share = (weights @ values + 0.5) / (weights.sum() + 1)
    totals, sizes = np.bincount(strata, weights * values), np.bincount(strata, weights)
    start = np.log((totals + share) / (sizes - totals + 1 - share))
    if not len(given):
        return start, np.zeros(0)
    rows, weights = _merged([values, strata, *given], weights)
    values, strata, given = values[rows], strata[rows], given[:, rows]
    centre = math.log(share / (1 - share))
    constants, slopes = start - centre, np.zeros(len(given))
    ridge = _RIDGE * min(4 * share * (1 - share), 1.0)
    for _ in range(_MOST_STEPS):
        expected = _expit(centre + constants[strata] + slopes @ given)
        errors, curvature = weights * (values - expected), weights * expected * (1 - expected)
        weighted = given * curvature
        own = np.bincount(strata, curvature) + ridge
        own_slope = np.bincount(strata, errors) - ridge * constants
        shared = np.array([np.bincount(strata, row) for row in weighted])
        hessian = weighted @ given.T - shared / own @ shared.T + ridge * np.eye(len(given))
        gradient = given @ errors - ridge * slopes - shared @ (own_slope / own)
        step = np.linalg.solve(hessian, gradient)
        step *= _LONGEST_STEP / max(abs(step).max(), _LONGEST_STEP)
        own_step = np.clip((own_slope - step @ shared) / own, -_LONGEST_STEP, _LONGEST_STEP)
        slopes += step
        constants += own_step
        if gradient @ step + own_slope @ own_step < _SETTLED:
            break
    return centre + constants, slopes


def _merged(columns: list[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of equal rows, and the set's weight. Rules leave few different rows."""
    # Sums of multiples of arbitrary numbers are equal only for equal rows.
    keys = np.zeros(len(weights))
    for column, factor in zip(columns, np.random.default_rng(0).random(len(columns)), strict=True):
        keys += factor * column
    position = np.searchsorted(np.unique(keys), keys)
    rows = np.zeros(position.max() + 1, np.int64)
    rows[position] = np.arange(len(keys))
    return rows, np.bincount(position, weights)


def _expit(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -700)))


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From 0 to 1. Equal values share the middle of theirs."""
    position = dense(values)
    sizes = np.bincount(position, weights)
    return ((np.cumsum(sizes) - sizes / 2) / sizes.sum())[position]
