"""What an analyst would use in place of `latchhmm discover`: pm4py, and a few simple detectors.

Each takes frames of training and test events, and scores the test cases in order of appearance.
As a script, it is a whole run of pm4py on one log, which benchmarks/discover.py times.
"""

import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

CASE, EVENT, TIME = "case:concept:name", "concept:name", "time:timestamp"


def as_pm4py(frame):
    """It needs times, so a log without any gets a second for each row."""
    times = frame.get("timestamp", pd.Series(np.arange(len(frame)), frame.index))
    unit = "s" if pd.api.types.is_numeric_dtype(times) else None
    stamps = pd.to_datetime(times, unit=unit, utc=True)
    return pd.DataFrame({CASE: frame["case"].astype(str), EVENT: frame["event"], TIME: stamps})


def log_skeleton(train, test, noise):
    import pm4py

    skeleton = pm4py.discover_log_skeleton(as_pm4py(train), noise_threshold=noise)
    test = as_pm4py(test)
    found = pm4py.conformance_log_skeleton(test, skeleton, return_diagnostics_dataframe=True)
    return 1 - found.set_index("case_id")["dev_fitness"][test[CASE].unique()].to_numpy()


def temporal_profile(train, test):
    """A case's largest deviation, in standard deviations."""
    import pm4py

    profile, test = pm4py.discover_temporal_profile(as_pm4py(train)), as_pm4py(test)
    found = pm4py.conformance_temporal_profile(test, profile, zeta=1.0)
    return np.array([max((one[-1] for one in case), default=0.0) for case in found], float)


def _sequences(frame):
    return frame.groupby("case", sort=False)["event"].agg(tuple).tolist()


def _rarest(train, test, parts_of):
    cases = Counter(part for case in _sequences(train) for part in set(parts_of(case)))
    return np.array([-min(cases[part] for part in parts_of(case)) for case in _sequences(test)])


def isolation_forest(train, test):
    from sklearn.ensemble import IsolationForest

    kinds = sorted({*train["event"], *test["event"]})

    def counts(frame):
        table = pd.crosstab(frame["case"], frame["event"])
        return table.reindex(frame["case"].unique(), columns=kinds, fill_value=0).to_numpy()

    return -IsolationForest(random_state=0).fit(counts(train)).score_samples(counts(test))


def duration(train, test):
    times = as_pm4py(test).groupby(CASE, sort=False)[TIME]
    return (times.max() - times.min()).dt.total_seconds().to_numpy()


SIMPLE = {
    "rarest event": lambda train, test: _rarest(train, test, tuple),
    "rarest pair": lambda train, test: _rarest(train, test, lambda c: list(pairwise([0, *c, 1]))),
    "rarest variant": lambda train, test: _rarest(train, test, lambda case: [case]),
    "isolation forest": isolation_forest,
    "duration": duration,
}


if __name__ == "__main__":
    log = pd.read_csv(sys.argv[1], dtype={"case": str})
    scores = pd.DataFrame({"skeleton": log_skeleton(log, log, 0.05)}, log["case"].unique())
    if "timestamp" in log:
        scores["time"] = temporal_profile(log, log)
    print(scores.nlargest(10, "skeleton"))
