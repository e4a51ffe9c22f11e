"""Time and memory from 1 to 100 million events, beside polars, and on a Dask cluster.

The default run needs about 5 GB of disk, and polars about 11 GB of memory for its part.
"""

import argparse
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
# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak / 1e6 * (1 if sys.platform == "darwin" else 1024))
"""


def numbers_from(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{arguments} failed with status {done.returncode}: {done.stderr}")
    return [float(word) for word in done.stdout.split()]


def fit(folder):
    """Seconds, peak megabytes, and the classifier."""
    model = folder.with_suffix(".latch")
    command = "-m", "latchhmm", "fit", folder, "-o", model, "--scratch", folder.parent
    return *numbers_from(LAUNCHER, *command), load(model)


def mistakes(classifier, fresh):
    return int((classifier.predict(fresh.sequences) != np.array(fresh.labels)).sum())


def header(*names):
    print(f"\n| {' | '.join(names)} |\n{'|---:' * len(names)}|")


def one_machine(root, sizes, fresh):
    ours = "fit, s", "ns an event", "against the size before", "peak MB"
    header("events", *ours, "polars, s", "fit / polars", "latches", "mistakes")
    before = None
    for size in sizes:
        write_log(folder := root / f"log-{size}", size)
        n_events = pl.scan_parquet(folder).select(pl.len()).collect().item()
        [polars_seconds] = numbers_from(POLARS, folder)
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
    timing = f"fit of {size:,} events, s", "speed-up"
    header("workers", *timing, "updates", "kB sent an update", "largest difference", "mistakes")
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
        print(f"Mistakes are on {len(fresh):,} fresh cases, {distinct:.1%} of them distinct.")
        one_machine(root, [millions * 10**6 for millions in args.millions], fresh)
        if args.cluster_millions:
            cluster(root, args.cluster_millions * 10**6, warm_up, fresh)


if __name__ == "__main__":
    main()
