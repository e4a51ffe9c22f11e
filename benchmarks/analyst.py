"""The script that an analyst would write in our place, with pandas and LightGBM.

python analyst.py fit LOG MODEL [--use-all]
python analyst.py predict LOG MODEL
"""

import pickle
import sys

import lightgbm
import numpy as np
import pandas as pd

MOST_BIGRAMS = 300
MOST_CATEGORIES = 30


def counts(case, cells, kept):
    """How often each of `kept` is in each case."""
    column = pd.Index(kept).get_indexer(cells)
    flat = (case * len(kept) + column)[column >= 0]
    return np.bincount(flat, minlength=(case.max() + 1) * len(kept)).reshape(-1, len(kept))


def features(log, use_all, known):
    """Each case's counts of events and bigrams, and aggregates of its times and values.
    `known` is filled on the first call, so that later tables have the same columns."""
    case = pd.factorize(log["case"])[0]
    events = known.setdefault("event", log["event"].unique())
    event = pd.Series(pd.Index(events).get_indexer(log["event"]))
    bigram = event.groupby(case).shift() * len(events) + event
    bigrams = known.setdefault("bigrams", bigram.value_counts().index[:MOST_BIGRAMS])
    parts = [counts(case, log["event"], events), counts(case, bigram, bigrams)]
    if not use_all:
        return np.hstack(parts)

    def by_event(values, aggregates):
        table = values.groupby([case, event]).agg(aggregates).unstack()
        return table.reindex(
            columns=known.setdefault(values.name, table.dropna(axis=1, how="all").columns)
        )

    time = log["timestamp"]
    if not pd.api.types.is_numeric_dtype(time):
        time = (pd.to_datetime(time, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    age = (time - time.groupby(case).transform("min")).rename("time since the start")
    waits = time.groupby(case).diff().groupby(case).agg(["mean", "max", "last"])
    parts += [waits, by_event(age, ["first", "last"])]
    for name in log.columns.difference(["case", "event", "label", "timestamp"]):
        if pd.api.types.is_numeric_dtype(log[name]):
            parts.append(by_event(log[name], ["min", "max", "mean", "last"]))
        else:
            common = known.setdefault(name, log[name].value_counts().index[:MOST_CATEGORIES])
            parts.append(counts(case, log[name], common))
    return np.hstack(parts)


def fit(log, path, use_all):
    known = {}
    x = features(log, use_all, known)
    y, classes = pd.factorize(log.groupby("case", sort=False)["label"].first())
    held_out = np.random.default_rng(0).random(len(y)) < 0.2
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1},
        lightgbm.Dataset(x[~held_out], y[~held_out]),
        num_boost_round=1000,
        valid_sets=[lightgbm.Dataset(x[held_out], y[held_out])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    print("held-out log-loss", booster.best_score["valid_0"]["binary_logloss"])
    with open(path, "wb") as stream:
        pickle.dump((booster, classes, use_all, known), stream)


def predict(log, path):
    with open(path, "rb") as stream:
        booster, classes, use_all, known = pickle.load(stream)
    p = booster.predict(features(log, use_all, known))
    pd.DataFrame({"case": log["case"].unique(), classes[1]: p}).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    command, data, model, *flags = sys.argv[1:]
    if command == "fit":
        fit(pd.read_csv(data), model, "--use-all" in flags)
    else:
        predict(pd.read_csv(data), model)
