"""Test log-loss and time on public logs, beside LightGBM and an explainable boosting machine.

Split k tests on the cases with (crc32(id) + 2k) % 10 < 3. Every model runs on one thread, and
times are CPU seconds. The rivals get the table of `features.measures`.
"""

import argparse
import time
import warnings
import zlib
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.metrics import log_loss

from benchmarks.features import Measures
from latchhmm import LatchClassifier, read_events

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NAMES = (
    "hdfs",
    "adfa",
    "pisa",
    "bpic2012",
    "bpic2013",
    "sepsis",
    "traffic_fines",
    "rich/sc1_strategy",
)
RICH = [
    f"rich/{name}"
    for name in (
        *("helpdesk", "hospital_billing", "oulad_100d", "physionet2012"),
        *("sepsis_icu", "bpic2012_10d", "traffic_fines_300d"),
    )
]
EBM_COLUMNS = 50


def boosted(kind, table, targets, categories, seed, checks=None, **settings):
    """As many rounds as were best on a fifth of the cases, and then on all of them."""
    settings |= {"learning_rate": 0.05, "num_leaves": 15, "colsample_bytree": 0.5}
    settings |= {"n_jobs": 1, "verbose": -1, "random_state": seed}
    checks = np.random.default_rng(seed).random(len(table)) < 0.2 if checks is None else checks
    kinds = {"categorical_feature": categories}
    trial = kind(n_estimators=2000, **settings).fit(
        table[~checks],
        targets[~checks],
        eval_set=[(table[checks], targets[checks])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
        **kinds,
    )
    return kind(n_estimators=trial.best_iteration_, **settings).fit(table, targets, **kinds)


def ours(train, seed, **settings):
    model = LatchClassifier(n_jobs=1, random_state=seed, **settings).fit(train)
    return model.predict_proba, len(model.rules()), len(model.model_.blocks)


def gradient_boosting(train, seed):
    measures = Measures(train.coded)
    labels = np.array(train.labels)
    model = boosted(lightgbm.LGBMClassifier, measures.table, labels, measures.categories, seed)
    return lambda test: model.predict_proba(measures.of(test.coded)), 0, 0


def explainable_boosting(train, seed):
    """On the columns that LightGBM finds most useful, and with three bags: all would take hours."""
    from interpret.glassbox import ExplainableBoostingClassifier

    measures, labels = Measures(train.coded), np.array(train.labels)
    ranking = boosted(lightgbm.LGBMClassifier, measures.table, labels, measures.categories, seed)
    gains = ranking.booster_.feature_importance("gain")
    kept = np.argsort(-gains)[: min(EBM_COLUMNS, np.count_nonzero(gains))]
    kinds = ["nominal" if column in measures.categories else "continuous" for column in kept]
    # A pair with a column of hundreds of categories takes minutes, so those have no pairs.
    is_wide = [
        kind == "nominal" and np.unique(measures.table[:, k]).size > 40
        for k, kind in zip(kept, kinds, strict=True)
    ]
    wide = np.flatnonzero(is_wide).tolist()
    model = ExplainableBoostingClassifier(
        feature_types=kinds,
        interactions=10,
        exclude=[(min(i, j), max(i, j)) for i in wide for j in range(len(kept)) if i != j],
        outer_bags=3,
        learning_rate=0.04,
        early_stopping_rounds=50,
        n_jobs=1,
        random_state=seed,
    ).fit(measures.table[:, kept], labels)
    return lambda test: model.predict_proba(measures.of(test.coded)[:, kept]), 0, 0


def class_shares(train, _):
    shares = np.unique(train.labels, return_counts=True)[1] / len(train)
    return lambda test: np.tile(shares, (len(test), 1)), 0, 0


MODELS = {
    "latchhmm": ours,
    "10 rules": lambda train, seed: ours(train, seed, max_rules=10),
    "LightGBM": gradient_boosting,
    "EBM": explainable_boosting,
    "class shares": class_shares,
}


def splits(path, is_rich, n_splits):
    log = read_events(path, use_all=True) if is_rich else read_events(path, time=False)
    log = log if is_rich else replace(log, coded=replace(log.coded, times=None))
    digests = np.array([zlib.crc32(case.encode()) for case in log.cases])
    for k in range(n_splits):
        is_test = (digests + 2 * k) % 10 < 3
        yield log[~is_test], log[is_test]


def measure(model, seed, train, test):
    """Test log-loss, accuracy, rules, blocks, seconds to fit and milliseconds to predict."""
    start = time.process_time()
    predict, *sizes = MODELS[model](train, seed)
    fitted = time.process_time()
    p = predict(test)
    took = fitted - start, 1000 * (time.process_time() - fitted)
    classes = np.unique(train.labels)
    accuracy = np.mean(classes[p.argmax(axis=1)] == test.labels)
    return log_loss(test.labels, p, labels=classes), accuracy, *sizes, *took


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with the logs")
    parser.add_argument("--sets", nargs="*", default=[*RICH, *NAMES])
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Log | Model | Log-loss | Accuracy | Rules | With a block | Fit, s | Predict, ms |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in args.sets:
        parts = list(splits(args.data / f"{name}.csv.gz", name in RICH, args.splits))
        for model in args.models:
            if name in RICH or model not in ("EBM", "10 rules"):
                runs = np.array([measure(model, seed, *part) for seed, part in enumerate(parts)])
                loss, accuracy, n_rules, _, fit, predict = runs.mean(axis=0)
                figures = f"{loss:.4f} ± {runs[:, 0].std():.4f} | {accuracy:.4f} | {n_rules:.0f}"
                figures += f" | {np.count_nonzero(runs[:, 3])} of {len(runs)}"
                print(f"| {name} | {model} | {figures} | {fit:.2f} | {predict:.0f} |", flush=True)


if __name__ == "__main__":
    main()
