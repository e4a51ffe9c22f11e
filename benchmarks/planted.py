"""Rules of time and value planted in synthetic logs, with some of the training labels wrong.

A fit has found the rule if it is right on 98% of fresh cases with clean labels, from at most four
rules that together name the rule's events and columns. On noise it must print no finding.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import polars as pl

from latchhmm import LatchClassifier, LatchWarning, read_events

HOUR = 3600
WEEK = 7 * 24 * HOUR
A_MONDAY = 1_704_067_200
FILLERS = [f"Filler {i}" for i in range(8)]


def _case(rng, *planted):
    """Events in a random order, their hours, and an amount for each."""
    events = rng.permutation([*planted, *rng.choice(FILLERS, rng.integers(6, 20))]).tolist()
    hours = rng.uniform(0, 7 * 24) + rng.exponential(rng.uniform(2, 8), len(events)).cumsum()
    return events, np.round(hours * HOUR) / HOUR, rng.lognormal(5.5, 0.8, len(events)).round(2)


def _places(events, name):
    return [t for t, event in enumerate(events) if event == name]


def _some(rng, name, mean):
    return [name] * rng.poisson(mean)


def delay(rng):
    events, hours, amounts = _case(rng, "Order", "Order", *_some(rng, "Order", 0.5))
    first, *later = _places(events, "Order")
    events[ship := later[rng.integers(len(later))]] = "Ship"
    return events, hours, amounts, "north", hours[ship] - hours[first] > 27


def amount_after(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Review", 1.5), *_some(rng, "Payment", 3))
    start = min(_places(events, "Review"), default=len(events))
    holds = any(t > start and amounts[t] > 400 for t in _places(events, "Payment"))
    return events, hours, amounts, "north", holds


def none_since(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Reset", 2), *_some(rng, "Log in", 3))
    resets, logins = _places(events, "Reset"), _places(events, "Log in")
    return events, hours, amounts, "north", max(resets, default=-1) > max(logins, default=-1)


def three_within(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Retry", 5))
    at = hours[_places(events, "Retry")]
    return events, hours, amounts, "north", bool((at[2:] - at[:-2] < 12).any())


def silence(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Alarm", 2))
    waits = np.diff(hours, append=hours[-1])[_places(events, "Alarm")]
    return events, hours, amounts, "north", bool((waits > 7).any())


def large_twice(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Payment", 4))
    return events, hours, amounts, "north", (amounts[_places(events, "Payment")] > 400).sum() >= 2


def large_since(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Review", 1.5), *_some(rng, "Payment", 3))
    start = max(_places(events, "Review"), default=-1)
    holds = any(t > start and amounts[t] > 400 for t in _places(events, "Payment"))
    return events, hours, amounts, "north", holds


def attribute_and_order(rng):
    events, hours, amounts = _case(rng, "Check", "Approve")
    region = rng.choice(["north", "east", "south", "west", "centre"])
    holds = region in ("north", "east") and events.index("Approve") < events.index("Check")
    return events, hours, amounts, region, holds


def weekend(rng):
    events, hours, amounts = _case(rng, "Order", "Ship", *_some(rng, "Ship", 0.4))
    return events, hours, amounts, "north", (hours[_places(events, "Ship")] // 24 % 7 >= 5).any()


def at_night(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Pay", 2))
    return events, hours, amounts, "north", (hours[_places(events, "Pay")] % 24 < 6).any()


def over_midnight(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Pay", 2))
    return events, hours, amounts, "north", ((hours[_places(events, "Pay")] - 22) % 24 < 5).any()


def large_by_phone(rng):
    events, hours, amounts = _case(rng, *_some(rng, "Transfer", 4))
    amounts = (6 * amounts).round(2)
    channels = rng.choice(["phone", "web", "branch", "app"], len(events))
    holds = any(amounts[t] > 2000 and channels[t] == "phone" for t in _places(events, "Transfer"))
    return events, hours, amounts, "north", holds, {"channel": channels}


def same_payee(rng, n_payees=10**9):
    events, hours, amounts = _case(rng, *_some(rng, "Add payee", 2), *_some(rng, "Pay", 3))
    payees = rng.choice([f"P{k}" for k in rng.integers(n_payees, size=5)], len(events))
    latest, holds = None, False
    for t, event in enumerate(events):
        if event == "Add payee":
            latest = payees[t]
        elif event == "Pay":
            holds |= payees[t] == latest
        else:
            payees[t] = ""
    return events, hours, amounts, "north", holds, {"payee": payees}


TASKS = {
    "a delay between two events": (delay, ["Order", "Ship"]),
    "an amount at one event after another": (amount_after, ["Payment", "Review", "amount"]),
    "none since the last": (none_since, ["Reset", "Log in"]),
    "three within a time": (three_within, ["Retry"]),
    "a silence": (silence, ["Alarm"]),
    "a large amount, twice": (large_twice, ["Payment", "amount"]),
    "a large amount since the last": (large_since, ["Payment", "Review", "amount"]),
    "an attribute and an order": (attribute_and_order, ["region", "Check", "Approve"]),
}
OF_ONE_EVENT = {
    "at the weekend": (weekend, ["Ship", "Saturday or Sunday"]),
    "between 00:00 and 06:00": (at_night, ["Pay", "00:00 and 06:00"]),
    "between 22:00 and 03:00": (over_midnight, ["Pay", "22:00 and 03:00"]),
    "a large amount by phone": (large_by_phone, ["Transfer", "amount", "phone"]),
    "the payee last added, of ids": (same_payee, ["Pay", "payee", "Add payee"]),
    "the same, of 30 payees": (partial(same_payee, n_payees=30), ["Pay", "payee", "Add payee"]),
}
WRONG = dict.fromkeys(TASKS, 0.05) | dict.fromkeys(OF_ONE_EVENT, 0.03)
TASKS |= OF_ONE_EVENT


def frame(task, rng, n_cases, wrong=0.0):
    """A task gives a case's events, hours since a Monday, amounts, region and label, and perhaps
    further columns."""
    cases = [task(rng) for _ in range(n_cases)]
    events, hours, amounts, regions, labels, *further = zip(*cases, strict=True)
    case = np.repeat(np.arange(n_cases), list(map(len, events)))
    seconds = np.round(np.concatenate(hours) * HOUR) + WEEK * rng.integers(16, size=n_cases)[case]
    columns = {
        "case": case,
        "event": np.concatenate(events),
        "timestamp": (seconds + A_MONDAY).astype(np.int64),
        "amount": np.concatenate(amounts),
        "region": np.array(regions)[case],
        "label": (np.array(labels) ^ (rng.random(n_cases) < wrong))[case],
    }
    for of_cases in further:
        columns |= {name: np.concatenate([one[name] for one in of_cases]) for name in of_cases[0]}
    return pl.DataFrame(columns).with_columns(pl.from_epoch("timestamp"))


def attempt(name, seed, n_cases=3000):
    """Whether it found the rule, the model, and the seconds that it took."""
    (task, named), rng = TASKS[name], np.random.default_rng(seed)
    log = read_events(frame(task, rng, n_cases, WRONG[name]), use_all=True)
    start = time.process_time()
    model = LatchClassifier(n_jobs=1, random_state=seed).fit(log)
    seconds, rules = time.process_time() - start, model.rules()
    text = " ".join(rule.condition for rule in rules)
    accuracy = model.score(read_events(frame(task, rng, 1000), like=model))
    return accuracy >= 0.98 and len(rules) <= 4 and all(x in text for x in named), model, seconds


def on_noise(seed, n_cases=2000):
    """The same for 50 columns of noise and random labels."""
    rng = np.random.default_rng(seed)
    table = frame(silence, rng, n_cases, wrong=0.5)
    case, n = table["case"].to_numpy(), len(table)
    kinds = (
        lambda: rng.normal(size=n).round(3),
        lambda: rng.normal(size=n_cases).round(3)[case],
        lambda: rng.choice(list("abcdefgh"), n_cases)[case],
    )
    noise = {f"noise {i}": kinds[i % 3]() for i in range(50)}
    log = read_events(table.with_columns(pl.DataFrame(noise)), use_all=True)
    start = time.process_time()
    model = LatchClassifier(n_jobs=1, random_state=seed).fit(log)
    return not len(model.rules()), model, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="*", default=[""], help="tasks whose name has such text")
    args = parser.parse_args()
    seeds = range(args.seeds)
    print("| Planted | Found | Rules (median) | Fit, s (median) |\n|---|--:|--:|--:|")
    warnings.simplefilter("ignore", LatchWarning)
    for name in [*TASKS, "nothing: 50 columns of noise"]:
        if not any(text in name for text in args.only):
            continue
        runs = [attempt(name, seed) if name in TASKS else on_noise(seed) for seed in seeds]
        found, models, seconds = zip(*runs, strict=True)
        size, took = np.median([len(model.rules()) for model in models]), np.median(seconds)
        print(f"| {name} | {sum(found)} of {len(seeds)} | {size:.0f} | {took:.2f} |", flush=True)


if __name__ == "__main__":
    main()
