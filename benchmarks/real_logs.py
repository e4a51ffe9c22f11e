"""Log-loss and time on the public logs in ../shared/data, beside the usual rivals.

Split k tests on the cases with (crc32(id) + 2k) % 10 < 3. Every model starts from lists of event
names, on one thread. Splits run side by side, a process to a core, and times are CPU seconds.
"""

import argparse
import multiprocessing
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from benchmarks.features import Counts
from benchmarks.networks import Recurrent
from latchhmm import LatchClassifier, LatchWarning, read_events

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SETS = "hdfs", "adfa", "pisa", "bpic2012", "bpic2013", "sepsis", "traffic_fines"
OURS, SMALL, BOOSTING = "latchhmm", "at most 8 latches", "boosting"
MODELS = {
    OURS: lambda seed: LatchClassifier(n_jobs=1, random_state=seed),
    BOOSTING: lambda seed: make_pipeline(
        Counts(300), HistGradientBoostingClassifier(early_stopping=True, random_state=seed)
    ),
    "GRU": lambda seed: Recurrent("GRU", keep=200, epochs=20, seed=seed),
    "logistic": lambda _: make_pipeline(Counts(presence=True), LogisticRegression(max_iter=1000)),
    SMALL: lambda seed: LatchClassifier(max_latches=8, n_jobs=1, random_state=seed),
    "8-leaf tree": lambda seed: make_pipeline(
        Counts(), DecisionTreeClassifier(max_leaf_nodes=8, random_state=seed)
    ),
}


def splits(name, n_splits):
    """For each, the training sequences and labels, then the test ones."""
    log = read_events(DATA / f"{name}.csv.gz", time=False)
    digests = np.array([zlib.crc32(case.encode()) for case in log.cases])
    for k in range(n_splits):
        is_test = (digests + 2 * k) % 10 < 3
        train, test = log.take(~is_test), log.take(is_test)
        yield train.sequences, train.labels, test.sequences, test.labels


def measure(model, x, y, x_test, y_test):
    """Test log-loss, seconds to fit, seconds to predict, and latches."""
    start = time.process_time()
    model.fit(x, y)
    fitted = time.process_time()
    p = model.predict_proba(x_test)
    predicted = time.process_time()
    loss = log_loss(y_test, p, labels=model.classes_)
    return loss, fitted - start, predicted - fitted, getattr(model, "n_latches_", 0)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure_all(models, seed, split):
    return [measure(MODELS[model](seed), *split) for model in models]


def compare(sets, models, n_splits, pool):
    pending = {
        name: [
            pool.apply_async(measure_all, (models, *one))
            for one in enumerate(splits(name, n_splits))
        ]
        for name in sets
    }
    row("Log-loss", *models)
    row("---", *["--:"] * len(models))
    results = {}
    for name in sets:
        runs = [task.get() for task in pending[name]]
        results[name] = dict(zip(models, np.swapaxes(runs, 0, 1), strict=True))
        losses = [found[:, 0] for found in results[name].values()]
        row(name, *(f"{loss.mean():.4f} ± {loss.std():.4f}" for loss in losses))
    print()
    row("", "Latches", "Fit, s", "Boosting's fit", "Predict, ms", "Boosting's predict")
    row("---", *["--:"] * 5)
    times = np.array([[r[m][:, 1:3].mean(0) for m in (OURS, BOOSTING)] for r in results.values()])
    sizes = [f"{r[OURS][:, 3].min():.0f} to {r[OURS][:, 3].max():.0f}" for r in results.values()]
    for name, size, part in zip([*sets, "all"], [*sizes, ""], [*times, times.sum(0)], strict=True):
        row(name, size, *(f"{t:.2f}" for t in part[:, 0]), *(f"{1e3 * t:.0f}" for t in part[:, 1]))


def early_warning(name="bpic2012", lengths=(2, 5, 10, 20, 40)):
    """On the first split. A prefix is scored only for the cases that reach that length."""
    x, y, x_test, y_test = next(splits(name, 1))

    def prefixes(sequences, labels):
        cut = [sequence[:end] for sequence in sequences for end in range(1, len(sequence) + 1)]
        return cut, np.repeat(labels, list(map(len, sequences)))

    cut, truth = prefixes(x_test, y_test)
    sizes = np.array(list(map(len, cut)))
    row(f"Prefixes of {name}", "Log-loss", *(f"AUC at {n}" for n in lengths), "Fit, s")
    row("---", *["--:"] * (len(lengths) + 2))
    ours = MODELS[OURS](0).set_params(early=True)
    for label, model, data in (OURS, ours, (x, y)), (BOOSTING, MODELS[BOOSTING](0), prefixes(x, y)):
        start = time.process_time()
        model.fit(*data)
        seconds = time.process_time() - start
        p = model.predict_proba(cut)
        areas = [
            roc_auc_score(truth[sizes == n], p[sizes == n], multi_class="ovr") for n in lengths
        ]
        row(label, f"{log_loss(truth, p):.4f}", *(f"{a:.3f}" for a in areas), f"{seconds:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--no-gru", action="store_true", help="the GRU takes most of the time")
    args = parser.parse_args()
    models = [model for model in MODELS if model != "GRU" or not args.no_gru]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=LatchWarning):
        measure(MODELS[OURS](0), *next(splits("hdfs", 1)))  # Compiles.
        if args.sets:
            with multiprocessing.get_context("fork").Pool() as pool:
                compare(args.sets, models, args.splits, pool)
            print()
        if "bpic2012" in args.sets or not args.sets:
            early_warning()


if __name__ == "__main__":
    main()
