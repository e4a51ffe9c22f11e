"""Time and memory: from 1 to 100 million events beside polars, in one long case, and on Dask.

The default run needs about 10 GB of disk, and polars about 4 GB of memory for its part.
"""

import argparse
import shutil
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

TABLES = "forecast", "labels", "long-case", "cluster"
FORECAST = {"outcome": "Chargeback", "end": "Close", "use_all": True}
FLAGS = "--outcome", "Chargeback", "--end", "Close", "--use-all"
POLARS = """
import glob, sys, time, polars as pl
start, files = time.perf_counter(), sorted(glob.glob(sys.argv[1] + "/*"))
for first in range(0, len(files), 10):  # All of them at once would not fit in memory.
    rows = pl.scan_parquet(files[first : first + 10])
    is_labelled = "label" in rows.collect_schema()
    wanted = ["event", pl.col("label").last()] if is_labelled else [pl.all()]
    rows.group_by("case").agg(wanted).collect()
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


def fit(folder, flags=()):
    """Seconds, peak megabytes, and the classifier."""
    model = folder.with_suffix(".latch")
    command = "-m", "latchhmm", "fit", folder, "-o", model, "--scratch", folder.parent
    return *numbers_from(LAUNCHER, *command, *flags), load(model)


def mistakes(classifier, fresh):
    return int((classifier.predict(fresh.sequences) != np.array(fresh.labels)).sum())


def header(*names):
    print(f"\n| {' | '.join(names)} |\n{'|---:' * len(names)}|")


def forecast_figures(classifier, fresh):
    """The mean forecast over the true rate, and the log-loss, at every moment."""
    examples = fresh.examples()
    found = classifier.predict_proba(examples.moments)
    ratio = found[:, 0].sum() / (examples.targets == 0).sum()
    return f"{ratio:.2f} | {-np.log(found[np.arange(len(found)), examples.targets]).mean():.4f}"


def fresh_log(root, forecast):
    write_log(folder := root / f"fresh-{forecast}", 1_000_000, seed=2, forecast=forecast)
    return read_events(list(folder.iterdir()), **FORECAST if forecast else {})


def one_machine(root, sizes, forecast):
    fresh, judge = fresh_log(root, forecast), forecast_figures if forecast else mistakes
    quality = ["forecast / truth", "log-loss"] if forecast else ["mistakes"]
    print(f"\n{'A forecast' if forecast else 'Labels'}, judged on {len(fresh):,} fresh cases:")
    ours = "fit, s", "ns an event", "against the size before", "peak MB"
    header("events", *ours, "polars, s", "fit / polars", "latches", *quality)
    before = None
    for size in sizes:
        write_log(folder := root / "log", size, forecast=forecast)
        n_events = pl.scan_parquet(folder).select(pl.len()).collect().item()
        [polars_seconds] = numbers_from(POLARS, folder)
        seconds, megabytes, classifier = fit(folder, FLAGS if forecast else ())
        shutil.rmtree(folder)
        each = seconds / n_events * 1e9
        growth = f"{each / before:.2f}x" if before else ""
        print(
            f"| {size:,} | {seconds:.1f} | {each:,.0f} | {growth} "
            f"| {megabytes:,.0f} | {polars_seconds:.2f} | {seconds / polars_seconds:.1f}x "
            f"| {classifier.n_latches_} | {judge(classifier, fresh)} |",
            flush=True,
        )
        before = each


def long_case(root, lengths):
    """In memory, beside 2,000 cases of ten events, of which a third end in the outcome."""
    header("events in one case", "fit, s", "peak MB")
    for length in lengths:
        case = np.append(np.repeat(np.arange(2000), 10), np.zeros(length, int))
        step = np.arange(len(case))
        events = np.random.default_rng(0).choice(list("ABCDEFGH"), len(case))
        events = np.where((case % 3 == 1) & (step % 10 == 9), "Bad", events)
        rows = pl.DataFrame({"case": case, "event": events, "time": 1_700_000_000 + step})
        rows.write_parquet(path := root / "long.parquet")
        command = "-m", "latchhmm", "fit", path, "-o", root / "long.latch", "--outcome", "Bad"
        seconds, megabytes = numbers_from(LAUNCHER, *command)
        print(f"| {length:,} | {seconds:.1f} | {megabytes:,.0f} |", flush=True)


class Meter:
    """A progress callback that adds up loopback bytes by stage."""

    def __init__(self):
        self.sent, self.n_updates = Counter(), 0
        self.last = self.now()

    @staticmethod
    def now():
        import psutil

        cards = psutil.net_io_counters(pernic=True)
        return (cards.get("lo") or cards["lo0"]).bytes_sent

    def __call__(self, stage, fraction):
        now = self.now()
        self.sent[stage] += now - self.last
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


def cluster(root, size, warm_up):
    write_log(folder := root / "cluster", size)
    write_log(root / "unseen", 500_000, seed=3)
    fresh = read_events(list((root / "unseen").iterdir()))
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[1, 10, 100], help="of events")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--cluster-millions", type=float, default=10)
    parser.add_argument("--scratch", help="where the logs are written")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        root = Path(name)
        write_log(warm_up := root / "warm-up", 100_000, seed=1)
        fit(warm_up)  # compiles the kernels
        for table in args.tables:
            if table == "long-case":
                long_case(root, [10_000, 100_000, 1_000_000])
            elif table == "cluster":
                cluster(root, round(args.cluster_millions * 10**6), warm_up)
            else:
                one_machine(root, [round(m * 10**6) for m in args.millions], table == "forecast")


if __name__ == "__main__":
    main()
