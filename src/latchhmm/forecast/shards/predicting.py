"""Predicting and scoring a shard at a time."""

import operator
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import polars as pl

from latchhmm.atomic import replacing
from latchhmm.forecast.scoring import Score, Scorer, examples_of
from latchhmm.forecast.shards.opening import Folder
from latchhmm.forecast.shards.shards import in_groups
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.folder.store import Store
from latchhmm.reading.log import EventLog

Answer = Callable[[EventLog], pl.DataFrame]  # a row for each case. It is sent to the workers.

BATCH_CASES = 500_000
_SCORES_AT_ONCE = 64


def in_file_order(folder: Folder, answer: Answer) -> Iterator[pl.DataFrame]:
    """Each shard's results go to disk, and are merged from there into the order of the files."""
    shards, task = folder.store.shards, partial(_predict, answer, folder.store)
    marks = np.sort(np.concatenate(folder.runner.map("predicting", task, shards)))
    step = max(BATCH_CASES * len(marks) // folder.store.n_cases, 1)
    return _merged(shards, [0, *np.unique(marks[step::step]).tolist(), np.iinfo(np.int64).max])


def _merged(shards: list[Shard], edges: list[int]) -> Iterator[pl.DataFrame]:
    for low, high in pairwise(edges):
        batch = pl.concat([_between(shard, low, high) for shard in shards])
        if len(batch := batch.sort("place", maintain_order=True)):
            yield batch.drop("place")


def _predict(answer: Answer, store: Store, shard: Shard) -> np.ndarray:
    """Returns some evenly spaced places, from which batches of even size are planned."""
    places, log = shard.places(), store.log(shard)
    frame = answer(log).with_columns(place=places)
    with replacing(_results(shard)) as stream:
        frame.write_ipc(stream)
    return places[::64]


def _between(shard: Shard, low: int, high: int) -> pl.DataFrame:
    start, stop = np.searchsorted(shard.places(), [low, high]).tolist()
    return pl.scan_ipc(_results(shard), glob=False).slice(start, stop - start).collect()


def _results(shard: Shard) -> str:
    return f"{os.path.splitext(shard.path)[0]}.predicted"


def score(scorer: Scorer, folder: Folder) -> Score:
    task = partial(_score, scorer, folder.store)
    rounds = in_groups(in_groups(folder.store.shards), _SCORES_AT_ONCE)
    scores = (found for groups in rounds for found in folder.runner.map("scoring", task, groups))
    return reduce(operator.add, scores)


def _score(scorer: Scorer, store: Store, shards: list[Shard]) -> Score:
    total = Score()
    for shard in shards:
        with suppress(NothingLeftError):  # All of its moments may be too recent.
            total += scorer(examples_of(store.log(shard)))
    return total
