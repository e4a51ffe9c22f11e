"""Apply a crisp model's JSON rules with no library: see docs/rules.md.

latchhmm explain model.latch --format json > rules.json
python apply_rules.py rules.json "Log in" "Change address" "Add new payee"

A case is a list of events. Where rules test times or values, an event is a dict such as
{"event": "Payment", "time": 1700000000, "values": {"amount": 720}}; the command takes it as JSON.
Where the local clock is ahead of "time", "utc_offset" says by how many seconds.
"""

import json
import math
import operator
import sys

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
SUMMARIES = {
    "first": lambda numbers: numbers[0],
    "last": lambda numbers: numbers[-1],
    "least": min,
    "most": max,
    "total": sum,
    "mean": lambda numbers: sum(numbers) / len(numbers),
}


def when(occurrence, case):
    """The position at which an occurrence comes, or infinity."""
    start = max((when(other, case) + 1 for other in occurrence.get("after", [])), default=0)
    end = min((when(other, case) for other in occurrence.get("before", [])), default=math.inf)
    count = 0
    for t, event in enumerate(case):
        if not start <= t <= end:
            continue
        follows = "previous" not in occurrence or (t > 0 and case[t - 1] in occurrence["previous"])
        count += event in occurrence["events"] and follows
        if count == occurrence.get("times", 1):
            return t
        if event in occurrence.get("unless", []):
            break
    return math.inf


def final_states(machines, case):
    states = dict.fromkeys(machines, 0)
    for event in case:
        before = dict(states)
        for name, machine in machines.items():
            if all(before[gate["machine"]] == gate["state"] for gate in machine["while"]):
                for move in machine["moves"]:
                    if move["event"] == event:
                        states[name] = move["to"][before[name]]
    return states


def compares(number, comparison):
    """What is unknown passes no comparison."""
    if number is None or number not in comparison.get("in", [number]):
        return False
    if number in comparison.get("not in", []):
        return False
    for sign in comparison.keys() & COMPARISONS:
        gap = number - comparison[sign]
        return COMPARISONS[sign](gap if abs(gap) > comparison.get("margin", 0) else 0, 0)
    return True


def number_at(latch, earlier, step):
    kind = latch["kind"]
    if kind in ("event", "value"):
        return step["event"] if kind == "event" else step["values"].get(latch["column"])
    if kind == "match":
        values = [
            o["values"].get(latch["column"])
            for o in earlier
            if latch.get("since", o["event"]) == o["event"]
        ]
        values = [value for value in values if value is not None]
        own = step["values"].get(latch["column"])
        if own is None or not values:
            return None
        return int(own == values[-1 if latch.get("latest", True) else 0])
    if kind in ("hour", "weekday"):
        local, start = step["time"] + step.get("utc_offset", 0), latch.get("start", 0)
        if kind == "hour":
            return (local - 3600 * start) % 86400 / 3600
        return (local // 86400 + 3 - start) % 7  # 1 January 1970 was a Thursday.
    if kind == "delay":
        starts = [other for other in earlier if other["event"] == latch["since"]]
        starts = starts[-1:] if latch.get("latest") else starts
    elif kind == "span":
        alike = [o for o in earlier if o["event"] in latch.get("events", [o["event"]])]
        starts = alike[::-1][latch["times"] - 2 :]
    else:
        starts = earlier if kind == "age" else earlier[-1:]
    return step["time"] - starts[0]["time"] if starts else None


def held_by(latch, steps, now):
    """What a latch holds, or None."""
    taken, gate = [], "waiting" if "after" in latch else "open"
    for t, step in enumerate(steps):
        event, previous = step["event"], steps[t - 1]["event"] if t else None
        if event in latch.get("cleared_by", []):
            taken = []
        is_wanted = event in latch.get("events", [event])
        if gate == "open" and is_wanted and latch.get("previous", previous) == previous:
            parts = [latch, *latch.get("also", [])]
            numbers = [number_at(part, steps[:t], step) for part in parts]
            if all(map(compares, numbers, [part.get("only", {}) for part in parts])):
                taken.append((numbers[0], step))
        if gate == "open" and event in latch.get("until", []):
            gate = "closed"
        elif gate == "waiting" and event in latch["after"]:
            gate = "open"
    for step in steps[-1:] if latch["kind"] == "silence" else []:
        taken = [] if latch["keeps"] == "last" else taken
        if latch.get("previous", step["event"]) == step["event"]:
            taken.append((now - step["time"], step))
    keeps, nth = latch["keeps"], latch.get("nth", 1)
    if keeps == "count":
        return len(taken)
    if keeps == "difference":
        return len(taken) - sum(step["event"] in latch["minus"] for step in steps)
    if len(taken) < nth:
        return None
    if keeps in ("ago", "first ago"):
        return now - taken[-nth if keeps == "ago" else 0][1]["time"]
    return SUMMARIES[keeps]([number for number, _ in taken])


def passes(test, steps, now, machines):
    if "not" in test:
        return not passes(test["not"], steps, now, machines)
    if "latch" in test:
        return compares(held_by(test["latch"], steps, now), test)
    case = [step["event"] for step in steps]
    if "occurs" in test:
        return when(test["occurs"], case) < math.inf
    if "last" in test:
        events = [event for event in case if event in test.get("among", [event])]
        return bool(events) and events[-1] in test["last"]
    return final_states(machines, case)[test["machine"]] in test["states"]


def holding(rules, case, now=None):
    """The rules that hold for a case, by default at the time of its last event."""
    steps = [{"values": {}} | (e if isinstance(e, dict) else {"event": e}) for e in case]
    now = steps[-1].get("time") if now is None and steps else now
    steps = [step for step in steps if step["event"] in rules["events"]]
    return [
        rule
        for rule in rules["rules"]
        if any(
            all(passes(t, steps, now, rules["machines"]) for t in tests) for tests in rule["when"]
        )
    ]


def probabilities(rules, case, now=None):
    """One for each of `rules["classes"]`. A model of a number gives that number alone."""
    held = holding(rules, case, now)
    if rules["combine"] == "pick":
        return held[0]["probabilities"] if held else rules["base"]
    scores = [sum(row) for row in zip(rules["base"], *(r["scores"] for r in held), strict=True)]
    if rules["combine"] == "sum":
        return [max(score, rules.get("least", score)) for score in scores]
    odds = [math.exp(score - max(scores)) for score in scores]
    return [value / sum(odds) for value in odds]


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        stated = json.load(file)
    given = [json.loads(text) if text.startswith("{") else text for text in sys.argv[2:]]
    for label, p in zip(stated["classes"], probabilities(stated, given), strict=True):
        print(f"{label}: {p:.4f}")
