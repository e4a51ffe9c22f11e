"""The paper's protocol: which systems meet which tasks, and how each replication is judged."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from latchhmm import jit
from latchhmm.control import Progress
from latchhmm.paper import tasks
from latchhmm.paper.results import Result, Run
from latchhmm.paper.systems import LSTM, System, Training, train
from latchhmm.paper.tasks import TaskData

Draw = Callable[[np.random.Generator], TaskData]
Entrant = tuple[System, Training]

SYSTEMS = {
    "latch": (
        System("MIOFHMM", 2, 5),
        System("MIOHMM", 1, 5),
        System("IOFHMM", 2, 5),
        System("IOHMM", 1, 5),
    ),
    "order": (
        System("MIOFHMM", 2, 3),
        System("MIOHMM", 1, 9),
        System("IOFHMM", 2, 3),
        System("IOHMM", 1, 9),
    ),
    "value": (System("MIOFHMM", 1, 11), System("IOHMM", 1, 11), LSTM),
    "marker": (System("MIOFHMM", 1, 3), System("IOHMM", 1, 3), LSTM),
}


class Scope(NamedTuple):
    replications: int
    lags: tuple[int, ...]
    order_lengths: tuple[int, ...]
    test_lengths: tuple[int, ...]
    marker_spreads: tuple[int, ...] = (1, 2, 5, 10, 20, 39)  # the paper's `a`


FULL = Scope(20, (2, 3, 4, 5, 10, 100, 1000), (7, 20), (10, 20, 30, 100, 300, 1000, 100_000))
QUICK = Scope(2, (2, 3, 5, 10, 100), (20,), (10, 30, 100, 1000))


class Experiment(NamedTuple):
    task: str
    setting: int | None
    draw: Draw  # the training set, and then the validation set
    tests: dict[int, Draw]


def experiments(task: str, scope: Scope) -> list[Experiment]:
    if task == "latch":
        return [Experiment(task, t, partial(tasks.latch, n=500, lag=t), {}) for t in scope.lags]
    if task == "order":
        lengths = scope.order_lengths
        return [Experiment(task, t, partial(tasks.order, n=500, length=t), {}) for t in lengths]
    tests: dict[int, Draw]
    if task == "value":
        sizes = {t: min(1000, 5_000_000 // t) for t in scope.test_lengths}
        tests = {t: partial(tasks.value, n=n, length=t) for t, n in sizes.items()}
        return [Experiment(task, None, partial(tasks.value, n=1000), tests)]
    tests = {a: partial(tasks.marker, n=1000, a=a) for a in scope.marker_spreads}
    return [Experiment(task, None, partial(tasks.marker, n=1000), tests)]


def run(
    names: Sequence[str],
    scope: Scope,
    seed: int,
    n_jobs: int = -1,
    progress: Progress = lambda stage, fraction: None,
) -> Iterator[Result]:
    """Replications go to separate processes, so that each is timed on one core."""
    plan = [experiment for name in names for experiment in experiments(name, scope)]
    failed: set[tuple[str, Entrant]] = set()
    with Parallel(n_jobs, return_as="generator", batch_size=1) as parallel:
        for done, experiment in enumerate(plan):
            task, setting = experiment.task, experiment.setting
            stage = task if setting is None else f"{task} {setting:,}"
            listed = [entrant for entrant in _entrants(task) if (task, entrant) not in failed]
            able = [entrant for entrant in listed if can_represent(entrant[0], task)]
            jobs = (
                delayed(replicate)(experiment, able, seed, i) for i in range(scope.replications)
            )
            progress(stage, done / len(plan))
            replications = []
            for replication in parallel(jobs):
                replications.append(replication)
                progress(stage, (done + len(replications) / scope.replications) / len(plan))
            for entrant in listed:
                runs = tuple(found[entrant] for found in replications if entrant in able)
                yield (result := Result(task, setting, *entrant, runs))
                if task == "latch" and has_failed(result):
                    failed.add((task, entrant))


def can_represent(system: System, task: str) -> bool:
    """A lone latch that holds the first critical symbol cannot take in the second."""
    return not (task == "order" and system.name == "MIOHMM")


def has_failed(result: Result) -> bool:
    """Whether a system without latches goes on to no longer lag."""
    return not result.system.has_latches and 2 * result.n_stuck >= len(result.runs)


def replicate(
    experiment: Experiment, entrants: Sequence[Entrant], seed: int, replication: int
) -> dict[Entrant, Run]:
    """Draw new data, and give the same data to every entrant."""

    def generator(purpose: str) -> np.random.Generator:
        # Keyed by name, so that a result does not depend on what else is run.
        name = f"{experiment.task} {experiment.setting} {purpose}"
        return np.random.default_rng([seed, replication, zlib.crc32(name.encode())])

    data, validation = (experiment.draw(generator(name)) for name in ("training", "validation"))
    tests = {key: draw(generator(f"test {key}")) for key, draw in experiment.tests.items()}
    runs = {}
    for system, training in entrants:
        for _ in range(2):  # Compiling is not learning: if a run compiled, it is timed again.
            n_loaded = len(jit.loaded)
            learner = train(system, training, data, validation, generator(system.name))
            if len(jit.loaded) == n_loaded:
                break
        learnt, fits_training = learner.error(validation) == 0, learner.error(data) == 0
        errors = {key: learner.error(test) for key, test in tests.items() if learnt}
        runs[system, training] = Run(
            learnt, fits_training, learner.updates, learner.seconds, errors
        )
    return runs


def _entrants(task: str) -> list[Entrant]:
    both: tuple[Training, ...] = ("published", "defaults")
    entrants = [(s, way) for s in SYSTEMS[task] for way in (both[:1] if s == LSTM else both)]
    return [*entrants, (SYSTEMS[task][0], "raw")] if task == "marker" else entrants
