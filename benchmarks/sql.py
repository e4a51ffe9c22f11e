"""Does a fitted model's query give what `predict` gives? On real logs, in DuckDB and PostgreSQL.

python -m benchmarks.sql [--data FOLDER] [LOG ...]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from latchhmm import LatchClassifier, read_events
from tests.latches.databases import DuckDB, postgres_server

SEARCH_SECONDS = 10  # Any model will do, so the search is cut short.
LABELLED = "bpic2012_10d helpdesk hospital_billing oulad_100d physionet2012 sepsis_icu"
LOGS = {f"rich/{name}": {} for name in LABELLED.split()} | {
    "hdfs": {},
    "whole/sepsis": {"outcome": "Admission IC", "as_of": "2014-10-01", "separator": ";"},
    "whole/bpic2020": {"slower_than": "4d", "at_step": 1, "timezone": "Europe/Amsterdam"},
    "whole/retail": {"outcome": "Order", "within": "90d", "as_of": "2011-10-01"},
}


def compare(path, options, databases):
    log = read_events(path, use_all=True, **options)
    model = LatchClassifier(random_state=0, n_jobs=1, max_time=SEARCH_SECONDS).fit(log)
    as_of, rules = options.get("as_of"), model.rules()
    start = time.perf_counter()
    log = read_events(path, like=model, as_of=as_of)
    expected = model.predict_proba(log)
    seconds = [time.perf_counter() - start]

    separator = options.get("separator", ",")
    frame = pl.read_csv(path, separator=separator, try_parse_dates=True, infer_schema_length=None)
    frame = frame.with_columns(row=pl.int_range(pl.len()))
    gaps = []
    for database in databases:
        database.load("events", frame)
        sql = rules.to_sql(database.dialect, order="row", as_of=as_of)
        start = time.perf_counter()
        found = database.run(sql)
        seconds.append(time.perf_counter() - start)
        assert len(found) == len(log)
        found = pl.DataFrame({"case": log.cases}).join(found, "case", "left", maintain_order="left")
        if log.schema.forecasts:
            assert found["status"].to_list() == log.status.tolist()
        gaps.append(np.abs(found.select(pl.col("^p_.*$")).to_numpy() - expected).max())
    sizes = [f"{len(frame):,}", str(len(rules))]
    return [*sizes, *(f"{gap:.0e}" for gap in gaps), " / ".join(f"{s:.1f}" for s in seconds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", help=f"of {', '.join(LOGS)} (default: all)")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Log | Events | Rules | DuckDB's gap | PostgreSQL's | Seconds: predict / the two |")
    print("|---|--:|--:|--:|--:|--:|")
    with postgres_server() as server:
        for name in args.logs or LOGS:
            cells = compare(args.data / f"{name}.csv.gz", LOGS[name], [DuckDB(), server])
            print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
