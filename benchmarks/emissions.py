"""HMMs of numbers: their optima on public data, and their speed beside hmmlearn and dynamax.

python -m benchmarks.emissions [optima] [updates] [queries] [glm] [--data FOLDER] [--seeds N]

docs/from-hmmlearn.md says where the data can be had, and docs/speed.md has the method.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.speed import LENGTH, SEQUENCES, SYMBOLS, one_core, print_table
from latchhmm import IOHMM

SIZES, RESTARTS = (3, 9, 27), 8
UPDATES, PEER_UPDATES = {3: 50, 9: 30, 27: 20}, {3: 6, 9: 4, 27: 2}
NUMBERS = np.random.default_rng(0).normal(size=(SEQUENCES, LENGTH))
CODES = np.random.default_rng(0).integers(SYMBOLS, size=(SEQUENCES, LENGTH))
CLOSE, MOST_SECONDS = 1.0, 60  # the nats within which dynamax must come, and its time for that


def speed_data(folder):
    series = pl.read_csv(folder / "speed.csv").partition_by("series")
    pay = [one.select(pl.col("Pacc").shift(1, fill_value=0)) for one in series]
    return [one.select("rt", "corr") for one in series], {"transition_covariates": pay}


def mice_data(folder):
    """The training sessions, and every fifth."""
    sessions = pl.read_csv(folder / "mice.csv.gz").partition_by("session")
    for is_held_out in False, True:
        own = [one for one in sessions if (one["session"][0] % 5 == 0) == is_held_out]
        covariates = [one.drop("session", "right").to_numpy() for one in own]
        yield [one["right"].to_numpy() for one in own], {"emission_covariates": covariates}


def optima(args):
    def fits(n_states, emission, Y, covariates):
        make = partial(IOHMM, n_states, emission=emission, n_jobs=1)
        return [make(random_state=seed).fit(None, Y, **covariates) for seed in range(args.seeds)]

    def row(name, values, form):
        return [name, *(format(value, form) for value in (min(values), max(values)))]

    counts = [pl.read_csv(args.data / "earthquakes.csv")["count"]]
    careers = pl.read_csv(args.data / "mvad.csv.gz")
    months = careers[:, careers.columns.index("Sep.93") :].to_numpy()
    rows = []
    for name, n_states, emission, Y, covariates in (
        ("speed", 2, ("gaussian", "categorical"), *speed_data(args.data)),
        ("earthquakes", 2, "poisson", counts, {}),
        ("earthquakes", 3, "poisson", counts, {}),
        ("mvad", 6, "categorical", months, {}),
    ):
        models = fits(n_states, emission, Y, covariates)
        scores = [model.log_likelihood(None, Y, **covariates).sum() for model in models]
        rows.append(row(f"{name}, {n_states} states: log-likelihood", scores, ",.3f"))
    picked = [model.n_states_ for model in fits("auto", "poisson", counts, {})]
    rows.append(row('earthquakes, "auto": states', picked, "d"))
    trained, (Y, covariates) = mice_data(args.data)
    share, choices = np.concatenate(trained[0]).mean(), np.concatenate(Y)
    chance = np.log(np.where(choices, share, 1 - share)).mean()
    for n_states in 1, 3:
        models = fits(n_states, "categorical", *trained)
        bits = [(model.score(None, Y, **covariates) - chance) / np.log(2) for model in models]
        rows.append(row(f"mice, n_states={n_states}: held-out bits a choice", bits, ".4f"))
    print_table([f"Over {args.seeds} seeds", "Lowest", "Highest"], rows)


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def nanoseconds(timers, rounds):
    """For each step. The timers take turns, so that all meet the same machine."""
    times = [[seconds(timer) for timer in timers] for _ in range(rounds)]
    return np.min(times, axis=0) * 1e9 / NUMBERS.size


def compared(hmmlearn, dynamax, own):
    return [f"{t:,.0f}" for t in (hmmlearn, dynamax, own)] + [
        f"{min(hmmlearn, dynamax) / own:.1f}x"
    ]


@one_core()
def updates(_):
    rows = []
    for n in SIZES:
        model = IOHMM(n, emission="gaussian", n_restarts=RESTARTS, tol=0, n_jobs=1, random_state=0)
        model.set_params(max_iter=1).fit(None, NUMBERS).set_params(max_iter=UPDATES[n])
        rivals = peers.hmmlearn_update(NUMBERS, n), peers.dynamax_update(NUMBERS, n)
        timers = [
            *(partial(run, PEER_UPDATES[n]) for run in rivals),
            partial(model.fit, None, NUMBERS),
        ]
        times = nanoseconds(timers, 2) / [PEER_UPDATES[n], PEER_UPDATES[n], UPDATES[n] * RESTARTS]
        rows.append([f"{n} states", *compared(*times)])
    print_table(
        ["Gaussian update, ns a step and restart", "hmmlearn", "dynamax", "latchhmm", "Gain"], rows
    )


@one_core()
def queries(_):
    rows = []
    for kind, Y in ("categorical", CODES), ("gaussian", NUMBERS):
        for n in SIZES:
            model = IOHMM(n, emission=kind, n_restarts=1, max_iter=1, n_jobs=1, random_state=0)
            model.fit(None, Y[:50])
            rivals = peers.hmmlearn_queries(Y, n), peers.dynamax_queries(Y, n)
            for name in rivals[0]:
                timers = [*(own[name] for own in rivals), partial(getattr(model, name), None, Y)]
                rows.append([f"`{name}`", kind, n, *compared(*nanoseconds(timers, 10))])
    header = ["ns a step", "Emission", "States", "hmmlearn", "dynamax", "latchhmm", "Gain"]
    print_table(header, sorted(rows, key=lambda row: row[0]))


@one_core()
def glm(args):
    """dynamax takes no sequences of different lengths, so both fit the sessions end to end."""
    import jax
    from dynamax.hidden_markov_model import LogisticRegressionHMM

    (Y, covariates), _ = mice_data(args.data)
    y, w = np.concatenate(Y)[None], np.concatenate(covariates["emission_covariates"])[None]
    rows = []
    for n_restarts in 1, 16:
        model = IOHMM(3, n_restarts=n_restarts, max_iter=1, n_jobs=1, random_state=0)
        model.fit(None, y, emission_covariates=w).set_params(max_iter=100)
        spent = seconds(partial(model.fit, None, y, emission_covariates=w))
        best = model.log_likelihood(None, y, emission_covariates=w).sum()
        rows.append(["latchhmm", n_restarts, model.n_updates_, f"{best:,.1f}", f"{spent:.1f}"])
    rival, sticky = LogisticRegressionHMM(3, w.shape[2]), jax.numpy.eye(3) * 0.94 + 0.02
    first = rival.initialize(jax.random.PRNGKey(0), transition_matrix=sticky)
    scores = peers.dynamax_updates(rival, first, jax.numpy.asarray(y), jax.numpy.asarray(w))
    started = time.process_time()
    for n_updates, score in enumerate(scores):  # noqa: B007
        if (spent := time.process_time() - started) > MOST_SECONDS or score > best - CLOSE:
            break
    rows.append(["dynamax", 1, n_updates, f"{score:,.1f}", f"{spent:.1f}"])
    print_table(["GLM-HMM on mice", "Restarts", "Updates", "Log-likelihood", "Seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (optima, updates, queries, glm)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    arguments.data /= "numeric"
    for name in arguments.parts or parts:
        parts[name](arguments)
