"""Outputs at every step on real protocol machines, beside AALpy's passive learners.

Traces are random walks from the start state. A learner is judged on clean, fresh walks, by the
share of outputs that it predicts from the inputs alone.
"""

import argparse
import re
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.step_tasks import accuracy
from latchhmm import IOHMM, LatchWarning

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "machines"
EDGE = re.compile(r'(\w+)\s*->\s*(\w+)\s*(?:\[label=(?:"(.*)"|<(.*)>)\s*\])?')


def read_machine(path):
    """The start state, and the next state and output for each (state, input)."""
    start, table = None, {}
    for source, target, plain, marked in EDGE.findall(path.read_text()):
        if source == "__start0":
            start = target
            continue
        inputs, output = plain.split("/", 1) if plain else marked.split("<br />")
        for x in [inputs] if plain else inputs.split("|"):
            table[source, x.strip()] = target, output.strip()
    return start, table


def walks(machine, rng, n, length, wrong=0.0):
    start, table = machine
    inputs, outputs = sorted({x for _, x in table}), sorted({y for _, y in table.values()})
    X, Y = rng.choice(np.array(inputs, object), (n, length)).tolist(), []
    for xs in X:
        state, ys = start, []
        for x in xs:
            state, y = table[state, x]
            if rng.random() < wrong:
                y = outputs[(outputs.index(y) + rng.integers(1, len(outputs))) % len(outputs)]
            ys.append(y)
        Y.append(ys)
    return X, Y


def ours(make):
    def learn(X, Y):
        with warnings.catch_warnings(action="ignore", category=LatchWarning):
            return make().fit(X, Y).predict

    return learn


def rpni(X, Y):
    from aalpy.learning_algs import run_RPNI

    data = [(tuple(xs[: t + 1]), y) for xs, ys in zip(X, Y, strict=True) for t, y in enumerate(ys)]
    with redirect_stdout(None):
        machine = run_RPNI(data, "mealy", input_completeness="self_loop", print_info=False)
    if machine is None:
        raise ValueError("refuses the data")

    def follow(state, x):
        return state.transitions[x], state.output_fun[x]

    return _stepping(machine.initial_state, follow)


def alergia(X, Y, eps):
    from aalpy.learning_algs import run_Alergia

    data = [list(zip(xs, ys, strict=True)) for xs, ys in zip(X, Y, strict=True)]
    machine = run_Alergia(data, "smm", eps=eps)

    def follow(state, x):
        options = state.transitions.get(x)
        return max(options, key=lambda option: option[2])[:2] if options else (state, None)

    return _stepping(machine.initial_state, follow)


def _stepping(start, follow):
    def outputs(xs):
        state = start
        for x in xs:
            state, y = follow(state, x)
            yield y

    return lambda X: [list(outputs(xs)) for xs in X]


# Each has a list of settings. Its cell shows the one that does best on the test.
LEARNERS = {
    "The input alone": [ours(lambda: IOHMM(1, random_state=0))],
    "IOHMM, 48 states": [
        ours(lambda: IOHMM(48, init="random", n_restarts=4, tol=0, random_state=0))
    ],
    "RPNI": [rpni],
    "Alergia": [partial(alergia, eps=eps) for eps in (0.005, 0.05, 0.5, 1.0, 1.5)],
}


def cell(learners, training, test):
    results = []
    for learn in learners:
        start = time.perf_counter()
        try:
            predict = learn(*training)
        except ValueError as error:
            return str(error)
        seconds = time.perf_counter() - start
        results.append((accuracy(predict(test[0]), test[1]), seconds))
    return "{:.4f} ({:.1f} s)".format(*max(results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="Mealy machines as DOT files")
    parser.add_argument("--traces", type=int, default=1000)
    parser.add_argument("--length", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (paths := sorted(args.folder.glob("*.dot"))):
        parser.error(f"{args.folder} has no DOT files")
    print("| Machine (states) | Wrong outputs | " + " | ".join(LEARNERS) + " |")
    print("|---|--:|" + "--:|" * len(LEARNERS))
    for path in paths:
        machine, rng = read_machine(path), np.random.default_rng(args.seed)
        name = f"{path.stem.split('_')[0]} ({len({state for state, _ in machine[1]})})"
        test = walks(machine, rng, 1000, args.length)
        for wrong in 0.0, 0.05:
            training = walks(machine, rng, args.traces, args.length, wrong)
            cells = (cell(learn, training, test) for learn in LEARNERS.values())
            print(f"| {name} | {wrong:.0%} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
