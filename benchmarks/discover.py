"""Learning with no labels: anomalies beside pm4py, planted and absent dependencies, and speed.

Every figure is with default settings. The detector never sees the columns `label` and `split`.
"""

import argparse
import json
import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import discover_rivals as rivals
from benchmarks.big_logs import write_log
from benchmarks.scale import LAUNCHER, numbers_from
from latchhmm import LatchDetector, LatchWarning, read_events
from latchhmm.discover.quality import detection_figures
from tests.discover.processes import latch_task, markov_chain

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LOGS = {
    "hdfs": "hdfs_timed",
    "openstack": "openstack",
    "permit": "permit_injected",
    "pdc": "pdc_2020_000001",
    "tracebench": "tracebench_slow",
    "bgl": "bgl_stream",
}
# Real logs with no known anomaly, and how to read them.
ORDINARY = {
    "bpic2013.csv.gz": {},
    "whole/helpdesk.csv.gz": {},
    "whole/sepsis.csv.gz": {},
    "whole/bpic2012.xes.gz": {},
    "whole/bpic2020.csv.gz": {},
    "whole/retail.csv.gz": {"case": "customer"},
    "rich/hospital_billing.csv.gz": {},
    "rich/traffic_fines_300d.csv.gz": {},
    "whole/auth.log.gz": {"window": "1h"},
    "streams/linux.log.gz": {"window": "1h"},
}
NOISE = {"contaminated": (0.01, 0.05, 0.1), "clean": (0.0, 0.01)}  # pm4py's best of these counts
LONG_CASE = 500  # events. pm4py takes every pair of them, so it gets one try on such a log.
OURS = "-m", "latchhmm", "discover"


def row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def path_of(data, name):
    return data / "unlabelled" / f"{LOGS[name]}.csv.gz"


def is_test_case(case):
    return zlib.crc32(case.encode()) % 10 < 3


def splits(path):
    """The events to learn from, contaminated and clean; those to score; and which are anomalies."""
    frame = pd.read_csv(path, dtype={"case": str})
    split = frame.pop("split") if "split" in frame else None
    is_normal = frame.pop("label") == "normal"
    if split is None:
        split = frame["case"].map(is_test_case).map({True: "test", False: "train"})
    noisy = "train_noisy" if (split == "train_noisy").any() else "train"
    trains = {"contaminated": frame[split == noisy], "clean": frame[(split == "train") & is_normal]}
    test = frame[split == "test"]
    return trains, test, ~is_normal[test.index].groupby(test["case"], sort=False).last().to_numpy()


def rival_figures(train, test, is_anomaly, noises):
    def best_f1(scores):
        return detection_figures(np.nan_to_num(scores), is_anomaly, np.inf)["best_f1"]

    has_long_cases = test["case"].value_counts().max() > LONG_CASE
    noises = noises[:1] if has_long_cases else noises
    of_pm4py = [best_f1(rivals.log_skeleton(train, test, noise)) for noise in noises]
    if "timestamp" in test and not has_long_cases:
        of_pm4py.append(best_f1(rivals.temporal_profile(train, test)))
    simple = {name: best_f1(scores(train, test)) for name, scores in rivals.SIMPLE.items()}
    return max(of_pm4py), max(simple.values()), max(simple, key=simple.get)


def anomalies(args):
    cache = json.loads(args.cache.read_text()) if args.cache and args.cache.exists() else {}
    for training, noises in NOISE.items():
        header(training, "best F1", "pm4py", "best simple", "which", "own F1", "false alarms")
        figures = []
        for name in args.logs:
            trains, test, is_anomaly = splits(path_of(args.data, name))
            detector = LatchDetector().fit(read_events(trains[training], use_all=True))
            scores = -detector.score_samples(read_events(test, like=detector))
            ours = detection_figures(scores, is_anomaly, detector.threshold_)
            if (key := f"{name}, {training}") not in cache:
                cache[key] = rival_figures(trains[training], test, is_anomaly, noises)
            if args.cache:
                args.cache.write_text(json.dumps(cache))
            row(name, ours["best_f1"], *cache[key], ours["f1"], f"{ours['false_alarms']:.1%}")
            figures.append([ours["best_f1"], *cache[key][:2], ours["f1"]])
        best, pm4py, simple, own = np.mean(figures, axis=0).tolist()
        row("mean", best, pm4py, simple, "", own, "")


def false_alarms(args):
    header("log", "fresh cases", "called unusual")
    for name, options in ORDINARY.items():
        log = read_events(args.data / name, use_all=True, **options)
        is_test = np.array([is_test_case(case) for case in log.cases])
        found = LatchDetector().fit(log[~is_test]).predict(log[is_test])
        row(Path(name).name.partition(".")[0], f"{len(found):,}", f"{np.mean(found < 0):.1%}")


def dependencies_in(log):
    return LatchDetector().fit(log).rules().to_json()["dependencies"]


def dependencies(args):
    def seeds(generate, *arguments):
        logs = (generate(np.random.default_rng(seed), *arguments) for seed in range(args.seeds))
        return [
            [(*one["earlier"], one["at"], one["next"]) for one in dependencies_in(log)]
            for log in logs
        ]

    header("synthetic log", "cases", f"right, of {args.seeds} seeds")
    for n, shortest, longest in (
        (500, 3, 3),
        (500, 10, 10),
        (500, 5, 100),
        (200, 1, 1000),
        (200, 1000, 1000),
    ):
        found = seeds(latch_task, n, shortest, longest)
        n_right = sum(one in ([("A", "E", "U")], [("B", "E", "V")]) for one in found)
        gap = f"{longest:,}" if shortest == longest else f"{shortest} to {longest:,}"
        row(f"latch task, gap of {gap}", n, n_right)
    for order, name in enumerate(["independent events", "Markov, order 1", "Markov, order 2"]):
        for n_symbols, shortest, longest in (5, 20, 20), (12, 5, 60):
            found = seeds(markov_chain, 1000, order, n_symbols, shortest, longest)
            length = str(longest) if shortest == longest else f"{shortest} to {longest}"
            row(f"{name}: {n_symbols} kinds, {length} events", "1,000", found.count([]))
    print("\nThe first dependency of the permit log:")
    print(dependencies_in(read_events(path_of(args.data, "permit")))[0]["text"])


def speed(args):
    header("log", "discover, s", "pm4py script, s", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.logs:
            if name == "bgl":  # pm4py's temporal profile takes every pair of a case's events.
                continue
            path, model = path_of(args.data, name), Path(folder) / "model"
            ours = min(numbers_from(LAUNCHER, *OURS, path, "-o", model)[0] for _ in range(2))
            theirs, _ = numbers_from(LAUNCHER, rivals.__file__, path)
            row(name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")


def scale(args):
    header("events", "s", "µs an event", "peak MB")
    with tempfile.TemporaryDirectory() as name:
        for millions in args.millions:
            folder = (args.folder or Path(name)) / f"log-{millions}"
            if not folder.exists():
                write_log(folder, millions * 1_000_000, forecast=True)
            seconds, peak = numbers_from(LAUNCHER, *OURS, folder, "-o", Path(name) / "model")
            row(f"{millions} million", f"{seconds:.1f}", f"{seconds / millions:.2f}", f"{peak:.0f}")


PARTS = {part.__name__: part for part in (anomalies, false_alarms, dependencies, speed, scale)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of real logs")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--cache", type=Path, help="a file in which to keep the rivals' figures")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--millions", type=int, nargs="+", default=[5, 15, 50], help="of events")
    parser.add_argument("--folder", type=Path, help="where to keep the large logs")
    args = parser.parse_args()
    warnings.simplefilter("ignore", LatchWarning)
    for name in args.parts:
        PARTS[name](args)


if __name__ == "__main__":
    main()
