"""Logs are cut at a date, and the cases then open are scored against what followed.

Settings are the defaults. LightGBM learns from the same moments. What followed is worked out here
from the uncut rows, without the code that makes a forecast's targets.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.features import Measures
from latchhmm import LatchClassifier, LatchWarning, read_events
from latchhmm.words import duration_text

DAY = 86_400
START = np.datetime64("2024-01-01", "s")
EXPORT_DAY = 120
MOST_MOMENTS = 60_000  # for LightGBM: twice as many as latchhmm searches on
LONG_SILENCE = 0.8  # a quantile of the open cases' silences


def table(*parts):
    """Each part has cases, an event or events, and days."""
    frames = [
        pl.DataFrame({"case": case, "event": event, "day": days}) for case, event, days in parts
    ]
    rows = pl.concat(frames).sort("day", maintain_order=True)
    seconds = (rows["day"] * DAY).to_numpy().astype("timedelta64[s]")
    return rows.with_columns(time=(START + seconds).astype("datetime64[us]")).drop("day")


def routine(rng, starts, stops, mean_wait):
    """Events that mean nothing, at random times between each case's start and stop."""
    case = np.repeat(np.arange(len(starts)), rng.poisson((stops - starts) / mean_wait))
    return case, rng.choice(list("ABCDE"), len(case)), rng.uniform(starts[case], stops[case])


def claims(rng, n, refund_days, close_days, has_close=True):
    """60% of the claims that begin with a `Complaint` end in a `Refund`, and 17% of the others.
    The form is `new` in the last 25 days before the export, and means nothing."""
    case, starts = np.arange(n), rng.uniform(0, EXPORT_DAY, n)
    complains = rng.random(n) < 0.3
    is_refunded = rng.random(n) < np.where(complains, 0.6, 0.17)
    stops = starts + rng.gamma(4, np.where(is_refunded, refund_days, close_days) / 4)
    rows = table(
        (case, np.where(complains, "Complaint", "Open"), starts),
        routine(rng, starts, stops, mean_wait=4),
        (case, np.where(is_refunded, "Refund", "Close"), stops),
    )
    forms = pl.Series(np.where(starts > EXPORT_DAY - 25, "new", "old"))
    rows = rows.with_columns(form=forms.gather(rows["case"]))
    return rows if has_close else rows.filter(pl.col("event") != "Close")


def stalls(rng, n):
    """A third of the claims fall silent for 8 to 16 days, and 90% of those end in a `Refund`."""
    case, starts = np.arange(n), rng.uniform(0, EXPORT_DAY, n)
    stalls, busy_until = rng.random(n) < 1 / 3, starts + rng.gamma(4, 3, n)
    stops = busy_until + np.where(stalls, rng.uniform(8, 16, n), 0.01)
    is_refunded = rng.random(n) < np.where(stalls, 0.9, 0.05)
    return table(
        (case, "Open", starts),
        routine(rng, starts, busy_until, mean_wait=1),
        (case, np.where(is_refunded, "Refund", "Close"), stops),
    )


def customers(rng, n):
    """Each orders at a rate of their own, until they leave without a word."""
    case, starts = np.arange(n), rng.uniform(0, EXPORT_DAY, n)
    stays, waits = rng.exponential(90, n), rng.lognormal(np.log(10), 0.5, n)
    later, _, days = routine(rng, starts, starts + stays, waits)
    return table((case, "Order", starts), (later, "Order", days))


CLAIM = {"outcome": "Refund", "end": "Close"}
SYNTHETIC = {
    "Outcome sooner than the ending": (partial(claims, refund_days=10, close_days=40), CLAIM),
    "Outcome later than the ending": (partial(claims, refund_days=30, close_days=8), CLAIM),
    "Both as late": (partial(claims, refund_days=25, close_days=25), CLAIM),
    "No ending is recorded": (
        partial(claims, refund_days=15, close_days=15, has_close=False),
        {"outcome": "Refund"},
    ),
    "A long silence is a bad sign": (stalls, CLAIM),
    "The outcome recurs": (customers, {"outcome": "Order"}),
}
REAL = {
    "bpic2012.xes.gz": (
        "2012-01-20",
        {"outcome": "A_CANCELLED", "end": ["A_DECLINED", "A_APPROVED"]},
    ),
    "incidents.csv.gz": (
        "2016-05-01",
        {"case": "number", "event": "incident_state", "time": "sys_updated_at"}
        | {"outcome": "Awaiting User Info", "end": "Closed"},
    ),
    "retail.csv.gz": ("2011-09-01", {"case": "customer", "outcome": "Order", "within": "90d"}),
}
LAST_LEARNT = "2020-09-30"
MACHINES = [("fail_comp1", None), *((f"fail_comp{n}", "2d") for n in (1, 2, 3, 4))]


class Scored(NamedTuple):
    """Each array is (open cases,)."""

    horizon: float
    came: np.ndarray
    silence: np.ndarray
    ours: np.ndarray
    rival: np.ndarray | None

    def gap(self, rows=slice(None)):
        """The mean forecast less the share in which the outcome came."""
        return self.ours[rows].mean() - self.came[rows].mean()

    @property
    def long_silent(self):
        return self.silence >= np.quantile(self.silence, LONG_SILENCE)

    @property
    def calibration_error(self):
        """The mean size of the gap, over the fifths of the cases by forecast."""
        fifths = np.array_split(np.argsort(self.ours, kind="stable"), 5)
        return np.mean([abs(self.gap(rows)) for rows in fifths])


def followed(rows, cases, options, cut, horizon):
    """(cases,): whether the outcome came within the horizon after `cut`, and before any ending."""
    outcome, ends = options["outcome"], np.ravel(options.get("end", [])).tolist()
    seconds = pl.col("time").dt.epoch("us") / 1e6
    later = rows.filter(seconds > cut, seconds <= cut + horizon)
    firsts = later.filter(pl.col("event").is_in([outcome, *ends])).unique("case", keep="first")
    came = firsts.filter(event=outcome)["case"].cast(pl.String)
    return pl.Series(cases).is_in(came.implode()).to_numpy()


def clock_features(moments, symbols):
    """What the time of a moment adds to its events: the age, the silence, how long ago each event
    last was, the hour and the weekday."""
    events = moments.prefixes().recode(symbols)
    lasts = np.full((len(events), len(symbols) + 1), np.nan)
    lasts[events.owners, events.codes] = events.times
    firsts = np.append(events.times, np.nan)[np.where(events.lengths, events.offsets[:-1], -1)]
    ago = moments.now[:, None] - np.column_stack([firsts, np.fmax.reduce(lasts, axis=1), lasts])
    return np.column_stack([ago, moments.now % DAY, moments.now // DAY % 7])


def boosted(examples, is_outcome, moments):
    """LightGBM's chance of the outcome at `moments`. It stops early on a fifth of the groups."""
    from lightgbm import LGBMClassifier, early_stopping

    rows = np.sort(np.random.default_rng(0).permutation(len(examples))[:MOST_MOMENTS])
    train, y = examples.take(rows), is_outcome[rows]
    measures, symbols = Measures(train.moments.prefixes()), train.events.symbols
    X = np.hstack([measures.table, clock_features(train.moments, symbols)])
    fresh = np.hstack([measures.of(moments.prefixes()), clock_features(moments, symbols)])
    stops = train.groups % 5 == 0
    # A case's moments are near copies, which leaves of the default size would memorise.
    cautious = {"min_child_samples": 100, "colsample_bytree": 0.3, "learning_rate": 0.05}
    rival = LGBMClassifier(n_estimators=500, n_jobs=1, verbose=-1, **cautious).fit(
        X[~stops],
        y[~stops],
        sample_weight=train.weights[~stops],
        eval_X=X[stops],
        eval_y=y[stops],
        categorical_feature=measures.categories,
        callbacks=[early_stopping(20, verbose=False)],
    )
    return rival.predict_proba(fresh)[:, 1]


def scored(log, read_today, rows, options, seed, has_rival):
    """A model of `log`, on the open cases that `read_today(like=model)` gives. `rows` is uncut."""
    model = LatchClassifier(random_state=seed, n_jobs=1).fit(log)
    today = read_today(like=log)
    today = today[today.status == "open"]
    horizon, moments = log.schema.horizon, today.moments()
    ours = model.predict_proba(today)[:, list(model.classes_).index(options["outcome"])]
    came = followed(rows, today.cases, options, today.period.as_of, horizon)
    silence = moments.now - today.times[today.coded.offsets[1:] - 1]
    rival = None
    if has_rival:
        examples = log.examples()
        is_outcome = examples.targets == examples.classes.index(options["outcome"])
        rival = boosted(examples, is_outcome, moments)
    return Scored(horizon, came, silence, ours, rival)


def on_synthetic(name, seed, n_cases=10_000, has_rival=True, **more):
    """The open cases are those of a second export, four times as large, so that chance is small."""
    make, options = SYNTHETIC[name]
    rng, is_exported = np.random.default_rng(seed), pl.col("time") <= START + EXPORT_DAY * DAY
    log = read_events(make(rng, n_cases).filter(is_exported), **options, **more)
    fresh = make(rng, 4 * n_cases)
    return scored(
        log, partial(read_events, fresh.filter(is_exported)), fresh, options, seed, has_rival
    )


def on_real(path, seed):
    cut, options = REAL[path.name]
    columns = {name: options[name] for name in ("case", "event", "time") if name in options}
    rows = read_events(path, **columns).to_polars()
    log = read_events(path, as_of=cut, use_all=True, **options)
    return scored(log, partial(read_events, path, as_of=cut), rows, options, seed, True)


def on_machines(path, seed, outcome, **options):
    """A model of the months to September, and LightGBM, at all the moments of the rest."""
    reading = {"case": "machineID", "outcome": outcome, "use_all": True} | options
    log = read_events(path, as_of=LAST_LEARNT, **reading)
    model = LatchClassifier(random_state=seed, n_jobs=1).fit(log)
    later = read_events(path, like=log).examples()
    later = later.take(np.flatnonzero(later.moments.now > log.period.as_of))
    ours = model.predict_proba(later.moments)[:, list(model.classes_).index(outcome)]
    examples = log.examples()
    rival = boosted(examples, examples.targets == examples.classes.index(outcome), later.moments)
    came = later.targets == later.classes.index(outcome)
    return Scored(log.schema.horizon, came, np.zeros(len(came)), ours, rival)


def losses(runs):
    """Our log-loss and LightGBM's, and then the AUCs, as cells."""
    figures = [
        [
            np.mean([measure(run.came, getattr(run, who)) for run in runs])
            for who in ("ours", "rival")
        ]
        for measure in (log_loss, roc_auc_score)
    ]
    return [f"{ours:.3f} ({rival:.3f})" for ours, rival in figures]


def points(gaps):
    """The one that is furthest from zero."""
    return f"{100 * max(gaps, key=abs):+.1f}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(first, *others):
    print_row(first, *others)
    print("|---" + "|--:" * len(others) + "|")


def print_synthetic(args):
    print_header("Log", "Horizon", "Came", "Gap", "By fifths", "Long silent", "Log-loss", "AUC")
    for name in SYNTHETIC:
        runs = [on_synthetic(name, seed, use_all=args.use_all) for seed in range(args.seeds)]
        print_row(
            name,
            duration_text(runs[0].horizon),
            f"{np.mean([run.came.mean() for run in runs]):.0%}",
            points(run.gap() for run in runs),
            f"{100 * max(run.calibration_error for run in runs):.1f}",
            points(run.gap(run.long_silent) for run in runs),
            *losses(runs),
        )


def print_real(args):
    gaps = "Gap", "Long silent"
    print_header("Log", "Horizon", "Open cases", "Came", *gaps, "Log-loss", "AUC")
    for name in args.logs:
        if not (path := args.data / "whole" / name).exists():
            continue
        run = on_real(path, seed=0)
        rival = run._replace(ours=run.rival)
        print_row(
            name.partition(".")[0],
            duration_text(run.horizon),
            f"{len(run.came):,}",
            f"{run.came.mean():.0%}",
            *(
                f"{points([run.gap(rows)])} ({points([rival.gap(rows)])})"
                for rows in (slice(None), run.long_silent)
            ),
            *losses([run]),
        )


def print_machines(args):
    if not (path := args.data / "streams" / "machines.csv.gz").exists():
        return
    print_header("Outcome", "Horizon", "Log-loss", "AUC")
    for outcome, within in MACHINES:
        runs = [on_machines(path, seed, outcome, within=within) for seed in range(args.seeds)]
        print_row(f"`{outcome}`", duration_text(runs[0].horizon), *losses(runs))


TABLES = {"synthetic": print_synthetic, "real": print_real, "machines": print_machines}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--logs", nargs="+", choices=REAL, default=REAL)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--use-all", action="store_true", help="on the synthetic logs too")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    warnings.simplefilter("ignore", LatchWarning)
    for name in args.tables:
        TABLES[name](args)
        print()


if __name__ == "__main__":
    main()
