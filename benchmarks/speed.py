"""The time of an update and of each query, beside hmmlearn and dynamax.

python -m benchmarks.speed [memory] [updates] [queries]

docs/benchmarks/speed.md has the method.
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import dynamax_queries, dynamax_update, hmmlearn_queries, hmmlearn_update
from latchhmm import IOHMM, MIOFHMM
from latchhmm.jit.codegen import Variable, compile_staged, each, has_wide_vectors

SEQUENCES, LENGTH, SYMBOLS, RESTARTS, ROUNDS = 500, 100, 8, 8, 3
# The updates in one fit, for each number of states, so that none takes more than a few seconds.
LATCH_UPDATES = {9: 100, 27: 30, 81: 20}
DENSE_UPDATES = {9: 50, 27: 8, 81: 2}
PEER_UPDATES = {9: 10, 27: 4, 81: 2}
LATCHES = {9: 2, 27: 3, 81: 4}
LAST, EVERY, DENSE = "MIOFHMM, last step", "MIOFHMM, every step", "IOHMM, every step"
CASES = LAST, EVERY, DENSE

INPUTS, OUTPUTS = np.random.default_rng(0).integers(SYMBOLS, size=(2, SEQUENCES, LENGTH))
NUMBERS = np.random.default_rng(0).normal(size=(SEQUENCES, LENGTH))
QUERY_STATES, QUERY_ROUNDS = (3, 9, 27), 10

LONG_FIT = """
import resource, sys, time
import numpy as np
from latchhmm import MIOFHMM

X, Y = np.random.default_rng(0).integers(8, size=(2, 1, {length}), dtype=np.int8)
start = time.perf_counter()
model = MIOFHMM(4, 3, n_restarts=1, max_iter=1, tol=0, random_state=0).fit(X, Y)
assert np.isfinite(model.history_).all()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, time.perf_counter() - start)
"""


def ours(case, n_states, n_restarts=RESTARTS, n_jobs=1):
    """A function that times a whole fit, from Python lists, in seconds per update and restart."""
    X, Y = INPUTS.tolist(), OUTPUTS.tolist()
    if case == LAST:
        Y = [[None] * (LENGTH - 1) + row[-1:] for row in Y]
    if case == DENSE:
        make, n_updates = partial(IOHMM, n_states), DENSE_UPDATES[n_states]
    else:
        make, n_updates = partial(MIOFHMM, LATCHES[n_states], 3), LATCH_UPDATES[n_states]

    def run(n_updates):
        model = make(
            n_restarts=n_restarts, max_iter=n_updates, tol=0, n_jobs=n_jobs, random_state=0
        )
        start = time.perf_counter()
        model.fit(X, Y)
        return (time.perf_counter() - start) / len(model.history_) / n_restarts

    if n_jobs == 1:
        run(1)  # Compiles, for any number of threads.
    return partial(run, n_updates)


def peer(update, n_states):
    run, n_updates = update(OUTPUTS, n_states), PEER_UPDATES[n_states]

    def timed():
        start = time.perf_counter()
        run(n_updates)
        return (time.perf_counter() - start) / n_updates

    return timed


def best_of(timers, n_rounds=ROUNDS):
    """Nanoseconds a step for each timer. They take turns, so that all meet the same machine."""
    rounds = [[timer() for timer in timers.values()] for _ in range(n_rounds)]
    return dict(zip(timers, np.min(rounds, axis=0) * 1e9 / INPUTS.size, strict=True))


@contextmanager
def one_core():
    """JAX has no setting that holds it to one thread, so the process is pinned."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    with threadpool_limits(1):
        yield
    os.sched_setaffinity(0, cores)


def arithmetic_peak():
    """Multiply-adds of float64 in a nanosecond, with every operand in a register."""
    lanes, n_sums, n_turns = 8 if has_wide_vectors() else 4, 12, 20_000_000

    def body(turns, numbers):
        sums, factor = [Variable(numbers[i]) for i in range(n_sums)], numbers[n_sums]
        for _ in each(turns):
            for total in sums:
                total.value = total.value * factor + factor
        for i, total in enumerate(sums):
            numbers[i] = total.value

    kernel, times = compile_staged(body, f"peak_{lanes}", lanes), []
    for _ in range(6):
        start = time.process_time()
        kernel(n_turns, np.full((n_sums + 1, lanes), 0.5))
        times.append(time.process_time() - start)
    return lanes * n_sums * n_turns / min(times) / 1e9


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def updates():
    peers = {f"hmmlearn {version('hmmlearn')}": hmmlearn_update}
    peers[f"dynamax {version('dynamax')}"] = dynamax_update
    peak, times = one_core()(arithmetic_peak)(), {}
    for n in LATCHES:
        with one_core():  # JAX's threads start here, and keep to this core.
            timers = {name: peer(update, n) for name, update in peers.items()}
        timers |= {(case, r): ours(case, n, r) for r in (RESTARTS, 1) for case in CASES}
        timers = {name: one_core()(timer) for name, timer in timers.items()}
        timers |= {(case, "two threads"): ours(case, n, n_jobs=2) for case in CASES}
        times[n] = best_of(timers)
    sizes = [f"{n} states" for n in LATCHES]
    rows = [[name, 1, *(f"{times[n][name]:,.0f}" for n in LATCHES)] for name in peers]

    def cell(case, restarts, n):
        own = times[n][case, restarts]
        return f"{own:,.1f} (**{min(times[n][name] for name in peers) / own:.1f}x**)"

    for restarts in (RESTARTS, 1):
        rows += [[case, restarts, *(cell(case, restarts, n) for n in LATCHES)] for case in CASES]
    print_table(["ns per step, update and restart", "Restarts", *sizes], rows)

    def share(case, n):
        n_arcs = n * n if case == DENSE else 5 ** LATCHES[n]
        return f"{3 * n_arcs / times[n][case, RESTARTS] / peak:.0%}"

    rows = [[case, *(share(case, n) for n in LATCHES)] for case in CASES]
    print_table([f"Share of the peak, {2 * peak:.0f} GFLOP/s", *sizes], rows)

    def gain(case, n):
        return f"{times[n][case, RESTARTS] / times[n][case, 'two threads']:.2f}x"

    rows = [[case, *(gain(case, n) for n in LATCHES)] for case in CASES]
    print_table(["Two threads against one", *sizes], rows)


def query_timer(query):
    """It goes first once, so that every contestant meets warm caches and nothing compiles."""

    def timed():
        query()
        start = time.process_time()
        query()
        return time.process_time() - start

    return timed


def query_cells(emission, n_states):
    """For each query, our time and the faster peer's."""
    Y = OUTPUTS if emission == "categorical" else NUMBERS
    model = IOHMM(n_states, emission=emission, n_restarts=1, max_iter=1, n_jobs=1, random_state=0)
    model.fit(None, Y[:50])
    peers = {"hmmlearn": hmmlearn_queries(Y, n_states), "dynamax": dynamax_queries(Y, n_states)}
    for name in peers["dynamax"]:
        contestants = {peer: own[name] for peer, own in peers.items() if name in own}
        contestants["latchhmm"] = partial(getattr(model, name), None, Y)
        timers = {who: query_timer(query) for who, query in contestants.items()}
        times = best_of(timers, QUERY_ROUNDS)
        own, rival = times.pop("latchhmm"), min(times.values())
        yield name, f"{own:,.0f} / {rival:,.0f} (**{rival / own:.1f}x**)"


@one_core()
def queries():
    rows = []
    for emission in "categorical", "gaussian":
        columns = [dict(query_cells(emission, n_states)) for n_states in QUERY_STATES]
        rows += [[f"`{name}`", emission, *(own[name] for own in columns)] for name in columns[0]]
    print_table(
        ["ns a step, ours / peer's", "Emission", *(f"{n} states" for n in QUERY_STATES)], rows
    )


def memory():
    def fit(length):
        command = [sys.executable, "-c", LONG_FIT.format(length=length)]
        peak, seconds = map(float, subprocess.check_output(command).split())
        return [f"{length:,}", f"{peak / 1e6:.0f} MB", f"{seconds:.1f} s"]

    fit(100_000)  # Compiles.
    rows = [fit(100_000), fit(10_000_000)]
    print_table(["Steps in one sequence, 81 states", "Peak memory", "Fit"], rows)


if __name__ == "__main__":
    # Memory comes first, since a child's peak starts from its parent's.
    for part in (memory, updates, queries):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
