"""The log that a detector learns from or scores, be it in memory or a folder's shards."""

import argparse
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import polars as pl

from latchhmm.cli.data import load_log
from latchhmm.cli.folders import is_streamed, open_data
from latchhmm.cli.terminal import progress_bar
from latchhmm.discover.learning import sampled_rows, share_to_learn_from
from latchhmm.reading.log import EventLog

if TYPE_CHECKING:
    from latchhmm.forecast.shards.opening import Folder
    from latchhmm.reading.folder.shard import Shard
    from latchhmm.reading.folder.store import Store

Result = TypeVar("Result")
Answer = Callable[[EventLog], pl.DataFrame]

_SHARDS_AT_ONCE = 16


@dataclass(frozen=True)
class WholeLog:
    log: EventLog

    def sample(self) -> EventLog:
        """Enough to learn from."""
        return self.log

    def total(self, stage: str, task: Callable[[EventLog], Result]) -> Result:
        """The sum of the task's results for each part."""
        return task(self.log)

    def answers(self, answer: Answer) -> Iterator[pl.DataFrame]:
        """Batches with a row for each case, in the order of the files."""
        yield answer(self.log)


@dataclass(frozen=True)
class ShardedLog:
    folder: "Folder"

    def sample(self) -> EventLog:
        from latchhmm.forecast.shards.joining import joined_logs

        store = self.folder.store
        task = partial(_sample, store, share_to_learn_from(store.n_cases, store.n_events))
        logs, places = zip(*self.folder.runner.map("sampling", task, store.shards), strict=True)
        return joined_logs(logs, np.concatenate(places))

    def total(self, stage: str, task: Callable[[EventLog], Result]) -> Result:
        store, runner = self.folder.store, self.folder.runner
        starts = range(0, len(store.shards), _SHARDS_AT_ONCE)
        rounds = (store.shards[start : start + _SHARDS_AT_ONCE] for start in starts)
        of_shard = partial(_of_shard, task, store)
        results = (one for shards in rounds for one in runner.map(stage, of_shard, shards))
        return reduce(operator.add, results)

    def answers(self, answer: Answer) -> Iterator[pl.DataFrame]:
        from latchhmm.forecast.shards.predicting import in_file_order

        return in_file_order(self.folder, answer)


@contextmanager
def opened(
    args: argparse.Namespace, reading: dict[str, Any] | None, labels: Literal["optional", "unused"]
) -> Iterator[WholeLog | ShardedLog]:
    if not is_streamed(args):
        yield WholeLog(load_log(args, reading, labels=labels))
        return
    with ExitStack() as stack:
        with progress_bar() as progress:  # It must be gone before results reach a terminal.
            folder = stack.enter_context(open_data(args, reading, labels, progress))
        yield ShardedLog(folder)


def _sample(store: "Store", share: float, shard: "Shard") -> tuple[EventLog, np.ndarray]:
    log = store.log(shard)
    rows = sampled_rows(len(log), share)
    return log.take(rows), shard.places()[rows]


def _of_shard(task: Callable[[EventLog], Result], store: "Store", shard: "Shard") -> Result:
    return task(store.log(shard))
