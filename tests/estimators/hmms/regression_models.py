"""Synthetic data for every kind of HMM of regressions, and a plain twin of a fitted one."""

import re
import warnings
from collections import defaultdict
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from latchhmm import IOFHMM, IOHMM, MIOFHMM, LatchWarning
from latchhmm.hmm.estimates import state_names

ALL = ("gaussian", "poisson", "categorical")
NEW = ("gamma", "von_mises", "negative_binomial")
VECTOR = "multivariate_gaussian"
FORWARDS = np.triu(np.ones((3, 3), bool)).tolist()
CYCLE = [[1, 1, 0], [0, 1, 1], [1, 0, 1]]
STATIONARY = {"learn_start": "stationary"}
# The class with its size; the emissions; whether it has inputs, each kind of covariates and known
# states; and other settings.
KINDS = {
    "gaussian": (IOHMM, (3,), ("gaussian",), "", {}),
    "counts with inputs": (IOHMM, (2,), ("poisson",), "x", {}),
    "learnt start": (IOHMM, (2,), ("categorical",), "", {}),
    "one state": (IOHMM, (1,), ALL, "zw", {}),
    "glm-hmm": (IOHMM, (2,), ("categorical",), "w", {}),
    "everything": (IOHMM, (2,), ALL, "xzw", {}),
    "factorial": (IOFHMM, (2, 2), ALL, "z", {}),
    "latches": (MIOFHMM, (2, 2), ("gaussian", "categorical"), "xw", {}),
    "trigger": (MIOFHMM, (1, 3), ("gaussian",), "z", {}),
    "movement": (IOHMM, (2,), NEW, "z", {}),
    "shared slopes": (IOHMM, (2,), (*NEW, "poisson"), "xw", {"shared": ("variance", "slopes")}),
    "full covariance": (IOHMM, (2,), (VECTOR,), "", STATIONARY),
    "vector lags": (IOHMM, (2,), ("categorical", VECTOR), "xw", {"lags": 1, "shared": "w1"}),
    "switching": (IOHMM, (2,), ("gaussian",), "k", {"lags": 2, "shared": "intercept"} | STATIONARY),
    "lagged counts": (IOHMM, (2,), NEW, "", {"lags": 1, "shared": "lags"}),
    "forwards": (IOHMM, (3,), ("gaussian",), "zk", {"allowed": FORWARDS}),
    "cycle": (IOHMM, (3,), ("categorical",), "", {"allowed": CYCLE} | STATIONARY),
    "additive": (IOFHMM, (2, 2), (VECTOR, *ALL), "k", {"additive": True} | STATIONARY),
    "additive latches": (MIOFHMM, (2, 2), ("gaussian", "gamma"), "xw", {"additive": True}),
}
LENGTHS = [40, 0, 1, 65, 30, 52]


class Case(NamedTuple):
    model: Any
    X: Any
    Y: Any
    covariates: dict  # and known states


@cache
def fitted(name):
    make, size, kinds, has, settings = KINDS[name]
    rng = np.random.default_rng(len(name))
    X = [rng.choice(["a", "b"], n).tolist() for n in LENGTHS] if "x" in has else None
    Z, W = ([rng.normal([2000, 0], [3, 0.01], (n, 2)) for n in LENGTHS] for _ in "zw")
    covariates = {"transition_covariates": Z} if "z" in has else {}
    covariates |= {"emission_covariates": W} if "w" in has else {}
    if "k" in has:
        covariates["known_states"] = [[{3: 0, 12: 1}.get(t) for t in range(n)] for n in LENGTHS]
    gaps = 0.04 if "lags" in settings else 0.15
    Y = [[_output(rng, kinds, t // 9 % 2 + 50 * w[1], gaps) for t, w in enumerate(s)] for s in W]
    emission = kinds if len(kinds) > 1 else kinds[0]
    model = make(*size, emission=emission, n_restarts=3, max_iter=15, n_jobs=1, random_state=0)
    with warnings.catch_warnings(action="ignore", category=LatchWarning):
        return Case(model.set_params(**settings).fit(X, Y, **covariates), X, Y, covariates)


def _output(rng, kinds, level, gaps):
    drawn = {
        "gaussian": [rng.normal(1e3 + 3 * level)],
        "poisson": [int(rng.poisson(np.exp(level + 1)))],
        "categorical": [str(rng.choice(["p", "q", "r"], p=softmax([0, level, 1 - level])))],
    }
    if not drawn.keys() >= set(kinds):
        drawn |= {
            "gamma": [rng.gamma(3, np.exp(level)) * (rng.random() > 0.1)],
            "von_mises": [rng.vonmises(3 - level, 4)],
            "negative_binomial": [int(rng.negative_binomial(2, 1 / (1 + np.exp(level + 1))))],
            VECTOR: rng.normal(size=3) @ np.triu([1, level, 0.5]) + [50, level, 0],
        }
    values = tuple(None if rng.random() < gaps else y for kind in kinds for y in drawn[kind])
    return values if len(values) > 1 else values[0]


class Law(NamedTuple):
    """One output's distribution in one state. Outputs are lists, with None for a gap."""

    density: Any
    mean: Any  # the probabilities of symbols, or the mean of exp(i y) for an angle
    squares: Any  # the mean of y y'
    middle: Any  # each number's probability of less, plus half that of the same


class Twin:
    """The model as its summary states it, in the data's own units."""

    def __init__(self, model):
        self.model, self.structure = model, model.model_.blocks[0].structure
        self.parts = model.model_.output.parts
        self.terms = defaultdict(lambda: defaultdict(list))
        for row in model.summary():
            if not row.name.startswith("effect"):
                self.terms[row.part, row.state, row.input][row.name].append(row.estimate)

    def values(self, part, state, x, covariates, prefix=""):
        own = {} if part == "start" else self.terms[part, state, x]
        own = own | self.terms[part, state, None]
        return {
            name: terms[0] + (np.dot(terms[1:], covariates) if terms[1:] else 0)
            for name, terms in own.items()
            if name.startswith(prefix)
        }

    def moves(self, part, x, z):
        """(states, states)"""
        structure, trans = self.structure, np.ones((self.structure.n_states,) * 2)
        if part == "start" and self.model.learn_start == "stationary":
            settled = np.linalg.matrix_power(self.moves("transition", x, z), 1 << 30)
            return settled / settled.sum(axis=1, keepdims=True)
        for s, label in enumerate(state_names(structure)):
            for c, after in enumerate(structure.values.T):
                prefix = f"component {c}" if len(structure.sizes) > 1 else ""
                values = self.values(part, label if part == "transition" else "", x, z, prefix)
                trans[s] *= _moves(values, structure.width)[after] if values else after == after[s]
        return trans

    def by_part(self, output):
        cells = iter(output if isinstance(output, tuple) else [output])
        return [[next(cells) for _ in part.columns] for part in self.parts]

    def laws(self, case, i, t):
        """For each state, each emission's. None where a lag is missing."""
        w = (
            [*case.covariates["emission_covariates"][i][t]]
            if "emission_covariates" in case.covariates
            else []
        )
        for earlier in range(t - 1, t - 1 - self.model.lags, -1):
            if earlier < 0:
                return None
            for part, y in zip(self.parts, self.by_part(case.Y[i][earlier]), strict=True):
                if None in y and not part.symbols:
                    return None
                w += _regressors(part.kind, y)
        x = case.X and case.X[i][t]
        return [
            [_law(part, self.values(part.name, label, x, w)) for part in self.parts]
            for label in state_names(self.structure)
        ]

    def arguments(self, case, i):
        """For the reference, in which each step is an input of its own."""
        n, n_states = len(case.Y[i]), self.structure.n_states
        x = [None] * n if case.X is None else case.X[i]
        z = case.covariates.get("transition_covariates", {i: np.zeros((n, 0))})[i]
        known = case.covariates.get("known_states", {i: [None] * n})[i]
        trans, emit = np.zeros((n, n_states, n_states)), np.ones((n, n_states, 1))
        for t, output in enumerate(case.Y[i]):
            is_start = t == 0 and case.X is None
            trans[t] = self.moves("start" if is_start else "transition", x[t], z[t])
            for s, each in enumerate(self.laws(case, i, t) or ()):
                for law, y in zip(each, self.by_part(output), strict=True):
                    emit[t, s] *= 1 if set(y) == {None} else law.density(y)
            if known[t] is not None:
                emit[t, np.arange(n_states) != known[t]] = 0
        return np.eye(n_states)[0], trans, emit, np.arange(n), np.zeros(n, int)


def _regressors(kind, y):
    if kind == "von_mises":
        return [np.cos(y[0]), np.sin(y[0])]
    return [] if kind == "categorical" else y if "gaussian" in kind else [np.log1p(y[0])]


def _moves(values, width):
    if not all("log-odds" in name for name in values):
        return np.array([*values.values()])
    logits = np.full(width, -np.inf)
    for name, odds in values.items():
        logits[list(map(int, re.findall(r"next=(\d)", name)))] = odds, 0
    return softmax(logits)


def _law(part, values):
    if part.symbols:
        are_odds = all("log-odds" in name for name in values)
        p = softmax([0, *values.values()]) if are_odds else np.array([*values.values()])
        place = part.symbols.index
        return Law(lambda y: p[place(*y)], p, None, lambda y: (p.cumsum() - p / 2)[place(*y)])
    if part.kind == VECTOR:
        return _vector_law(part.columns, values)
    if part.kind == "von_mises":
        own, kappa = stats.vonmises, values["concentration"]
        mean = (values["mean"] + np.pi) % (2 * np.pi) - np.pi
        grid = np.linspace(-np.pi, np.pi, 400, endpoint=False)
        return Law(
            lambda y: own.pdf(*y, kappa, mean),
            np.average(np.exp(1j * grid), weights=np.exp(kappa * np.cos(grid - mean))),
            None,
            lambda y: own.cdf(*y, kappa, mean) - own.cdf(-np.pi, kappa, mean),
        )
    logs = [np.exp(value) for name, value in values.items() if name.startswith("log")]
    mean = logs[0] if logs else values.get("mean", values.get("rate"))
    if part.kind == "gaussian":
        own, given = stats.norm, (mean, values["sd"])
        squares = mean**2 + values["sd"] ** 2
        return Law(lambda y: own.pdf(*y, *given), mean, squares, lambda y: own.cdf(*y, *given))
    if part.kind == "gamma":
        own, zero = stats.gamma, values["zero_mass"]
        given = values["shape"], 0, mean / values["shape"]
        return Law(
            lambda y: (1 - zero) * own.pdf(*y, *given) if y[0] else zero,
            (1 - zero) * mean,
            (1 - zero) * mean**2 * (1 + 1 / values["shape"]),
            lambda y: zero + (1 - zero) * own.cdf(*y, *given) if y[0] else zero / 2,
        )
    spread = values.get("dispersion", 0)
    own, given = stats.poisson, (mean,)
    if spread:
        own, given = stats.nbinom, (1 / spread, 1 / (1 + spread * mean))
    return Law(
        lambda y: own.pmf(*y, *given),
        mean,
        mean + (1 + spread) * mean**2,
        lambda y: own.cdf(*y, *given) - own.pmf(*y, *given) / 2,
    )


def _vector_law(names, values):
    mean, sd = (np.array([values[f"{of} of {name}"] for name in names]) for of in ("mean", "sd"))
    correlations = np.eye(len(names))
    for (i, one), (j, other) in combinations(enumerate(names), 2):
        correlations[i, j] = correlations[j, i] = values[f"correlation of {one} and {other}"]
    covariance = correlations * np.outer(sd, sd)

    def density(y):
        own = ~np.isnan(y := np.array(y, float))
        return stats.multivariate_normal.pdf(y[own], mean[own], covariance[own][:, own])

    squares = covariance + np.outer(mean, mean)
    return Law(density, mean, squares, lambda y: stats.norm.cdf(np.array(y, float), mean, sd))
