"""Synthetic logs of any size, as a folder of Parquet files.

A case is `fraud` if its first `Change address` is followed by an `Add payee`. The others have
them in the other order, or one of them once or twice, all among about 50 random fillers, so that
nearly all sequences are distinct. Files hold consecutive days, in each of which thousands of
cases are open at once.

A log to forecast has five columns of values in place of the label, and its cases end in a `Close`
or a `Chargeback`. That comes in 90% of the cases whose `Add payee`, after a `Change address`, has
an amount over 500, and in 0.2% of the others.
"""

from pathlib import Path

import numpy as np
import polars as pl

EVENTS = ["Change address", "Add payee", *(f"Routine step {i}" for i in range(28))]
ENDINGS = ["Close", "Chargeback"]
RISKS = 0.002, 0.9
MEAN_LENGTH = 50
FILE_EVENTS = 1_000_000
_PATTERNS = np.array([[0, 1], [1, 0], [0, 2], [2, 1], [0, 0], [1, 1]])  # The first is fraud.
_SHARES = [0.02, 0.3, 0.24, 0.24, 0.1, 0.1]
_PERIOD = 86_400_000_000  # microseconds


def write_log(folder, n_events, seed=0, forecast=False):
    """About `n_events` events. A case lasts up to a period, so most span two files."""
    rng, folder = np.random.default_rng(seed), Path(folder)
    folder.mkdir()
    n_files = -(-n_events // FILE_EVENTS)
    n_cases, late = n_events // n_files // MEAN_LENGTH, []
    for period in range(n_files):
        rows = _cases(rng, period * n_cases, n_cases, period)
        rows = pl.concat([*late, _with_values(rng, rows) if forecast else rows]).sort("time")
        cut = rows["time"].search_sorted((period + 1) * _PERIOD) if period + 1 < n_files else None
        late = [rows[cut:]]
        _spelt(rows[:cut]).write_parquet(folder / f"part-{period}.parquet")


def _cases(rng, first, n_cases, period):
    lengths = rng.integers(MEAN_LENGTH // 2, MEAN_LENGTH * 3 // 2 + 1, n_cases)
    starts, case = np.cumsum(lengths) - lengths, np.repeat(np.arange(n_cases), lengths)
    events = rng.integers(2, len(EVENTS), len(case), dtype=np.uint8)
    kinds = rng.choice(len(_PATTERNS), n_cases, p=_SHARES)
    one, other = np.sort(rng.integers(0, lengths - 1, (2, n_cases)), axis=0)
    events[starts + one], events[starts + other + 1] = _PATTERNS[kinds].T
    begins = period * _PERIOD + rng.integers(0, _PERIOD, n_cases)
    times = begins[case] + (np.arange(len(case)) - starts[case]) * (_PERIOD // lengths)[case]
    return pl.DataFrame(
        {"case": first + case, "event": events, "time": times, "label": (kinds == 0)[case]}
    )


def _with_values(rng, rows):
    """A case's last event is followed, a minute later, by its ending."""
    n, is_last = len(rows), pl.col("case").ne_missing(pl.col("case").shift(-1))
    rows = rows.with_columns(
        amount=np.round(500 * rng.lognormal(size=n), 2),
        items=rng.poisson(3, n),
        score=np.round(rng.random(n), 3),
        channel=pl.Series(["web", "app", "phone", "branch"]).gather(rng.integers(0, 4, n)),
        region=pl.lit(pl.Series(["north", "east", "south", "west"])).gather(pl.col("case") % 4),
    )
    is_large = ((pl.col("event") == 1) & (pl.col("amount") > 500)).any().over("case")
    lasts = rows.with_columns(pl.col("label") & is_large).filter(is_last)
    is_outcome = rng.random(len(lasts)) < np.take(RISKS, lasts["label"].to_numpy())
    ends = lasts.with_columns(
        event=pl.Series(len(EVENTS) + is_outcome, dtype=pl.UInt8), time=pl.col("time") + 60_000_000
    )
    return pl.concat([rows, ends]).drop("label")


def _spelt(rows):
    if "label" in rows:
        rows = rows.with_columns(
            label=pl.when("label").then(pl.lit("fraud")).otherwise(pl.lit("fine"))
        )
    return rows.with_columns(
        case="case-" + pl.col("case").cast(pl.String),
        event=pl.lit(pl.Series(EVENTS + ENDINGS)).gather(pl.col("event")),
        time=(pl.col("time") + 1_700_000_000_000_000).cast(pl.Datetime("us")),
    )
