"""The data of the HMM benchmarks. docs/benchmarks/hmms.md says where the public files are from."""

import numpy as np
import polars as pl

WEIGHTS, NOISE = np.array([1, 2.3, 4.9]), 0.2


def series(folder, name, column=None):
    return [pl.read_csv(folder / f"{name}.csv")[column or name]]


def speed(folder):
    parts = pl.read_csv(folder / "speed.csv").partition_by("series")
    pay = [one.select(pl.col("Pacc").shift(1, fill_value=0)) for one in parts]
    return [one.select("rt", "corr") for one in parts], {"transition_covariates": pay}


def careers(folder):
    table = pl.read_csv(folder / "mvad.csv.gz")
    return table[:, table.columns.index("Sep.93") :].to_numpy()


def mice(folder):
    """The training sessions, and every fifth."""
    sessions = pl.read_csv(folder / "mice.csv.gz").partition_by("session")
    for is_held_out in False, True:
        own = [one for one in sessions if (one["session"][0] % 5 == 0) == is_held_out]
        covariates = [one.drop("session", "right").to_numpy() for one in own]
        yield [one["right"].to_numpy() for one in own], {"emission_covariates": covariates}


def elk(folder, is_as_published=False):
    """A row has the step that leaves its place, in km, and the turn that is made there.

    The moveHMM that made the published fit gave a step of length 0 a heading, and scored the
    first row of every animal but the first twice.
    """
    Y, Z = [], []
    for animal in pl.read_csv(folder / "elk.csv").partition_by("ID"):
        moves = np.diff(animal["Easting"].to_numpy() + 1j * animal["Northing"].to_numpy()) / 1000
        turns = np.diff(np.angle(moves))
        if not is_as_published:
            turns[moves[1:] * moves[:-1] == 0] = np.nan
        rows = animal.with_columns(
            step=np.append(abs(moves), np.nan), angle=np.array([np.nan, *turns, np.nan])
        )
        if is_as_published and Y:
            rows = pl.concat([rows[:1], rows])
        Y.append(rows.select("step", "angle"))
        Z.append(rows.select("dist_water"))
    return Y, {"transition_covariates": Z}


def three_chains(rng, n=3000, stays=(0.95, 0.97, 0.98)):
    """The sum of three sticky binary chains, the chains, and the true model's parameters."""
    stays = np.array(stays)
    chains = (rng.integers(2, size=3) + np.cumsum(rng.random((n, 3)) > stays, axis=0)) % 2
    values = np.indices((2, 2, 2)).reshape(3, -1).T
    transitions = np.where(values[:, None] == values, stays, 1 - stays).prod(axis=2)
    truth = {"start": np.full(8, 1 / 8), "transitions": transitions, "mean": values @ WEIGHTS}
    return rng.normal(chains @ WEIGHTS, NOISE), chains, truth | {"sd": NOISE}


def three_latches(rng, n=100, length=30):
    """Sequences of the sum of three latches, each set at a time of its own, and the latches."""
    latches = np.arange(length)[:, None] >= rng.geometric(0.06, (n, 1, 3))
    return list(rng.normal(latches @ WEIGHTS, NOISE)), latches


def change_points(rng, n=400, n_levels=5):
    """A level that jumps up or down a few times, so that it may come back, and its stages."""
    jumps = np.sort(rng.choice(np.arange(20, n - 20, 15), n_levels - 1, replace=False))
    stages = np.searchsorted(jumps, np.arange(n))
    levels = np.cumsum(rng.choice([-1, 1], n_levels) * rng.uniform(1.5, 3, n_levels))
    return rng.normal(levels[stages]), stages


def order_as_number(rng, n=200, length=50):
    """X and Y. The last output is near 0, 1, 2 or 3 after AA, AB, BA or BB. The rest is noise."""
    X, pairs = rng.choice(list("CDEF"), (n, length)), rng.integers(2, size=(n, 2))
    places = np.sort(np.argsort(rng.random((n, length - 1)))[:, :2])
    X[np.arange(n)[:, None], places], X[:, -1] = np.array(list("AB"))[pairs], "?"
    Y = rng.normal(size=(n, length))
    Y[:, -1] = rng.normal(pairs @ [2, 1], NOISE)
    return X.tolist(), Y.tolist()


def correlated(rng, n=1500, correlations=(0.9, 0, -0.9), stay=0.97):
    """Two numbers with means of 0 and variances of 1 in every state, and the states."""
    k = len(correlations)
    states = np.cumsum((rng.random(n) > stay) * rng.integers(1, k, n)) % k
    first, noise, rho = *rng.normal(size=(2, n)), np.array(correlations)[states]
    return np.column_stack([first, rho * first + np.sqrt(1 - rho**2) * noise]), states
