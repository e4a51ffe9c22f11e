"""Where the tasks of a streamed log run: on this machine's threads, or on a Dask cluster.

Results come in the order of the tasks, so sums, and with them the model, are the same on both.
"""

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from itertools import count
from typing import Any

from latchhmm.control import Progress
from latchhmm.errors import InputError
from latchhmm.workers import Workers

MOST_THREADS = 4  # Each holds a piece of the log, and together they must fit in 2 GB.
KEPT_BYTES = 3 * 2**27
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


class Threads:
    def __init__(self, n_jobs: int | None, progress: Progress) -> None:
        self.progress = progress
        with Workers(n_jobs) as workers:
            self.n_threads = min(workers.n_threads, MOST_THREADS)

    def check_reach(self, paths: Sequence[str], scratch: str) -> None:
        """Threads see what this process sees."""

    def map(self, stage: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        n_done = count(1)

        def run(task: Any) -> Any:
            result = function(task)
            self.progress(stage, next(n_done) / len(tasks))
            return result

        with Workers(self.n_threads) as workers:
            return workers.map(run, tasks)

    def keep(self, stage: str, load: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """A handle on each `load(task)`. What does not fit in memory is loaded at each use."""
        sizes: list[int] = []

        def handle(task: Any) -> Callable[[], Any]:
            if sum(sizes) < KEPT_BYTES:
                data = load(task)
                sizes.append(data.nbytes)
                return lambda: data
            return partial(load, task)

        return self.map(stage, handle, tasks)

    def map_kept(self, stage: str, function: Callable[[Any], Any], kept: list[Any]) -> list[Any]:
        return self.map(stage, lambda handle: function(handle()), kept)


class Cluster:
    """Dask runs again whatever a worker held when it died, from the scratch folder."""

    def __init__(self, client: Any, progress: Progress) -> None:
        if not all(hasattr(client, name) for name in ("map", "run", "wait_for_workers")):
            raise InputError(f"client must be a dask.distributed Client, not {client!r:.60}")
        self.client, self.progress = client, progress

    def check_reach(self, paths: Sequence[str], scratch: str) -> None:
        with self._in_touch():
            self._wait_for_a_worker()
            try:
                views = self.client.run(_view, [*paths[:1], *paths[-1:], scratch])
            except ImportError:
                raise InputError("latchhmm must be installed on every worker") from None
        for worker, (version, missing) in views.items():
            if version != (own := metadata.version("latchhmm")):
                raise InputError(f"worker {worker} has latchhmm {version}, not {own}")
            if missing:
                raise InputError(
                    f"worker {worker} cannot see {missing[0]}. The data and the scratch folder "
                    "(--scratch, or --checkpoint) must have the same path on every machine"
                )

    def map(self, stage: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        from distributed import KilledWorker, as_completed

        futures = self._submit(stage, partial(_catching, function), tasks)
        results = {}
        with self._in_touch():
            try:
                for future in as_completed(futures, loop=self.client.loop):
                    results[future.key] = result = future.result()
                    if isinstance(result, Exception):
                        raise result
                    self.progress(stage, len(results) / len(futures))
                return [results[future.key] for future in futures]
            except KilledWorker:
                message = f"workers keep dying while {stage}: give them 1 GB a thread"
                raise OSError(message) from None
            finally:
                for future in futures:
                    future.release()

    def keep(self, stage: str, load: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """A handle on each `load(task)`, which stays on the worker that loaded it."""
        return self._submit(stage, load, tasks)

    map_kept = map

    def _submit(self, stage: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Any:
        name = f"{stage.replace(' ', '_')}-{secrets.token_hex(8)}"
        keys = [(name, i) for i in range(len(tasks))]
        with self._in_touch():
            return self.client.map(function, list(tasks), key=keys) if len(tasks) else []

    def _wait_for_a_worker(self) -> None:
        """By way of a task, since an adaptive cluster starts no worker until it has one. Such a
        cluster may wait its turn in a queue, for any time."""
        is_adaptive = getattr(self.client.cluster, "_adaptive", None) is not None
        try:
            self.client.submit(int, pure=False).result(None if is_adaptive else _WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"the cluster has had no workers for {_WORKER_SECONDS} s") from None

    @contextmanager
    def _in_touch(self) -> Iterator[None]:
        """Dask tells of a lost scheduler by many kinds of exception."""
        try:
            yield
        except Exception:
            if self.client.status == "running":
                raise
            raise ConnectionError(
                "the Dask scheduler is no longer there. With a checkpoint, the same fit on a new "
                "one goes on from here"
            ) from None


def _catching(function: Callable[[Any], Any], task: Any) -> Any:
    """Bad input is a result, not a failure for the worker to log with its traceback."""
    try:
        return function(task)
    except (InputError, OSError) as error:
        return error


def _view(paths: Sequence[str]) -> tuple[str, list[str]]:
    return metadata.version("latchhmm"), [path for path in paths if not os.path.exists(path)]


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'latchhmm[dask]'") from None
    # Dask logs a traceback for each failure that it also raises.
    for name in "distributed", "distributed.client":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client
