"""How often `LatchClassifier()` solves each synthetic task, with no options.

Solved means no error on 1,000 fresh sequences, both at the training length and at a multiple.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import tasks
from latchhmm import LatchClassifier, LatchWarning
from latchhmm.data.events import Events


class Trial(NamedTuple):
    task: Callable
    n_cases: int = 1000
    wrong: float = 0.0
    length: int = 100
    stretch: int = 100
    n_seeds: int = 50


AS_FILLERS = partial(tasks.first_after_trigger, share=1 / 3)
TRIALS = {
    "first symbol decides": Trial(tasks.first_symbol, 500),
    "order of two": Trial(tasks.order, 500),
    "order of three (8 classes)": Trial(tasks.order_of_three),
    "one of 10 values stored": Trial(tasks.stored_value),
    "exclusive-or of two rare events": Trial(tasks.exclusive_or, 500),
    "first A or B after a rare trigger": Trial(tasks.first_after_trigger),
    "first B after the first A comes before any C": Trial(tasks.b_before_c),
    "an event occurs at least three times": Trial(tasks.three_times),
    "order of two, 20% wrong": Trial(tasks.order, wrong=0.2),
    "order of two, 200 fillers": Trial(partial(tasks.order, n_fillers=200)),
    "order of two, 10% wrong, 100 fillers": Trial(partial(tasks.order, n_fillers=100), wrong=0.1),
    "order of two at 1,000 steps": Trial(tasks.order, 500, length=1000, stretch=10, n_seeds=10),
    "order of two at 10,000 steps": Trial(tasks.order, 500, length=10_000, stretch=10, n_seeds=10),
    "one positive in 100, by an ordered pair": Trial(tasks.rare_pair, 10_000, n_seeds=10),
    "first A or B after a trigger, as common as fillers": Trial(AS_FILLERS, 2000, n_seeds=100),
    "the same, 10% wrong": Trial(AS_FILLERS, 2000, wrong=0.1),
    "parity of three rare events": Trial(partial(tasks.exclusive_or, k=3), n_seeds=100),
    "parity of three among 15 rare events, 10% wrong": Trial(
        partial(tasks.exclusive_or, k=3, n_others=12), wrong=0.1
    ),
    "parity of four rare events": Trial(partial(tasks.exclusive_or, k=4)),
    "B lies between A and C": Trial(tasks.in_the_middle, n_seeds=100),
    "B lies between A and C, 10% wrong, 100 fillers": Trial(
        partial(tasks.in_the_middle, n_fillers=100), wrong=0.1
    ),
    "cyclic order of three, 10% wrong": Trial(tasks.cyclic_order, wrong=0.1),
    "order of two, reversed by a third, 10% wrong": Trial(tasks.reversed_by_third, wrong=0.1),
    "a race that picks the next race (6 classes)": Trial(tasks.nested_race, n_seeds=20),
    "four events in one order": Trial(tasks.four_in_order),
    "four events in one order, 5% wrong": Trial(tasks.four_in_order, 2000, wrong=0.05),
    "four events in one order, among their repeats": Trial(tasks.four_in_turn, n_seeds=20),
    "a vote of twelve orders": Trial(tasks.vote, 2000, n_seeds=20),
    "random labels (solved: no latch)": Trial(tasks.random_labels, n_seeds=20),
}


def packed(x):
    """The rows of `x` without a pass through Python lists, which long tests could not afford."""
    return Events(tuple(range(x.max() + 1)), x.ravel(), np.arange(len(x) + 1) * x.shape[1])


def attempt(trial, seed):
    """Whether the task was solved, the model's latches, and the CPU seconds that fitting took."""
    rng = np.random.default_rng(seed)
    x, y = trial.task(rng, trial.n_cases, trial.length)
    y = tasks.mislabelled(rng, y, trial.wrong)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=LatchWarning):
        model = LatchClassifier(n_jobs=1, random_state=seed).fit(x, y)
    seconds = time.process_time() - start
    if trial.task is tasks.random_labels:
        return model.n_latches_ == 0, model.n_latches_, seconds
    lengths = [trial.length] * 10 + [trial.length * trial.stretch] * 10
    tests = (trial.task(rng, 100, length) for length in lengths)
    return all(model.score(packed(x), y) == 1 for x, y in tests), model.n_latches_, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, help="at most this many for each task")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="tasks whose name has this text")
    args = parser.parse_args()
    attempt(TRIALS["order of two"], 0)  # Compiles.
    print("| Task | Cases | Solved | Latches (median) | Fit, s (median, worst) |")
    print("|---|--:|--:|--:|--:|")
    for name, trial in TRIALS.items():
        if args.only in name:
            seeds = args.first_seed + np.arange(min(trial.n_seeds, args.seeds or trial.n_seeds))
            solved, latches, seconds = np.array([attempt(trial, seed) for seed in seeds]).T
            missed = f" (not seeds {seeds[solved == 0].tolist()})" if not solved.all() else ""
            print(
                f"| {name} | {trial.n_cases:,} | {solved.sum():.0f} of {len(seeds)}{missed} "
                f"| {np.median(latches):.0f} | {np.median(seconds):.2f}, {seconds.max():.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
