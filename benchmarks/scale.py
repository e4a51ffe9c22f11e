"""Time and memory from 1 to 100 million events, beside polars, and on a Dask cluster.

The default run needs about 5 GB of disk, and polars about 11 GB of memory for its part.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.big_logs import write_log
from latchhmm import LatchClassifier, fit_folder, load, read_events

BILLION, WORKERS, BYTES_A_SECOND = 10**9, 32, 125e6  # for the estimate: 1 Gbit/s
POLARS = """
import sys, time, polars as pl
start = time.perf_counter()
pl.scan_parquet(sys.argv[1]).group_by("case").agg("event", pl.col("label").last()).collect()
print(time.perf_counter() - start)
"""


def measured(*arguments):
    """Run Python, and return its seconds, its peak memory in MB, and what it printed."""
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *map(str, arguments)], **pipes) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed: {printed}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e6, printed


def fit(folder):
    model = folder.with_suffix(".latch")
    command = "-m", "latchhmm", "fit", folder, "-o", model, "--scratch", folder.parent
    return *measured(*command)[:2], load(model)


def mistakes(classifier, fresh):
    return int((classifier.predict(fresh.sequences) != np.array(fresh.labels)).sum())


def one_machine(root, sizes, fresh):
    print("| events | fit, s | ns an event | against the size before | peak MB | polars, s | fit / polars | latches | mistakes |")  # noqa: E501  # fmt: skip
    print("|---:" * 9 + "|")
    before = None
    for size in sizes:
        write_log(folder := root / f"log-{size}", size)
        n_events = pl.scan_parquet(folder).select(pl.len()).collect().item()
        polars_seconds = float(measured("-c", POLARS, folder)[2])
        seconds, megabytes, classifier = fit(folder)
        each = seconds / n_events * 1e9
        growth = f"{each / before:.2f}x" if before else ""
        print(
            f"| {size:,} | {seconds:.1f} | {each:,.0f} | {growth} "
            f"| {megabytes:,.0f} | {polars_seconds:.2f} | {seconds / polars_seconds:.1f}x "
            f"| {classifier.n_latches_} | {mistakes(classifier, fresh)} |",
            flush=True,
        )
        before = each


class Meter:
    """A progress callback that adds up seconds and loopback bytes by stage."""

    def __init__(self):
        self.seconds, self.sent, self.n_updates = Counter(), Counter(), 0
        self.last = self.now()

    @staticmethod
    def now():
        import psutil

        cards = psutil.net_io_counters(pernic=True)
        return time.perf_counter(), (cards.get("lo") or cards["lo0"]).bytes_sent

    def __call__(self, stage, fraction):
        now = self.now()
        self.seconds[stage] += now[0] - self.last[0]
        self.sent[stage] += now[1] - self.last[1]
        self.n_updates += stage == "finishing" and fraction == 1
        self.last = now


def fit_on_cluster(folder, warm_up, n_workers):
    from distributed import Client, LocalCluster

    addresses = {"host": "127.0.0.1", "dashboard_address": None}
    one_core = {"threads_per_worker": 1, "env": {"POLARS_MAX_THREADS": "1"}}
    quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    local = LocalCluster(n_workers=n_workers, scheduler_kwargs=quiet, **addresses, **one_core)
    with local, Client(local) as client:
        classifier = LatchClassifier(n_jobs=1, random_state=0)
        fit_folder(classifier, warm_up, client=client, scratch=folder.parent)
        meter, start = Meter(), time.perf_counter()
        fit_folder(classifier, folder, client=client, scratch=folder.parent, progress=meter)
        return time.perf_counter() - start, meter, classifier


def cluster(root, size, warm_up, fresh):
    write_log(folder := root / "cluster", size)
    print(f"\n| workers | fit of {size:,} events, s | speed-up | updates | kB sent an update | largest difference | mistakes |")  # noqa: E501  # fmt: skip
    print("|---:" * 7 + "|")
    runs = [fit_on_cluster(folder, warm_up, n_workers) for n_workers in (1, 2)]
    answers = [classifier.predict_proba(fresh.sequences) for *_, classifier in runs]
    for i, (seconds, meter, classifier) in enumerate(runs):
        traffic = meter.sent["finishing"] / max(meter.n_updates, 1)
        print(
            f"| {i + 1} | {seconds:.1f} | {runs[0][0] / seconds:.2f}x | {meter.n_updates} "
            f"| {traffic / 1e3:,.0f} | {np.abs(answers[i] - answers[0]).max():.1g} "
            f"| {mistakes(classifier, fresh)} |"
        )
    seconds, meter, _ = runs[1]
    search, scale = meter.seconds["searching"], BILLION / size
    shared = (seconds - search) * scale * 2 / WORKERS
    network = meter.sent["finishing"] * scale / BYTES_A_SECOND
    print(
        f"\nAn estimate, not a measurement: a billion events on {WORKERS} such workers would send "
        f"{traffic * scale / 1e6:.1f} MB an update and take {shared + search + network:.0f} s "
        f"({shared:.0f} s of shared work, {search:.1f} s of search, and {network:.1f} s of updates "
        "at 1 Gbit/s), if the shared disk keeps up."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10, 100], help="of events")
    parser.add_argument("--cluster-millions", type=int, default=30, help="0 leaves the cluster out")
    parser.add_argument("--scratch", help="where the logs are written")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        root = Path(name)
        write_log(warm_up := root / "warm-up", 4_000_000, seed=1)
        fit(warm_up)  # compiles the kernels
        write_log(root / "fresh", 500_000, seed=2)
        fresh = read_events(list((root / "fresh").iterdir()))
        distinct = len(set(map(tuple, fresh.sequences))) / len(fresh)
        print(f"Mistakes are on {len(fresh):,} fresh cases, {distinct:.1%} of them distinct.\n")
        one_machine(root, [millions * 10**6 for millions in args.millions], fresh)
        if args.cluster_millions:
            cluster(root, args.cluster_millions * 10**6, warm_up, fresh)


if __name__ == "__main__":
    main()
