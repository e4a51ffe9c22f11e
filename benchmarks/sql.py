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


def compare(path, databases):
    log = read_events(path, use_all=True)
    model = LatchClassifier(random_state=0, n_jobs=1).fit(log)
    expected, rules = model.predict_proba(log), model.rules()
    frame = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
    frame = frame.with_columns(row=pl.int_range(pl.len()))
    cells = [path.name.split(".")[0], f"{len(frame):,}", str(len(rules))]
    for database in databases:
        database.load("events", frame)
        sql, start = rules.to_sql(database.dialect, order="row"), time.perf_counter()
        found = database.run(sql)
        seconds = time.perf_counter() - start
        found = pl.DataFrame({"case": log.cases}).join(found, "case", "left", maintain_order="left")
        gap = np.abs(found.select(pl.col("^p_.*$")).to_numpy() - expected).max()
        cells += [f"{gap:.0e}", f"{seconds:.1f}"]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", help="names such as helpdesk (default: all)")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    paths = sorted(args.data.glob("rich/*.csv.gz"))
    paths += [args.data / f"{name}.csv.gz" for name in ("bpic2013", "hdfs")]
    warnings.simplefilter("ignore")
    print("| Log | Events | Rules | DuckDB: largest gap | seconds | PostgreSQL: gap | seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with postgres_server() as server:
        for path in paths:
            if not args.logs or path.name.split(".")[0] in args.logs:
                print(f"| {' | '.join(compare(path, [DuckDB(), server]))} |", flush=True)


if __name__ == "__main__":
    main()
