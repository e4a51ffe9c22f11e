"""An iterator that a thread keeps ahead of its reader."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def worked_ahead(items: Iterator[Item], n_ahead: int) -> Iterator[Iterator[Item]]:
    """No item may be None. An error is raised in its turn, and the thread ends with the block."""

    def in_turn() -> Iterator[Item]:
        coming = deque(thread.submit(next, items, None) for _ in range(n_ahead))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item

    thread = ThreadPoolExecutor(1)
    try:
        yield in_turn()
    finally:
        thread.shutdown(cancel_futures=True)


@contextmanager
def in_step(items: Iterator[Item], n_ahead: int) -> Iterator[Iterator[Item]]:
    """The same with no thread, for work that takes less time than starting one."""
    yield items
