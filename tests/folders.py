"""Small logs that are streamed as if they were large."""

import numpy as np
import polars as pl

from benchmarks import tasks
from latchhmm import LatchClassifier
from latchhmm.forecast.shards import shards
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


def write_rows(folder, rows):
    folder.mkdir()
    rows = rows.sort("time", maintain_order=True)
    rows = rows.with_columns(time=pl.from_epoch(pl.col("time").cast(pl.Int64) + 10**9))
    for i, part in enumerate(rows.iter_slices(len(rows) // 2 + 1)):
        part.write_parquet(folder / f"part-{i}.parquet")
    return folder


def orders(folder, n=2000):
    """A first `Pay` of over 70 mostly ends in a `Refund`, and such cases are short."""
    rng = np.random.default_rng(0)
    amount = rng.integers(0, 100, n)
    is_refunded = rng.random(n) < np.where(amount > 70, 0.8, 0.05)
    lengths = np.where(is_refunded, rng.integers(3, 6, n), rng.integers(3, 12, n))
    case = np.repeat(np.arange(n), lengths)
    step = np.arange(len(case)) - (np.cumsum(lengths) - lengths)[case]
    event = np.where(step == 0, "Pay", rng.choice(["Pack", "Ask", "Note"], len(case)))
    event = np.where(
        step + 1 < lengths[case], event, np.where(is_refunded, "Refund", "Close")[case]
    )
    rows = {
        "case": "c" + pl.Series(case).cast(pl.String),
        "event": event,
        "time": case * 600 + step * np.where(amount > 70, 7200, 3600)[case],
        "amount": pl.Series(np.where(step == 0, amount[case], np.nan), nan_to_null=True),
        "shop": rng.choice(["north", "south"], n)[case],
        "cost": (10.0 * (amount > 70) + rng.normal(size=n)).round(2)[case],
    }
    return write_rows(folder, pl.DataFrame(rows))


def hosts(folder, n=12_000):
    """On each of 12 hosts, most of the rare `Warn`s are followed by a `Crash` in five minutes."""
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "case": "h" + pl.Series(rng.integers(0, 12, n)).cast(pl.String),
            "event": rng.choice(["Warn", "Get", "Put"], n, p=[0.02, 0.49, 0.49]),
            "time": rng.integers(0, 2 * 86_400, n),
        }
    )
    crashes = rows.filter(event="Warn").sample(fraction=0.8, seed=0)
    crashes = crashes.with_columns(event=pl.lit("Crash"), time=pl.col("time") + 300)
    return write_rows(folder, pl.concat([rows, crashes]))
