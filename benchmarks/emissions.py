"""HMMs of numbers: their optima, and their speed beside hmmlearn, dynamax and statsmodels.

python -m benchmarks.emissions [optima] [synthetic] [updates] [switching] [glm] [--data FOLDER]

docs/benchmarks/hmms.md has the results, and says where the data is from.
"""

import argparse
import time
import warnings
from functools import partial, reduce
from itertools import permutations
from operator import or_
from pathlib import Path

import numpy as np

from benchmarks import hmm_data, peers
from benchmarks.speed import LENGTH, SEQUENCES, one_core, print_table
from latchhmm import IOFHMM, IOHMM, MIOFHMM, LatchWarning

RESTARTS = 8
UPDATES, PEER_UPDATES = {3: 40, 9: 20}, {3: 4, 9: 2}
CLOSE, MOST_SECONDS = 1.0, 20  # the nats within which dynamax must come, and its time for that
STATIONARY = {"emission": "gaussian", "learn_start": "stationary"}
SWITCHING = {
    "fedfunds": ("fedfunds", {"shared": "variance"}),
    "fedfunds, one lag": ("fedfunds", {"shared": "variance", "lags": 1}),
    "areturns, one lag": ("areturns", {"lags": 1}),
}


def spread(name, values, form):
    return [name, *(format(value, form) for value in (min(values), max(values)))]


def optima(args):
    def fits(n_states, Y, covariates, **settings):
        make = partial(IOHMM, n_states, n_jobs=1, **settings)
        return [make(random_state=seed).fit(None, Y, **covariates) for seed in range(args.seeds)]

    def likelihood(name, n_states, Y, covariates, **settings):
        models = fits(n_states, Y, covariates, **settings)
        scores = [model.log_likelihood(None, Y, **covariates).sum() for model in models]
        return spread(f"{name}, {n_states} states: log-likelihood", scores, ",.3f")

    def narrowest(name, n_states, Y, **settings):
        models = fits(n_states, Y, {}, emission="gaussian", **settings)
        least = [min(row.estimate for row in m.summary() if row.name == "sd") for m in models]
        return spread(f"{name}, {n_states} states: the smallest sd", least, ".3f")

    series, moving = partial(hmm_data.series, args.data), ("gamma", "von_mises")
    counts = series("earthquakes", "count")
    rows = [
        likelihood(name, 2, series(file), {}, **STATIONARY, **settings)
        for name, (file, settings) in SWITCHING.items()
    ]
    rows += [
        likelihood("elk", 2, *hmm_data.elk(args.data), emission=moving),
        likelihood("elk as moveHMM scored it", 2, *hmm_data.elk(args.data, True), emission=moving),
        likelihood("speed", 2, *hmm_data.speed(args.data), emission=("gaussian", "categorical")),
        likelihood("earthquakes", 2, counts, {}, emission="poisson"),
        likelihood("earthquakes", 3, counts, {}, emission="poisson"),
        likelihood("mvad", 6, hmm_data.careers(args.data), {}),
        narrowest("geyser", 3, series("geyser", "duration")),
        narrowest("gnp, four lags", 2, series("gnp", "rgnp"), lags=4),
    ]
    picked = [model.n_states_ for model in fits("auto", counts, {}, emission="poisson")]
    rows.append(spread('earthquakes, "auto": states', picked, "d"))
    trained, (Y, covariates) = hmm_data.mice(args.data)
    share, choices = np.concatenate(trained[0]).mean(), np.concatenate(Y)
    chance = np.log(np.where(choices, share, 1 - share)).mean()
    for n_states in 1, 3:
        models = fits(n_states, *trained)
        bits = [(model.score(None, Y, **covariates) - chance) / np.log(2) for model in models]
        rows.append(spread(f"mice, n_states={n_states}: held-out bits a choice", bits, ".4f"))
    print_table([f"Over {args.seeds} seeds", "Lowest", "Highest"], rows)


def synthetic(args):
    tasks = of_three_chains, of_three_latches, of_covariances, of_change_points, of_an_order
    found = [reduce(or_, (task(seed) for task in tasks)) for seed in range(args.seeds)]
    rows = [spread(name, [own[name] for own in found], ".4g") for name in found[0]]
    print_table([f"Over {args.seeds} data sets", "Lowest", "Highest"], rows)


def of_three_chains(seed):
    y, chains, truth = hmm_data.three_chains(np.random.default_rng(seed))
    true = IOHMM.from_parameters(emission="gaussian", **truth).log_likelihood(None, [y])[0]
    figures = {}
    for additive in True, False:
        model = IOFHMM(3, 2, emission="gaussian", additive=additive, n_jobs=1, random_state=seed)
        gain = model.fit(None, [y]).log_likelihood(None, [y])[0] - true
        agreement = (model.decode(None, [y])[0][:, :, None] == chains[:, None]).mean(axis=0)
        right = np.maximum(agreement, 1 - agreement).max(axis=0).min()
        figures[f"three chains, `additive={additive}`: steps right in the worst chain"] = right
        figures[f"three chains, `additive={additive}`: nats above the truth"] = gain
    return figures


def of_three_latches(seed):
    Y, latches = hmm_data.three_latches(np.random.default_rng(seed))
    model = MIOFHMM(3, 2, emission="gaussian", n_jobs=1, random_state=seed).fit(None, Y)
    is_right = np.array(model.decode(None, Y)) == latches[..., ::-1]  # The largest comes first.
    return {"three hidden latches: steps right": is_right.all(axis=2).mean()}


def of_covariances(seed):
    """hmmlearn has as many starts, and keeps the likeliest."""
    from hmmlearn.hmm import GaussianHMM

    y, states = hmm_data.correlated(np.random.default_rng(seed))

    def right(path):
        return max((np.array(names)[path] == states).mean() for names in permutations(range(3)))

    make = partial(IOHMM, emission="multivariate_gaussian", n_jobs=1, random_state=seed)
    ours = right(make(3).fit(None, [y]).decode(None, [y])[0][:, 0])
    settings = {"n_iter": 100, "implementation": "scaling"}
    rivals = [GaussianHMM(3, "full", random_state=start, **settings).fit(y) for start in range(16)]
    theirs = right(max(rivals, key=lambda rival: rival.score(y)).predict(y))
    return {
        "three correlations: steps right": ours,
        "three correlations: steps right, less hmmlearn's": ours - theirs,
        'three correlations: states under `"auto"`': make("auto").fit(None, [y]).n_states_,
    }


def of_change_points(seed):
    y, stages = hmm_data.change_points(np.random.default_rng(seed))
    forwards = np.triu(np.ones((5, 5), bool))
    model = IOHMM(5, emission="gaussian", allowed=forwards, n_jobs=1, random_state=seed)
    path = model.fit(None, [y]).decode(None, [y])[0][:, 0]
    return {"four change points: steps right": (path == stages).mean()}


def of_an_order(seed):
    """By default the search for latches gives Baum-Welch its start. `tol=0` goes without."""
    rng = np.random.default_rng(seed)
    X, Y = hmm_data.order_as_number(rng)
    fresh, truth = hmm_data.order_as_number(rng, length=1000)
    figures = {}
    for name, settings in ("defaults", {}), ("`tol=0`", {"tol": 0}):
        model = MIOFHMM(2, 3, emission="gaussian", n_jobs=1, random_state=seed, **settings)
        errors = np.subtract(model.fit(X, Y).predict(fresh), truth)[:, -1]
        figures[f"an order as a number, {name}: RMSE"] = np.sqrt((errors**2).mean())
    return figures


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def fastest(timers, rounds):
    """The timers take turns, so that all meet the same machine."""
    return np.min([[seconds(timer) for timer in timers] for _ in range(rounds)], axis=0)


def full_covariance_updates(Y, n_states):
    """hmmlearn's and dynamax's, each as a function that runs n updates."""
    import jax
    from dynamax.hidden_markov_model import GaussianHMM as Dynamax
    from hmmlearn.hmm import GaussianHMM

    def of_hmmlearn(n_updates):
        settings = {"tol": -np.inf, "implementation": "scaling", "init_params": "stc"}
        model = GaussianHMM(n_states, "full", n_iter=n_updates, random_state=0, **settings)
        model.means_ = Y[0, :n_states]  # Its k-means is no update.
        model.fit(Y.reshape(-1, Y.shape[2]), [Y.shape[1]] * len(Y))

    model = Dynamax(n_states, Y.shape[2])
    first = model.initialize(jax.random.PRNGKey(0), "kmeans", emissions=Y[:10])
    steps = peers.dynamax_updates(model, first, jax.numpy.asarray(Y))
    return of_hmmlearn, lambda n_updates: [float(next(steps)) for _ in range(n_updates)]


@one_core()
def updates(_):
    rows = []
    for d, n in (1, 3), (1, 9), (2, 3), (2, 9), (10, 3), (10, 9):
        Y = np.random.default_rng(0).normal(size=(SEQUENCES, LENGTH, d))
        emission = "gaussian" if d == 1 else "multivariate_gaussian"
        model = IOHMM(n, emission=emission, n_restarts=RESTARTS, tol=0, n_jobs=1, random_state=0)
        model.set_params(max_iter=1).fit(None, Y).set_params(max_iter=UPDATES[n])
        if d == 1:
            rivals = peers.hmmlearn_update(Y[..., 0], n), peers.dynamax_update(Y[..., 0], n)
        else:
            rivals = full_covariance_updates(Y, n)
        timers = [*(partial(run, PEER_UPDATES[n]) for run in rivals), partial(model.fit, None, Y)]
        n_updates = [PEER_UPDATES[n], PEER_UPDATES[n], UPDATES[n] * RESTARTS]
        times = fastest(timers, 2) * 1e9 / (SEQUENCES * LENGTH) / n_updates
        rows.append([d, n, *(f"{t:,.0f}" for t in times), f"{min(times[:2]) / times[2]:.1f}x"])
    print_table(["Dimensions", "States", "hmmlearn", "dynamax", "latchhmm", "Gain"], rows)


@one_core()
def switching(args):
    """Whole fits with each library's defaults, standard errors included."""
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    def of_statsmodels(y, lags=0, shared=None):
        exog = y[:-1] if lags else None
        return MarkovRegression(y[lags:], 2, exog=exog, switching_variance=not shared).fit()

    rows = []
    for name, (file, settings) in SWITCHING.items():
        y = hmm_data.series(args.data, file)[0].to_numpy()
        model = IOHMM(2, n_jobs=1, random_state=0, **STATIONARY, **settings)
        theirs, ours = partial(of_statsmodels, y, **settings), partial(model.fit, None, [y])
        scores = theirs().llf, ours().log_likelihood(None, [y])[0]
        times = fastest([theirs, ours], 5) * 1e3
        cells = [f"{t:.0f} ms, to {score:.3f}" for t, score in zip(times, scores, strict=True)]
        rows.append([name, *cells, f"{times[0] / times[1]:.1f}x"])
    print_table(["Switching regression", "statsmodels", "latchhmm", "Gain"], rows)


@one_core()
def glm(args):
    """dynamax takes no sequences of different lengths, so both fit the sessions end to end."""
    import jax
    from dynamax.hidden_markov_model import LogisticRegressionHMM

    (Y, covariates), _ = hmm_data.mice(args.data)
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
    parts = {part.__name__: part for part in (optima, synthetic, updates, switching, glm)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    arguments.data /= "numeric"
    warnings.simplefilter("ignore", LatchWarning)
    for name in arguments.parts or parts:
        parts[name](arguments)
