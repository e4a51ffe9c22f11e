"""Whether findings can be believed: false ones, power, intervals, and agreement between seeds.

python benchmarks/findings.py nulls|power|intervals|drift [--runs N]
python benchmarks/findings.py seeds LOG...        # each with `case`, `event` and `label`
python benchmarks/findings.py machines LOG
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterable
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from latchhmm import EventLog, LatchClassifier, LatchRegressor, check, read_events
from latchhmm.forecast.evidence.drift import changes
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.scoring import Scorer

DAY = 86_400
EVENTS = list("ABCDEFGHIJKL")
START = 1_704_067_200  # 2024


def stamps(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("datetime64[s]").astype("datetime64[ms]")


def table(rng: np.random.Generator, n: int, hours=1, lengths=None, **by_case) -> pl.DataFrame:
    """A year of cases with random events some `hours` apart, with amounts, and with a column for
    each of `by_case`."""
    case = np.repeat(np.arange(n), rng.integers(3, 12, n) if lengths is None else lengths)
    waits = rng.exponential(3600 * hours, len(case)).cumsum()
    seconds = START + case * 365 * DAY / n + waits - waits[np.searchsorted(case, case)]
    columns = {
        "case": case,
        "event": rng.choice(EVENTS, len(case)),
        "time": stamps(seconds),
        "amount": rng.lognormal(4, 1, len(case)).round(2),
    }
    return pl.DataFrame(columns | {name: values[case] for name, values in by_case.items()})


def marked(frame: pl.DataFrame, has_mark: np.ndarray) -> pl.DataFrame:
    """These cases' second event becomes an `X`."""
    case = frame["case"].to_numpy()
    is_second = np.arange(len(case)) - np.searchsorted(case, case) == 1
    return frame.with_columns(event=np.where(is_second & has_mark[case], "X", frame["event"]))


def labelled(frame: pl.DataFrame, risk: np.ndarray, rng, **options) -> EventLog:
    labels = np.where(rng.random(len(risk)) < risk, "bad", "fine")
    frame = frame.with_columns(label=labels[frame["case"].to_numpy()])
    return read_events(frame, use_all=True, **options)


def forecast(frame: pl.DataFrame, risk: np.ndarray, rng, until: float | None = None) -> EventLog:
    """The last event of each case becomes its outcome or its ending."""
    case = frame["case"].to_numpy()
    ending = np.where(rng.random(len(risk)) < risk, "Refund", "Close")[case]
    events = np.where(np.diff(case, append=-1) != 0, ending, frame["event"])
    frame = frame.with_columns(event=events)
    if until is not None:
        frame = frame.filter(pl.col("time").dt.epoch("s") <= until)
    return read_events(frame, outcome="Refund", end="Close", use_all=True)


def independent(rng, n=1500):
    return labelled(table(rng, n, region=rng.choice(list("NSEW"), n)), np.full(n, 0.2), rng)


def rare_outcome(rng, n=1500):
    return labelled(table(rng, n), np.full(n, 0.02), rng)


def long_tailed_number(rng, n=1500):
    return read_events(table(rng, n, cost=rng.lognormal(0, 1.5, n)), target="cost", use_all=True)


def customers_seen_by_a_number(rng, n=1500):
    customer = rng.integers(40, size=n)
    credit, region = rng.uniform(300, 850, 40).round(), rng.choice(list("NSEW"), 40)
    frame = table(rng, n, credit=credit[customer], region=region[customer])
    return labelled(frame, rng.beta(1, 3, 40)[customer], rng)


def customers_as_a_group(rng, n=1500):
    customer = rng.integers(40, size=n)
    frame = table(rng, n, customer=customer, region=rng.choice(list("NSEW"), 40)[customer])
    frame = marked(frame, rng.random(n) < rng.beta(0.5, 1, 40)[customer])
    return labelled(frame, rng.beta(1, 3, 40)[customer], rng, group="customer")


def rising(rng, n):
    share = np.arange(n) / n
    frame = table(rng, n, price=(100 * (1 + share) * rng.lognormal(0, 0.1, n)).round(2))
    return marked(frame, rng.random(n) < share), 0.1 + 0.4 * share


def shared_trend(rng, n=1500):
    return labelled(*rising(rng, n), rng)


def shared_trend_in_a_forecast(rng, n=1500):
    return forecast(*rising(rng, n), rng)


def bad_weeks(rng, n=1500):
    is_bad = (rng.random(53) < 0.08)[np.arange(n) * 52 // n]
    frame = marked(table(rng, n), rng.random(n) < np.where(is_bad, 0.8, 0.05))
    return labelled(frame, np.where(is_bad, 0.7, 0.15), rng)


def many_bad_days(rng, n=5000):
    is_bad = (rng.random(365) < 0.08)[np.arange(n) * 365 // n]
    frame = marked(table(rng, n), rng.random(n) < np.where(is_bad, 0.8, 0.05))
    return labelled(frame.drop("amount"), np.where(is_bad, 0.7, 0.15), rng)


def one_change(rng, n=1500):
    """A release brings a new event to all cases, and for other reasons far more risk."""
    is_later = np.arange(n) > rng.integers(n // 4, 3 * n // 4)
    frame = marked(table(rng, n), is_later)
    return labelled(frame, np.where(is_later, 0.7, 0.1), rng)


def days_that_differ(rng, n=3000):
    day = np.arange(n) * 365 // n
    frame = table(rng, n, temperature=rng.normal(15, 5, 365).round(1)[day])
    return labelled(frame, rng.beta(1, 3, 365)[day], rng)


def forecast_cut_at_a_date(rng, n=1500):
    """Slow cases, of which many are still open, and a form that only the latest have."""
    form = np.where(np.arange(n) > 0.85 * n, "new", "old")
    frame = table(rng, n, hours=120, form=form)
    return forecast(frame, np.full(n, 0.3), rng, START + 365 * DAY)


def remaining_time(rng, n=600):
    """Each event is as likely as any other to be followed by the ending."""
    frame = table(rng, n, lengths=1 + rng.geometric(0.2, n))
    is_last = np.diff(frame["case"], append=-1) != 0
    frame = frame.with_columns(event=np.where(is_last, "Close", frame["event"]))
    return read_events(frame, remaining_time=True, end="Close", use_all=True)


def stream(rng, seconds, hosts, outcomes, outcome_hosts, marks=False, window="1h") -> EventLog:
    """Lines at these seconds, of which the marked are `X`, and a `Crash` at each of `outcomes`."""
    events = np.where(marks, "X", rng.choice(EVENTS, len(seconds)))
    frame = pl.DataFrame(
        {
            "case": np.concatenate([hosts, outcome_hosts]),
            "event": [*events, *["Crash"] * len(outcomes)],
            "time": stamps(START + np.concatenate([seconds, outcomes])),
        }
    )
    return read_events(frame.sort("time"), case="case", outcome="Crash", window=window)


def stream_with_busy_spells(rng, n=8000):
    """Crashes come as often as lines do, whatever those say."""
    busy = rng.lognormal(0, 1, 60 * 8)
    seconds = (rng.choice(len(busy), n, p=busy / busy.sum()) + rng.random(n)) * DAY / 8
    return stream(rng, seconds[200:], np.zeros(n - 200, int), seconds[:200], np.zeros(200, int))


def stream_with_a_trend(rng, n=8000):
    seconds, outcomes = rng.random(n) * 60 * DAY, rng.random(200) ** 0.5 * 60 * DAY
    marks = rng.random(n) < 0.3 * (seconds / (60 * DAY)) ** 2
    return stream(rng, seconds, np.zeros(n, int), outcomes, np.zeros(200, int), marks)


def hosts_with_no_window(rng, n=4000):
    hosts, crashed = rng.integers(30, size=n), rng.integers(30, size=300)
    seconds, outcomes = rng.random(n) * 200 * DAY, rng.random(300) * 200 * DAY
    return stream(rng, seconds, hosts, outcomes, crashed, window=None)


def hosts_that_differ(rng, n=8000):
    hosts, frailty = rng.integers(30, size=n), rng.lognormal(0, 1, 30)
    marks = rng.random(n) < rng.beta(0.5, 3, 30)[hosts]
    crashed = rng.choice(30, 300, p=frailty / frailty.sum())
    return stream(rng, rng.random(n) * 5 * DAY, hosts, rng.random(300) * 5 * DAY, crashed, marks)


NULLS: list[Callable[[np.random.Generator], EventLog]] = [
    independent,
    rare_outcome,
    long_tailed_number,
    customers_seen_by_a_number,
    customers_as_a_group,
    shared_trend,
    shared_trend_in_a_forecast,
    bad_weeks,
    many_bad_days,
    one_change,
    days_that_differ,
    forecast_cut_at_a_date,
    remaining_time,
    stream_with_busy_spells,
    stream_with_a_trend,
    hosts_with_no_window,
    hosts_that_differ,
]


def doubled(rng, n=1200):
    """`X` doubles a risk of 15%, in a fifth of the cases."""
    has_mark = rng.random(n) < 0.2
    return labelled(marked(table(rng, n), has_mark), np.where(has_mark, 0.3, 0.15), rng)


def doubled_under_a_trend(rng, n=2400):
    has_mark = rng.random(n) < 0.2
    risk = (0.05 + 0.2 * np.arange(n) / n) * np.where(has_mark, 2, 1)
    return labelled(marked(table(rng, n), has_mark), risk, rng)


def many_small_causes(rng, n=1500):
    """Several effects about as large as can just be found, where luck matters most."""
    age, size = rng.uniform(18, 90, n).round(1), rng.normal(size=n).round(2)
    shop, has_mark = rng.integers(12, size=n), rng.random(n) < 0.2
    odds = -1.7 + 0.7 * has_mark + 0.014 * (age - 54) + 0.3 * size + 0.7 * (shop < 2)
    frame = marked(table(rng, n, age=age, size=size, shop=np.array(EVENTS)[shop]), has_mark)
    return labelled(frame, 1 / (1 + np.exp(-odds)), rng)


def with_a_cause(rng, odds: np.ndarray, n: int, by_case=None, **options) -> EventLog:
    """`X` adds 1.5 to each case's log-odds."""
    has_mark = rng.random(n) < 0.25
    frame = marked(table(rng, n, **(by_case or {})), has_mark)
    return labelled(frame, 1 / (1 + np.exp(-odds - 1.5 * has_mark)), rng, **options)


def same_risk(rng, is_later, n=1500):
    return with_a_cause(rng, np.full(n, -1.7), n)


def other_customers(rng, is_later, n=1500):
    customer = rng.integers(40, size=n)
    odds = rng.normal(-1.7, 1, 40)[customer]
    return with_a_cause(rng, odds, n, {"customer": customer}, group="customer")


def other_bad_weeks(rng, is_later, n=1500):
    is_bad = (rng.random(53) < 0.08)[np.arange(n) * 52 // n]
    return with_a_cause(rng, np.where(is_bad, 0.8, -1.7), n)


def risk_rising_for_all(rng, is_later, n=1500):
    return with_a_cause(rng, np.arange(n) / n - (1.5 if is_later else 2.5), n)


def fitted(log: EventLog, seed: int = 0):
    kind = LatchRegressor if log.schema.is_number else LatchClassifier
    return kind(random_state=seed, n_jobs=1).fit(log).rules()


def findings(log: EventLog, seed: int = 0) -> list[str]:
    return [rule.condition for rule in fitted(log, seed) if rule.to_json()["finding"]]


def nulls(runs: int, only: list[str]) -> None:
    for null in [one for one in NULLS if one.__name__ in only] or NULLS:
        found = [findings(null(np.random.default_rng(run))) for run in range(runs)]
        false = [one[0] for one in found if one]
        print(f"{null.__name__}: a finding in {len(false)} of {runs}", *false, sep="; ", flush=True)


def power(runs: int) -> None:
    for design in doubled, doubled_under_a_trend:
        found = [findings(design(np.random.default_rng(run))) for run in range(runs)]
        n_found = sum(any("`X`" in text for text in one) for one in found)
        n_false = sum(any("`X`" not in text for text in one) for one in found)
        print(f"{design.__name__}: found in {n_found} of {runs}, and another in {n_false}")


def intervals(runs: int) -> None:
    fresh, held = many_small_causes(np.random.default_rng(runs), 100_000), []
    for run in range(runs):
        rules = fitted(many_small_causes(np.random.default_rng(run)))
        stated = [rule.to_json() for rule in rules if rule.to_json()["finding"]]
        for rule in stated:
            low, high = rule["interval"]
            held.append(low <= check(fresh, [rule["expression"]])[0].share <= high)
    print(f"{sum(held)} of {len(held)} intervals hold on 100,000 fresh cases")


def drift(runs: int) -> None:
    """A rule has one effect in two logs, whose customers, weeks or overall rates differ."""
    for design in same_risk, other_customers, other_bad_weeks, risk_rising_for_all:
        n_alarms = 0
        for rng in map(np.random.default_rng, range(runs)):
            model = LatchClassifier(random_state=0, n_jobs=1).fit(design(rng, is_later=False))
            found = Findings(Explainer(model.model_, model.evidence_))
            score = Scorer.of(found)(design(rng, is_later=True).examples())
            n_alarms += any(
                one.drifted for one in changes(found, score.rates, score.n_counted, True)
            )
        print(f"{design.__name__}: a changed rule in {n_alarms} of {runs}", flush=True)


def machines(path: Path) -> None:
    """Microsoft's simulated machines, in which an error comes a day before each kind of failure."""
    frame = pl.read_csv(path, try_parse_dates=True)
    failures = frame.filter(pl.col("event").str.starts_with("fail"))
    # As in the publisher's tables, where repairs were recorded for months before errors were.
    early = frame.filter(pl.col("event").str.starts_with("replace")).head(400)
    days = np.random.default_rng(0).integers(60, 240, len(early))
    early = early.with_columns(pl.col("datetime") - pl.duration(days=pl.Series(days)))
    outcomes = {"outcome": sorted(failures["event"].unique())}
    incidents = {"incidents": failures.select("datetime", "machineID")}
    others = frame.filter(~pl.col("event").str.starts_with("fail"))
    for name, rows, options in (
        ("four outcomes", frame, outcomes),
        ("four outcomes, with no window", frame, outcomes | {"window": None}),
        ("incidents", others, incidents),
        ("incidents, and 400 early rows", pl.concat([early, others]).sort("datetime"), incidents),
    ):
        log = read_events(rows, case="machineID", use_all=True, **({"window": "2d"} | options))
        named = [set(re.findall(r"error\d", " ".join(findings(log, s)))) for s in range(5)]
        print(
            f"{name}: on every seed, findings name", *sorted(set.intersection(*named)), flush=True
        )


def seeds(paths: Iterable[Path]) -> None:
    for path in paths:
        log = read_events(path, use_all=True)
        runs = [{re.sub(r" [\d,.]+", "", text) for text in findings(log, s)} for s in range(5)]
        least = min(len(a & b) / max(len(a | b), 1) for a, b in combinations(runs, 2))
        sizes = ", ".join(str(len(one)) for one in runs)
        print(f"{path.name}: {sizes} findings; any two runs share {least:.0%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", choices=["nulls", "power", "intervals", "drift", "seeds", "machines"]
    )
    parser.add_argument("names", nargs="*", help="for nulls, only these; otherwise the logs")
    parser.add_argument("--runs", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.what == "seeds":
        seeds(map(Path, args.names))
    elif args.what == "machines":
        machines(Path(args.names[0]))
    elif args.what == "nulls":
        nulls(args.runs, args.names)
    else:
        {"power": power, "intervals": intervals, "drift": drift}[args.what](args.runs)
