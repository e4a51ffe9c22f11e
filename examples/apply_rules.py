"""Apply a crisp model's JSON rules with no library: see docs/rules.md.

latchhmm explain model.latch --format json > rules.json
python apply_rules.py rules.json "Log in" "Change address" "Add new payee"
"""

import json
import math
import sys


def when(moment, case):
    """The position at which a moment comes, or infinity."""
    start = max((when(other, case) + 1 for other in moment.get("after", [])), default=0)
    end = min((when(other, case) for other in moment.get("before", [])), default=math.inf)
    count = 0
    for t, event in enumerate(case):
        if not start <= t <= end:
            continue
        follows = "previous" not in moment or (t > 0 and case[t - 1] in moment["previous"])
        count += event in moment["events"] and follows
        if count == moment.get("times", 1):
            return t
        if event in moment.get("unless", []):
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


def passes(test, case, machines):
    if "not" in test:
        return not passes(test["not"], case, machines)
    if "occurs" in test:
        return when(test["occurs"], case) < math.inf
    if "last" in test:
        events = [event for event in case if event in test.get("among", [event])]
        return bool(events) and events[-1] in test["last"]
    return final_states(machines, case)[test["machine"]] in test["states"]


def holding(rules, case):
    """The rules that hold for a case."""
    case = [event for event in case if event in rules["events"]]
    return [
        rule
        for rule in rules["rules"]
        if any(all(passes(t, case, rules["machines"]) for t in tests) for tests in rule["when"])
    ]


def probabilities(rules, case):
    """One for each of `rules["classes"]`."""
    held = holding(rules, case)
    if rules["combine"] == "pick":
        return held[0]["probabilities"] if held else rules["base"]
    scores = [sum(row) for row in zip(rules["base"], *(r["scores"] for r in held), strict=True)]
    odds = [math.exp(score - max(scores)) for score in scores]
    return [value / sum(odds) for value in odds]


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        stated = json.load(file)
    for label, p in zip(stated["classes"], probabilities(stated, sys.argv[2:]), strict=True):
        print(f"{label}: {p:.4f}")
