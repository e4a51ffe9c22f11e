"""Two published protocols, beside LightGBM in the same run.

The prefix benchmark of Teinemaa et al.: the first 80% of cases by start train, less their events
after the split; every prefix up to a cap is an example, and AUC is pooled. And the remaining time
on helpdesk, as a mean absolute error over every prefix of the latest 20% of cases.
"""

import argparse
import warnings
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.features import Measures
from benchmarks.real_logs import DATA, boosted
from latchhmm import LatchRegressor, read_events
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.fitting import fit_examples
from latchhmm.latches.prediction import predict

CAPS = {"sepsis_cases_2": 13, "bpic2015_4": 40}
DAY = 86_400


def rival(kind, train, test, **settings):
    """Its early stop is on whole cases, since the prefixes of one are near copies."""
    measures, stops = Measures(train.moments.prefixes()), train.groups % 5 == 0
    settings |= {"min_child_samples": 50, "checks": stops}
    model = boosted(kind, measures.table, train.targets, measures.categories, 0, **settings)
    return model, measures.of(test.moments.prefixes())


def compared(score, answers, groups):
    """The two scores, and the standard error of their difference, by resampling the test cases."""
    rng, cases = np.random.default_rng(0), [np.flatnonzero(groups == g) for g in np.unique(groups)]
    draws = (rng.integers(len(cases), size=len(cases)) for _ in range(200))
    samples = (np.concatenate([cases[i] for i in draw]) for draw in draws)
    gaps = [score(answers[0], rows) - score(answers[1], rows) for rows in samples]
    return *(score(one, slice(None)) for one in answers), np.std(gaps)


def prefixes(path, cap):
    log = read_events(path, use_all=True)
    latest = log.latest(0.2)
    examples, _ = log.examples().at_every_step()
    moments, split = examples.moments, log.starts[0][latest].min()
    is_test, is_short = latest[examples.groups], moments.seen <= cap
    train = examples.take(np.flatnonzero(is_short & ~is_test & (moments.now < split)))
    test = examples.take(np.flatnonzero(is_short & is_test))
    ours = fit_examples(FitSettings(random_state=0), train, None, None).model
    model, table = rival(lightgbm.LGBMClassifier, train, test)
    found = predict(ours, test.moments)[:, 1], model.predict_proba(table)[:, 1]
    return compared(lambda p, rows: roc_auc_score(test.targets[rows], p[rows]), found, test.groups)


def at_events(log):
    """The protocol has only the cases that end, and no moments in their silences."""
    examples = log.examples()
    does_end = examples.targets < examples.question.horizon
    return examples.take(np.flatnonzero(examples.moments.is_at_event & does_end))


def remaining_time(path):
    # A later export, so that the last cases are not left out as too recent.
    log = read_events(path, remaining_time=True, end="Closed", use_all=True, as_of="2015-01-01")
    latest = log.latest(0.2)
    train, test = at_events(log[~latest]), at_events(log[latest])
    ours = LatchRegressor(random_state=0).fit(log[~latest]).predict(test.moments)
    model, table = rival(lightgbm.LGBMRegressor, train, test, objective="l1")
    errors = [abs(found - test.targets) / DAY for found in (ours, model.predict(table))]
    return compared(lambda own, rows: own[rows].mean(), errors, test.groups)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder that holds whole/")
    folder = parser.parse_args().data / "whole"
    warnings.simplefilter("ignore")
    print("| | latchhmm | LightGBM | Standard error |\n|---|--:|--:|--:|")
    for name, cap in CAPS.items():
        print(
            "| {}, AUC | {:.3f} | {:.3f} | {:.3f} |".format(
                name, *prefixes(folder / f"{name}.csv.gz", cap)
            )
        )
    days = remaining_time(folder / "helpdesk.csv.gz")
    print("| helpdesk, mean absolute error in days | {:.2f} | {:.2f} | {:.2f} |".format(*days))


if __name__ == "__main__":
    main()
