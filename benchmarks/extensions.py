"""The paper's three extensions: free components, soft latches and approximate inference.

Solved means that every judged output is right on 200 fresh sequences of ten times the length.
"""

import argparse
import time
import tracemalloc
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import step_tasks
from benchmarks.step_tasks import accuracy, last_accuracy
from latchhmm import IOFHMM, IOHMM, MIOFHMM, LatchClassifier, LatchWarning
from latchhmm.data.events import encode
from latchhmm.paper import tasks

APPROXIMATE = partial(MIOFHMM, inference="approximate")


def papers_latch(rng, n, length):
    sample = tasks.latch(rng, n, length)
    return list(sample.inputs), list(sample.outputs)


def papers_order(rng, n, length):
    sample = tasks.order(rng, n, length)
    return list(sample.inputs), list(sample.outputs)


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def header(title, *columns):
    print(f"\n**{title}**\n\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def attempts(task, n, length, model, n_seeds):
    """For each seed: the fitted model, its seconds, and its accuracy on all and last outputs."""
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        fitted, seconds = timed(model.set_params(random_state=seed).fit, *task(rng, n, length))
        X, Y = task(rng, 200, 10 * length)
        predicted = fitted.predict(X)
        yield fitted, seconds, accuracy(predicted, Y), last_accuracy(predicted, Y)


def named(model):
    return f"`{model.set_params(random_state=None)}`"


def free_components(n_seeds):
    title = "A symbol kept for 200 steps, while tracking a parity"
    header(title, "Model", "Solved", "Parity right", "Symbol right", "Fit, s")
    for model in (
        MIOFHMM(1, 3, n_free=1),
        MIOFHMM(2, 3),
        IOFHMM(2, 3, init="random", tol=0),
        IOFHMM(2, 3),
    ):
        results = attempts(step_tasks.memory_and_parity, 150, 200, model, n_seeds)
        seconds, every, last = np.array([result[1:] for result in results]).T
        solved = f"{(every == 1).sum()} of {n_seeds}"
        row(
            named(model),
            solved,
            f"{every.mean():.3f}",
            f"{last.mean():.3f}",
            f"{seconds.mean():.1f}",
        )


def is_rewritten(model):
    return any(
        (block.moves != block.structure.staying)[:, block.structure.rows.stay != 0].any()
        for block in model.model_.blocks
    )


def soft_latches(n_seeds):
    header(
        "Soft latches", "Task", "`soft=True`: solved", "Ends as a hard latch", "`soft=False`: right"
    )
    for name, task, length in (
        ("the last value stored", step_tasks.last_value, 50),
        ("open, then closed, then open", step_tasks.door, 50),
        ("the paper's latch", papers_latch, 50),
        ("the paper's order", papers_order, 20),
    ):
        results = attempts(task, 500, length, MIOFHMM(soft=True), n_seeds)
        solved, hard = np.sum([(last == 1, not is_rewritten(m)) for m, *_, last in results], axis=0)
        *_, last = next(attempts(task, 500, length, MIOFHMM(2, 4), 1))
        row(name, f"{solved} of {n_seeds}", f"{hard} of {n_seeds}", f"{last:.3f}")


def cost_of_latches():
    title = "Approximate inference: cost for each latch and step, with every latch uncertain"
    columns = "Update, ns", "`marginals`, ns", "`marginals`, bytes", "Update with labels only, ns"
    header(title, "Latches", *columns)
    rng = np.random.default_rng(0)
    X, Y, labels = (
        rng.integers(0, 8, (100, 50)),
        rng.integers(0, 2, (100, 50)),
        np.full((100, 50), None),
    )
    labels[:, -1] = Y[:, -1]
    X, Y, labels = encode(X), encode(Y), encode(labels, allow_none=True)
    for n_latches in 2, 4, 16, 64, 256:
        model = APPROXIMATE(n_latches, 3, tol=0, max_iter=3, n_jobs=1, random_state=0)
        on_labels, on_all = (timed(model.fit, X, outputs)[1] / 3 for outputs in (labels, Y))
        smoothing = timed(model.marginals, X, Y)[1]
        tracemalloc.start()
        model.marginals(X, Y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        figures = np.array([1e9 * on_all, 1e9 * smoothing, peak, 1e9 * on_labels])
        if n_latches > 2:  # The first round compiles.
            row(n_latches, *(f"{each:,.0f}" for each in figures / (n_latches * len(X.codes))))


def distance_from_exact():
    title = "Approximate against exact inference on the same parameters, four latches"
    columns = "Marginals: mean, worst", "Predictions: mean, worst", "Log-likelihood an output"
    header(title, "Parameters", *columns)
    rng = np.random.default_rng(0)
    X, Y = step_tasks.many_things(rng, 300, length=40, n_things=4)
    untrained = APPROXIMATE(4, 3, tol=0, max_iter=1, random_state=0).fit(X, Y)
    models = {
        "fitted with defaults (crisp)": APPROXIMATE(4, 3, random_state=0).fit(X, Y),
        "after 30 plain updates": APPROXIMATE(4, 3, tol=0, max_iter=30, random_state=0).fit(X, Y),
    }
    for spread in 0.5, 2.0:
        model = APPROXIMATE(init=untrained, max_iter=1).fit(X, Y)
        weights = rng.normal(0, spread, model.model_.output.weights.shape)
        model.model_ = replace(model.model_, output=replace(model.model_.output, weights=weights))
        models[f"sticky moves, random weights of spread {spread}"] = model
    holds = np.eye(3)[np.column_stack(np.unravel_index(np.arange(81), [3] * 4))]
    for name, model in models.items():
        exact = IOHMM.from_dense(*model.to_dense(), model.input_symbols_, model.output_symbols_)
        data = X[:100], exact.sample(X[:100], random_state=0)
        marginals = np.einsum("its,shn->ithn", exact.posteriors(*data), holds)
        gaps = (
            marginals - model.marginals(*data),
            np.subtract(*(m.predict_proba(*data) for m in (exact, model))),
        )
        distances = (abs(gap).sum(axis=-1) / 2 for gap in gaps)
        cells = (f"{each.mean():.4f}, {each.max():.4f}" for each in distances)
        row(name, *cells, f"{model.score(*data):.4f} against {exact.score(*data):.4f}")


def twelve_things(n_seeds):
    header(
        "Twelve independent things to remember",
        "Outputs",
        "Model",
        "Solved",
        "Right",
        "Latches",
        "Fit, s",
    )
    for name, task, n in (
        ("answers to questions, at any step", step_tasks.many_things, 500),
        ("a vote of all twelve, at the last step", step_tasks.many_things_vote, 2000),
    ):
        model = APPROXIMATE()
        results = [
            (m.n_latches_, s, every) for m, s, every, _ in attempts(task, n, 100, model, n_seeds)
        ]
        latches, seconds, every = np.array(results).T
        solved = f"{(every == 1).sum()} of {n_seeds}"
        row(
            name,
            named(model),
            solved,
            f"{every.mean():.3f}",
            f"{latches.mean():.0f}",
            f"{seconds.mean():.1f}",
        )
    rng = np.random.default_rng(0)
    (X, Y), (fresh, truth) = (
        step_tasks.many_things_vote(rng, *size) for size in ((2000, 100), (200, 1000))
    )
    model, seconds = timed(LatchClassifier(random_state=0).fit, X, [ys[-1] for ys in Y])
    right = model.score(fresh, [ys[-1] for ys in truth])
    row(
        "the vote, as a label",
        named(model),
        f"{right == 1:d} of 1",
        f"{right:.3f}",
        model.n_latches_,
        f"{seconds:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", LatchWarning)
    free_components(args.seeds)
    soft_latches(args.seeds)
    cost_of_latches()
    distance_from_exact()
    twelve_things(args.seeds)


if __name__ == "__main__":
    main()
