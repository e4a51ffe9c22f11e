"""An iterator that a thread keeps ahead of its reader."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
_AHEAD = 2  # items, so that one that is slow to make need not hold the reader up


@contextmanager
def worked_ahead(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """No item may be None. An error is raised in its turn, and the thread ends with the block."""

    def in_turn() -> Iterator[Item]:
        coming = deque(thread.submit(next, items, None) for _ in range(_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield in_turn()
