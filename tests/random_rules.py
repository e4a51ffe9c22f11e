"""Seeded random latches, rules and cases, and what they mean, written as plainly as possible."""

import math
from datetime import UTC, datetime

import numpy as np

from latchhmm.data.events import UTC_OFFSET, Column, Events, offsets_of
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.latches import triggers
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test

SYMBOLS = "A", "B", "C", "D"
REGIONS = "north", "east", "south"
GUARDS = "amount", "region", "match", "hour", "weekday", "wait", "age", "delay"
SUMMARIES = "first", "last", "least", "most", "total", "mean"


def random_events(rng, n_cases=40, unseen=0.0):
    """Times tie, values are missing, and a share `unseen` of the events has the code -1."""
    offsets = offsets_of(rng.integers(0, 14, n_cases))
    n = offsets[-1]
    codes = np.where(rng.random(n) < unseen, -1, rng.integers(len(SYMBOLS), size=n))
    amount, region = (
        np.where(rng.random(n) < 0.3, np.nan, rng.integers(k, size=n)) for k in (9, len(REGIONS))
    )
    columns = {"amount": Column(amount), "region": Column(region, REGIONS)}
    # Most waits are a few seconds, as the thresholds are, and some move the clock on.
    waits = rng.integers(0, 4, n) + np.where(
        rng.random(n) < 0.15, 3600 * rng.integers(40, size=n), 0
    )
    times = 1.7e9 + np.cumsum(waits)
    return Events(SYMBOLS, codes.astype(np.int32), offsets, times, columns)


def random_latch(rng):
    def some(chance=1.0):
        codes = rng.permutation(len(SYMBOLS))[: rng.integers(1, 3)]
        return tuple(sorted(codes.tolist())) if rng.random() < chance else ()

    def pick(*options):
        return options[rng.integers(len(options))]

    def guard(kind, **common):
        if kind == "match":
            earlier = {"since": pick(None, *some()), "latest": pick(True, False)}
            return triggers.Match(column=pick("amount", "region"), **earlier, **common)
        return {
            "event": lambda: triggers.Event(**common),
            "amount": lambda: triggers.Value(column="amount", **common),
            "region": lambda: triggers.Value(column="region", is_category=True, **common),
            "hour": lambda: triggers.Hour(start=pick(0, 6, 22), **common),
            "weekday": lambda: triggers.Weekday(start=pick(0, 2, 5), **common),
            "wait": lambda: triggers.Wait(**common),
            "age": lambda: triggers.Age(**common),
            "delay": lambda: triggers.Delay(since=some()[0], latest=pick(True, False), **common),
            "span": lambda: triggers.Span(times=pick(2, 3), **common | {"previous": None}),
        }[kind]()

    def only(kind):
        if kind == "region":
            among = rng.permutation(REGIONS)[: pick(1, 1, 2)].tolist()
            return Comparison(pick("in", "in", "not in"), among=tuple(among))
        return Comparison(pick(">=", "<"), 1.0) if kind == "match" else _cut(rng)

    kind = pick("event", "event", "silence", "span", *GUARDS)
    common = {"events": some(0.8), "previous": some()[0] if rng.random() < 0.2 else None}
    keeps = pick("count", "ago", "first ago", *SUMMARIES)
    if kind == "silence":
        return Latch(triggers.Silence(previous=pick(None, *some())), pick("most", "last"))
    if kind in ("event", "region", "match"):
        keeps = pick("count", "count", "difference", "ago", "first ago", "first", "last")
    if kind in ("hour", "weekday") and keeps in ("total", "mean"):
        keeps = "count"
    if keeps not in SUMMARIES and kind != "event":
        common["only"] = only(kind)
    others = [pick(*GUARDS) for _ in range(pick(0, 0, 0, 1, 1, 2))]
    trigger = guard(kind, also=tuple(guard(one, only=only(one)) for one in others), **common)
    cleared_by = tuple(set(some(0.3)) - {*trigger.events}) if trigger.events else ()
    return Latch(
        trigger,
        keeps,
        after=some(0.3),
        until=some(0.2),
        cleared_by=cleared_by if keeps == "count" else (),
        nth=pick(1, 1, 2, 3) if keeps == "ago" else 1,
        minus=some() if keeps == "difference" else (),
    )


def random_test(rng):
    latch = random_latch(rng)
    comparison = _cut(rng) if rng.random() < 0.9 else Comparison("known")
    if latch.unit == "count":
        comparison = Comparison(">=", float(rng.integers(1, 4)))
    elif latch.keeps == "difference":
        comparison = Comparison(str(rng.choice([">", "<="])), float(rng.integers(-1, 2)))
    elif latch.unit == "match":
        comparison = Comparison(str(rng.choice([">=", "<"])), 1.0)
    elif latch.unit in ("category", "event"):
        names = REGIONS if latch.unit == "category" else latch.set_by.events or range(len(SYMBOLS))
        among = rng.permutation(list(names))[: rng.integers(1, 3)].tolist()
        comparison = Comparison("in", among=tuple(among))
    return Test(latch, comparison, bool(rng.random() < 0.7))


def random_model(rng, n_rules=12, classes=("no", "yes")):
    rules = [
        Rule(tuple(random_test(rng) for _ in range(rng.integers(1, 4)))) for _ in range(n_rules)
    ]
    shape = 1, n_rules, len(classes)
    output = AdditiveOutput(rng.normal(size=shape[::2]), rng.normal(size=shape))
    return RuleModel(SYMBOLS, classes, (), output, tuple(rules))


def _cut(rng):
    return Comparison(str(rng.choice([">", ">=", "<", "<="])), float(rng.integers(1, 8)))


def steps_of(events, case, seen):
    """The case's first events as dicts, without those that training never saw."""
    steps = []
    for t in range(events.offsets[case], events.offsets[case] + seen):
        step = {"code": int(events.codes[t]), "time": events.times[t]}
        for name, (values, categories) in events.columns.items():
            if not math.isnan(values[t]):
                step[name] = categories[int(values[t])] if categories else values[t]
        steps += [step] * (step["code"] >= 0)
    return steps


def compares(number, comparison):
    if number is None or comparison.operator == "known":
        return number is not None
    if comparison.operator == "in":
        return number in comparison.among
    if comparison.operator == "not in":
        return number not in comparison.among
    gap = number - comparison.threshold
    return {">": gap > 0, ">=": gap >= 0, "<": gap < 0, "<=": gap <= 0}[comparison.operator]


def number_at(trigger, earlier, step):
    if isinstance(trigger, triggers.Event):
        return step["code"]
    if isinstance(trigger, triggers.Value):
        return step.get(trigger.column)
    if isinstance(trigger, triggers.Match):
        alike = [s for s in earlier if trigger.since in (None, s["code"]) and trigger.column in s]
        if not alike or trigger.column not in step:
            return None
        return float(step[trigger.column] == alike[-1 if trigger.latest else 0][trigger.column])
    if isinstance(trigger, triggers.Hour | triggers.Weekday):
        local = datetime.fromtimestamp(step["time"] + step.get(UTC_OFFSET, 0), UTC)
        if isinstance(trigger, triggers.Weekday):
            return (local.weekday() - trigger.start) % 7
        return ((local.hour - trigger.start) % 24 * 3600 + local.minute * 60 + local.second) / 3600
    if isinstance(trigger, triggers.Wait):
        start = earlier[-1:]
    elif isinstance(trigger, triggers.Age):
        start = earlier[:1]
    elif isinstance(trigger, triggers.Delay):
        start = [s for s in earlier if s["code"] == trigger.since][:: -1 if trigger.latest else 1]
    else:
        alike = [s for s in earlier if not trigger.events or s["code"] in trigger.events]
        start = alike[::-1][trigger.times - 2 :]
    return step["time"] - start[0]["time"] if start else None


def held_by(latch, steps, now):
    """What the latch holds, or None."""
    trigger, taken, is_open = latch.set_by, [], not latch.after
    for t, step in enumerate(steps):
        number = number_at(trigger, steps[:t], step)
        if step["code"] in latch.cleared_by:
            taken = []
        if (
            is_open
            and step["code"] in (trigger.events or [step["code"]])
            and (trigger.previous is None or (t and steps[t - 1]["code"] == trigger.previous))
            and compares(number, trigger.only or Comparison("known"))
            and all(compares(number_at(g, steps[:t], step), g.only) for g in trigger.also)
        ):
            taken.append((number, step["time"]))
        if is_open and step["code"] in latch.until:
            is_open = None
        elif is_open is False and step["code"] in latch.after:
            is_open = True
    if isinstance(trigger, triggers.Silence) and steps:
        taken = [] if latch.keeps == "last" else taken
        taken += [(now - steps[-1]["time"], now)] * (trigger.previous in (None, steps[-1]["code"]))
    if latch.keeps == "count":
        return len(taken)
    if latch.keeps == "difference":
        return len(taken) - sum(step["code"] in latch.minus for step in steps)
    if len(taken) < latch.nth:
        return None
    numbers, times = zip(*taken, strict=True)
    return {
        "first": lambda: numbers[0],
        "last": lambda: numbers[-1],
        "least": lambda: min(numbers),
        "most": lambda: max(numbers),
        "total": lambda: sum(numbers),
        "mean": lambda: sum(numbers) / len(numbers),
        "ago": lambda: now - times[-latch.nth],
        "first ago": lambda: now - times[0],
    }[latch.keeps]()


def rule_holds(rule, steps, now):
    return all(compares(held_by(t.latch, steps, now), t.comparison) == t.holds for t in rule.tests)
