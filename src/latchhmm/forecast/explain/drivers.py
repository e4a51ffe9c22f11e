"""The events and columns that carry a model, with shares that sum to the whole of its effect."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from latchhmm.data.symbols import Symbol
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.latches.rules import Test
from latchhmm.words import counted, percent, unmarked

MOST_LISTED = 8
_LEAST_LISTED = 0.01


class Topic(NamedTuple):
    """What a test is about: an event's code, a column's name, or words for a time."""

    kind: Literal["event", "column", "time", "length"]
    key: int | str


class Driver(NamedTuple):
    topic: Topic
    name: Symbol  # as the log has it
    words: str  # marked as a sentence is
    share: float

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "kind": self.topic.kind, "share": self.share}


def drivers(findings: Findings) -> list[Driver]:
    """The largest first. A rule's gain is divided evenly among its tests, and a test's among its
    topics. Rules of one topic that work against each other cancel."""
    model, names = findings.explainer.rule_model, findings.explainer.names
    gains: dict[Topic, float] = defaultdict(float)
    for finding in findings.all:
        for topic, part in parts_of(finding):
            gains[topic] += part * finding.gain
    if not any(gain > 0 for gain in gains.values()):
        gains = {topic: abs(gain) or 1.0 for topic, gain in gains.items()}
    total, found = sum(max(gain, 0) for gain in gains.values()), []
    for topic, gain in gains.items():
        if gain <= 0:
            continue
        name: Symbol = topic.key
        words = names.term(str(name)) if topic.kind == "column" else str(name)
        if topic.kind == "event":
            name, words = model.input_symbols[int(topic.key)], names.event(int(topic.key))
        found.append(Driver(topic, name, words, gain / total))
    return sorted(found, key=lambda driver: -driver.share)


def parts_of(finding: Finding) -> Iterator[tuple[Topic, float]]:
    """Its topics, with shares that sum to 1."""
    explainer = finding.explainer
    if finding.rule is None:
        codes = explainer.model.blocks[finding.block].inputs.tolist()
        yield from ((Topic("event", code), 1 / len(codes)) for code in codes)
        return
    tests = explainer.rules[finding.rule].tests
    for test in tests:
        topics = topics_of(explainer, test)
        yield from ((topic, 1 / len(topics) / len(tests)) for topic in topics)


def topics_of(explainer: Explainer, test: Test) -> list[Topic]:
    """A test of an event's value is about the column, unless its name is such as `value`. An event
    that has the name of a column, as a measurement may, is one topic with it."""
    latch, topics = test.latch, list[Topic]()
    codes = [*latch.events, *(test.comparison.among if latch.unit == "event" else ())]
    for part in latch.set_by.parts:
        if part.unit in ("hour", "weekday"):
            topics.append(Topic("time", f"the {part.unit}"))
        elif part.column_read is not None and not part.is_generic:
            topics.append(Topic("column", part.column_read))
            codes = [code for code in codes if code not in latch.set_by.events]
    for code in codes:
        name = explainer.model.input_symbols[int(code)]
        is_column = name in explainer.columns
        topics.append(Topic("column", str(name)) if is_column else Topic("event", code))
    if topics:
        return list(dict.fromkeys(topics))
    if not latch.uses_time:
        return [Topic("length", "the number of events")]
    if latch.keeps == "first ago":
        return [Topic("time", "the case's age")]
    return [Topic("time", "the time between events")]


def driver_lines(findings: Findings) -> list[str]:
    """Nothing where they would only repeat the findings."""
    others = [one for one in findings.all if not (one.is_shown or one.is_stage)]
    if findings.explainer.is_table or not others:
        return []
    found = drivers(findings)
    listed = [driver for driver in found[:MOST_LISTED] if driver.share >= _LEAST_LISTED]
    rows = [(driver.share, unmarked(driver.words)) for driver in listed]
    if rest := found[len(listed) :]:
        words = unmarked(rest[0].words) if len(rest) == 1 else counted(len(rest), "other")
        rows.append((sum(driver.share for driver in rest), words))
    lines = [f"{percent(share):>7}  {words}" for share, words in rows]
    return ["Drivers, by their share of the whole model's effect:", *lines]
