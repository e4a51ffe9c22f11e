"""Accuracy and fit time on the order task, beside networks, RPNI and boosting, on one thread.

Each network is run in two settings, and the one with the better accuracy is shown; of two that
are within 0.005, the faster. Figures are medians over seeds; times are CPU seconds.
"""

import argparse
import multiprocessing
import time

import numpy as np
from aalpy.learning_algs import run_RPNI
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks import tasks
from benchmarks.features import Counts
from benchmarks.networks import Recurrent
from latchhmm import LatchClassifier

N_CASES = 500
RPNI_SECONDS = 30
NETWORK_SETTINGS = {"hidden": 16, "rate": 0.03}, {"hidden": 32, "rate": 0.015}


class RPNI:
    def fit(self, x, y):
        data = [(tuple(sequence), label) for sequence, label in zip(x, y.tolist(), strict=True)]
        self.machine = run_RPNI(data, "moore", input_completeness="self_loop", print_info=False)
        return self

    def predict(self, x):
        start = self.machine.initial_state
        return [self.machine.execute_sequence(start, sequence)[-1] for sequence in x]


def networks(cell):
    return lambda seed: [
        Recurrent(cell, batch=32, patience=10, epochs=40, seed=seed, **settings)
        for settings in NETWORK_SETTINGS
    ]


MODELS = {
    "latchhmm": lambda seed: [LatchClassifier(n_jobs=1, random_state=seed)],
    "LSTM": networks("LSTM"),
    "GRU": networks("GRU"),
    "RPNI": lambda seed: [RPNI()],
    "boosting": lambda seed: [make_pipeline(Counts(300), HistGradientBoostingClassifier())],
}


def measure(model, length, wrong, seed):
    rng = np.random.default_rng(seed)
    (x, y), (x_test, y_test) = tasks.order(rng, N_CASES, length), tasks.order(rng, 1000, length)
    x, y = x.tolist(), tasks.mislabelled(rng, y, wrong)
    start = time.process_time()
    model.fit(x, y)
    seconds = time.process_time() - start
    return np.mean(model.predict(x_test.tolist()) == y_test), seconds


def measure_within_limit(*arguments):
    """RPNI's automaton can grow with the noise, and its time with it."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(measure, arguments).get(RPNI_SECONDS)


def cell(name, length, wrong, n_seeds):
    run = measure_within_limit if name == "RPNI" else measure
    try:
        runs = [[run(one, length, wrong, k) for one in MODELS[name](k)] for k in range(n_seeds)]
    except multiprocessing.TimeoutError:
        return f"stopped at {RPNI_SECONDS} s"
    settings = np.median(runs, axis=0)
    accurate = settings[settings[:, 0] >= settings[:, 0].max() - 0.005]
    accuracy, seconds = accurate[accurate[:, 1].argmin()]
    return f"{accuracy:.3f} in {seconds:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="at 100 steps; 1,000 steps get one")
    args = parser.parse_args()
    with threadpool_limits(1):
        for name in "latchhmm", "LSTM", "GRU":  # Compiles and loads.
            measure(MODELS[name](0)[0], 100 if name == "latchhmm" else 10, 0.1, 99)
        print("| Steps | Wrong labels |", " | ".join(MODELS), "|")
        print("|--:" * (2 + len(MODELS)) + "|")
        for length, n_seeds in (100, args.seeds), (1000, 1):
            for wrong in 0, 0.1:
                cells = [cell(name, length, wrong, n_seeds) for name in MODELS]
                print(f"| {length:,} | {wrong:.0%} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
