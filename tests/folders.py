"""Small logs that are streamed as if they were large."""

import numpy as np
import polars as pl

from benchmarks import tasks
from latchhmm import LatchClassifier
from latchhmm.learning.cluster import shards
from latchhmm.reading.folder import building


def shrink(monkeypatch):
    """Many shards, and a sample that is far smaller than the log."""
    monkeypatch.setattr(building, "PART_ROWS", (4000, 4000))
    monkeypatch.setattr(building, "SPILL_ROWS", (10_000, 10_000))
    monkeypatch.setattr(shards, "SEARCH", shards.SEARCH._replace(cases=600))
    monkeypatch.setattr(shards, "SHARDS_A_TASK", 2)


def write_cases(folder, sequences, labels, kind="parquet"):
    """In order of time, so that cases are interleaved and spread over three files."""
    n, length = sequences.shape
    case, step = np.divmod(np.arange(n * length), length)
    rows = pl.DataFrame(
        {
            "case": "c" + pl.Series(case).cast(pl.String),
            "event": "e" + pl.Series(sequences.ravel()).cast(pl.String),
            "time": case + step * 50,
            "label": np.asarray(labels).astype(str)[case],
        }
    ).sort("time", maintain_order=True)
    folder.mkdir()
    for i, part in enumerate(rows.iter_slices(len(rows) // 3 + 1)):
        getattr(part, f"write_{kind}")(folder / f"part-{i}.{kind}")
    return folder


def rare_pair(folder, seed=0, kind="parquet"):
    return write_cases(folder, *tasks.rare_pair(np.random.default_rng(seed), 4000, 8), kind)


def grower(**settings):
    """A classifier that grows several rules, and is quick about it."""
    return LatchClassifier(**{"max_latches": 8, "n_jobs": 1, "random_state": 0} | settings)


def many_causes(folder, seed=0):
    """Each of six events raises the odds, which calls for an additive model."""
    rng = np.random.default_rng(seed)
    sequences = rng.integers(0, 16, (4000, 8))
    logits = sum(1.5 * (sequences == event).any(axis=1) for event in range(6)) - 6
    return write_cases(folder, sequences, rng.random(4000) < 1 / (1 + np.exp(-logits)))
