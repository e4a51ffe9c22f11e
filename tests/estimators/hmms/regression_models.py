"""Synthetic data for every kind of HMM of regressions, and a plain twin of a fitted one."""

from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from latchhmm import IOFHMM, IOHMM, MIOFHMM
from latchhmm.hmm.estimates import state_names

ALL = ("gaussian", "poisson", "categorical")
# The class with its size, the emissions, and whether it has inputs and each kind of covariates.
KINDS = {
    "gaussian": (IOHMM, (3,), ("gaussian",), ""),
    "counts with inputs": (IOHMM, (2,), ("poisson",), "x"),
    "learnt start": (IOHMM, (2,), ("categorical",), ""),
    "one state": (IOHMM, (1,), ALL, "zw"),
    "glm-hmm": (IOHMM, (2,), ("categorical",), "w"),
    "everything": (IOHMM, (2,), ALL, "xzw"),
    "factorial": (IOFHMM, (2, 2), ALL, "z"),
    "latches": (MIOFHMM, (2, 2), ("gaussian", "categorical"), "xw"),
    "trigger": (MIOFHMM, (1, 3), ("gaussian",), "z"),
}
LENGTHS = [40, 0, 1, 65, 30, 52]


class Case(NamedTuple):
    model: Any
    X: Any
    Y: Any
    covariates: dict


@cache
def fitted(name):
    make, size, kinds, has = KINDS[name]
    rng = np.random.default_rng(len(name))
    X = [rng.choice(["a", "b"], n).tolist() for n in LENGTHS] if "x" in has else None
    Z, W = ([rng.normal([2000, 0], [3, 0.01], (n, 2)) for n in LENGTHS] for _ in "zw")
    covariates = {"transition_covariates": Z} if "z" in has else {}
    covariates |= {"emission_covariates": W} if "w" in has else {}
    Y = [[_output(rng, kinds, t // 9 % 2 + 50 * w[1]) for t, w in enumerate(rows)] for rows in W]
    emission = kinds if len(kinds) > 1 else kinds[0]
    model = make(*size, emission=emission, n_restarts=3, max_iter=15, n_jobs=1, random_state=0)
    return Case(model.fit(X, Y, **covariates), X, Y, covariates)


def _output(rng, kinds, level):
    drawn = {
        "gaussian": rng.normal(1e3 + 3 * level),
        "poisson": int(rng.poisson(np.exp(level + 1))),
        "categorical": str(rng.choice(["p", "q", "r"], p=softmax([0, level, 1 - level]))),
    }
    values = tuple(None if rng.random() < 0.15 else drawn[kind] for kind in kinds)
    return values if len(kinds) > 1 else values[0]


class Twin:
    """The model as its summary states it, in the data's own units."""

    def __init__(self, model):
        self.model, self.structure = model, model.model_.blocks[0].structure
        self.terms = defaultdict(lambda: defaultdict(list))
        for row in model.summary():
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
        for s, label in enumerate(state_names(structure)):
            for c, after in enumerate(structure.values.T):
                prefix = f"component {c}" * (len(structure.sizes) > 1)
                if part == "transition" and structure.rows.position[s, c] < 0:
                    trans[s] *= after == after[s]
                else:
                    state = label if part == "transition" else ""
                    trans[s] *= _chances(self.values(part, state, x, z, prefix))[after]
        return trans

    def distributions(self, x, w):
        """For each state, each emission's."""
        return [
            [
                _distribution(part, self.values(part.name, label, x, w))
                for part in self.model.model_.output.parts
            ]
            for label in state_names(self.structure)
        ]

    def arguments(self, case, i):
        """For the reference, in which each step is an input of its own."""
        n, parts = len(case.Y[i]), self.model.model_.output.parts
        x = [None] * n if case.X is None else case.X[i]
        z, w = (
            case.covariates[name][i] if name in case.covariates else np.zeros((n, 0))
            for name in ("transition_covariates", "emission_covariates")
        )
        n_states = self.structure.n_states
        trans, emit = np.zeros((n, n_states, n_states)), np.ones((n, n_states, 1))
        for t, output in enumerate(case.Y[i]):
            trans[t] = self.moves(
                "start" if t == 0 and case.X is None else "transition", x[t], z[t]
            )
            for s, each in enumerate(self.distributions(x[t], w[t])):
                values = output if len(parts) > 1 else [output]
                for density, y in zip(each, values, strict=True):
                    emit[t, s] *= 1 if y is None else density(y)
        return np.eye(n_states)[0], trans, emit, np.arange(n), np.zeros(n, int)


def _chances(values):
    are_odds = all("log-odds" in name for name in values)
    return softmax([0, *values.values()]) if are_odds else np.array([*values.values()])


def _distribution(part, values):
    if part.kind == "gaussian":
        return lambda y: stats.norm.pdf(y, values["mean"], values["sd"])
    if part.kind == "poisson":
        return lambda y: stats.poisson.pmf(y, values.get("rate") or np.exp(values["log rate"]))
    return dict(zip(part.symbols, _chances(values), strict=True)).get
