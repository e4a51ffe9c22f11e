"""Threads over fixed tasks. Results keep the order of the tasks, whatever the thread count."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers:
    """A pool that lives for one call, so that none is left running across a fork."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        n_jobs = n_jobs or 1
        self.n_threads = n_jobs if n_jobs > 0 else max(1, _n_cores() + 1 + n_jobs)
        self._pool = ThreadPoolExecutor(self.n_threads - 1) if self.n_threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        if self._pool is None or len(tasks) < 2:
            return [function(task) for task in tasks]
        waiting = deque(enumerate(tasks))
        results: dict[int, Result] = {}

        def drain() -> None:
            while True:
                try:
                    index, task = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(task)

        # The calling thread works too, which hides the time that the others take to wake.
        others = [self._pool.submit(drain) for _ in range(min(self.n_threads, len(tasks)) - 1)]
        try:
            drain()
        finally:
            waiting.clear()
        for other in others:
            if not other.cancel():
                other.result()
        return [results[index] for index in range(len(tasks))]


SERIAL = Workers(1)


def _n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
