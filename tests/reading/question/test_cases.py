"""The moments of cases against a plain reference, which judges one case at a time."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest

from latchhmm import InputError, LatchWarning, read_events
from latchhmm.data.moments import Moments

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")
POINTS = [{}, {"at_step": 2}, {"at_age": 4}, {"at_event": "b"}]


def random_cases(seed, n=40):
    """Times are few whole numbers, so that ties and exact horizons are common."""
    rng = np.random.default_rng(seed)
    cases = {}
    for i in range(n):
        names = rng.choice(list("abcXYEi"), 9, p=[0.3, 0.25, 0.2, 0.06, 0.05, 0.07, 0.07]).tolist()
        times = (rng.integers(30) + np.cumsum(rng.integers(4, size=9))).tolist()
        cases[f"c{i}"] = list(zip(names, times, strict=True))[: rng.integers(1, 10)]
    return cases


def read(cases, **options):
    rows = [(case, name, time) for case, events in cases.items() for name, time in events]
    frame = pl.DataFrame(rows, schema=["case", "event", "time"], orient="row")
    return read_events(frame, time_format="seconds", **options)


def listing(log):
    """For each moment: its case, the events seen, its time and its target."""
    found = log.examples()
    assert (np.diff(found.moments.case) >= 0).all()
    targets = [found.classes[t] for t in found.targets] if found.classes else found.targets
    names = [log.cases[group] for group in found.groups]
    prefixes = map("".join, found.moments.prefixes())
    return list(zip(names, prefixes, found.moments.now, targets, strict=True))


class Reference:
    """One case, under the horizon that reading settled."""

    def __init__(self, events, schema, as_of):
        self.schema, self.as_of = schema, as_of
        stops = [i for i, (name, _) in enumerate(events) if name in schema.outcome + schema.end]
        stop = min(stops, default=None)
        self.steps = [event for event in events[:stop] if event[0] != "i"]
        is_last_the_end = schema.remaining_time and not schema.end
        running = "", events[-1][1] if is_last_the_end else math.inf
        self.ending, self.ends_at = running if stop is None else events[stop]

    def seen(self, now):
        return "".join(name for name, time in self.steps if time <= now)

    def moments(self):
        """Those that are not by the clock: the events seen, and the time."""
        names, schema = self.seen(math.inf), self.schema
        moments = [(names[: i + 1], time) for i, (_, time) in enumerate(self.steps)]
        if schema.at_step:
            return moments[schema.at_step - 1 : schema.at_step]
        if schema.at_event:
            return [moment for moment in moments if moment[0][-1] == schema.at_event][:1]
        if schema.at_age and moments:
            now = self.steps[0][1] + schema.at_age
            is_open = now < self.ends_at or not (self.ending or schema.end)
            return [(self.seen(now), now)] if is_open else []
        return moments

    def target(self, now):
        """None if the moment may not be learnt from."""
        schema, left = self.schema, round(self.ends_at - now, 6)
        if now + schema.horizon + schema.time_to_be_sure > self.as_of:
            return None
        if schema.remaining_time:
            return min(max(left, 0), schema.horizon)
        is_outcome = self.ending in schema.outcome
        if left < schema.question.instant or (is_outcome and left < (schema.lead or 0)):
            return None
        return self.ending if is_outcome and left <= schema.horizon else "other"


def expected_moments(cases, log):
    for case, events in cases.items():
        reference = Reference(events, log.schema, log.period.as_of)
        for seen, now in reference.moments():
            if (target := reference.target(now)) is not None:
                yield case, seen, now, target


@pytest.mark.parametrize("point", POINTS, ids=str)
@pytest.mark.parametrize("end", [None, "E"])
@pytest.mark.parametrize(
    "asked", [{}, {"within": 5}, {"lead": 2}, {"within": 5, "lead": 2}, {"remaining_time": True}]
)
def test_moments_are_those_of_the_reference(point, end, asked):
    if "remaining_time" not in asked:
        asked = asked | {"outcome": ["X", "Y"], "recurring": False}
    cases = random_cases(len(str(asked)))
    log = read(cases, end=end, ignore="i", **point, **asked)
    found, expected = listing(log), list(expected_moments(cases, log))
    assert [moment for moment in found if moment[2] % 1 == 0] == expected
    assert listing(read(cases, like=log)) == found
    in_silences = [moment for moment in found if moment[2] % 1]
    assert bool(in_silences) != bool(point)
    for case, seen, now, target in in_silences:
        reference = Reference(cases[case], log.schema, log.period.as_of)
        assert (seen, target) == (reference.seen(now), reference.target(now))
    if point:
        assert ["".join(events) for events in log.sequences] == [m[1] for m in expected]
        assert log.labels == [m[3] for m in expected]


def test_a_recurring_outcome_is_an_input_and_ends_nothing():
    cases = random_cases(0)
    log = read(cases, outcome="X", within=5, recurring=True)
    assert set(log.status) == {"open"}
    for case, seen, now, target in listing(log):
        assert seen == "".join(name for name, time in cases[case] if time <= now)
        comes = any(name == "X" and now < time <= now + 5 for name, time in cases[case])
        assert (target == "X") == comes


def test_the_clock_looks_into_a_long_silence_ever_more_thinly():
    cases = {f"c{i}": [("a", i / 100), ("a", i / 100 + 1)] for i in range(400)}
    log = read(cases | {"z": [("a", 0), ("X", 999)]}, outcome="X", within=10, as_of=1000)
    moments = log[:-1].examples().moments
    silences = moments.now - Moments.after(moments.events, moments.case, moments.seen).now
    counts, _ = np.histogram(silences, [1, 5.5, 10, 20, 40, 1000])
    assert counts / counts[0] == pytest.approx(np.array([4.5, 4.5, 5, 2.5, 2.4]) / 4.5, rel=0.2)


@pytest.mark.parametrize("point", POINTS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_changing_the_future_never_changes_an_earlier_moment(point, seed):
    cases, others, today = random_cases(seed), random_cases(seed + 100), 22
    changed = {
        case: [event for event in events if event[1] <= today]
        + [(name, today + 1 + time) for name, time in others[case]]
        for case, events in cases.items()
    }

    settled = read(cases, outcome="X", end="E", within=5, recurring=False, **point)

    def until(cases, latest, width):
        log = read(cases, like=settled, as_of=200)
        return [moment[:width] for moment in listing(log) if moment[2] <= latest]

    assert until(cases, today, 3) == until(changed, today, 3) != []
    assert until(cases, today - 5, 4) == until(changed, today - 5, 4) != []


def test_an_outcome_says_how_far_off_it_is():
    cases = {"p": [("a", 0), ("b", 3), ("c", 9), ("X", 9)], "q": [("a", 40), ("a", 50)]}
    found = read(cases, outcome="X", within=7).examples()
    found = found.take(np.flatnonzero(found.moments.is_at_event))  # `c` is too late to be one.
    assert found.classes == ("X", "other")
    assert found.targets.tolist() == [1, 0, 1]
    np.testing.assert_equal(found.seconds_left, [np.nan, 6, np.nan])
    assert found.steps_left.tolist() == [-1, 1, -1]
    assert found.outcome_id.tolist() == [-1, 0, -1]


def test_attributes_are_no_steps():
    frame = pl.DataFrame({"case": list("pppq"), "event": list("abXa"), "kind": list("uuuv")})
    log = read_events(frame, outcome="X", attribute="kind")
    assert log.examples().moments.seen.tolist() == [2, 3, 2]
    assert log.examples().steps_left.tolist() == [1, 0, -1]
    first = read_events(frame, outcome="X", attribute="kind", at_step=1)
    assert first.sequences == [["kind=u", "a"], ["kind=v", "a"]]


def test_an_open_case_is_slow_and_a_recent_one_is_not_learnt_from():
    cases = {
        "fast": [("a", 0), ("E", 10)],
        "slow": [("a", 0), ("b", 11), ("E", 12)],
        "open": [("a", 90), ("b", 91)],
        "recent": [("a", 95), ("E", 96)],
        "recent and open": [("a", 91), ("b", 100)],
    }
    log = read(cases, slower_than=10, end="E")
    assert [(m[0], m[3]) for m in listing(log)] == [
        ("fast", "fast"),
        ("slow", "slow"),
        ("open", "slow"),
    ]
    assert "1 case too recent to learn from" in log.summary
    second = read(cases, slower_than=10, end="E", at_step=2)
    assert (second.cases, second.labels) == (["open"], ["slow"])
    assert "1 case slow already left out" in second.summary


@pytest.mark.parametrize("point", POINTS[1:], ids=str)
def test_every_case_is_predicted_and_at_its_point_if_it_has_one(point):
    cases = random_cases(0)
    trained = read(cases, outcome="X", end="E", **point)
    log = read(cases, like=trained)
    moments = log.moments()
    assert log.cases == list(cases)
    judged = dict(zip(log.cases, zip(moments.prefixes(), moments.now, strict=True), strict=True))
    for case, seen, now, _ in listing(trained):
        assert judged[case] == (list(seen), now)


@pytest.mark.parametrize(("as_of", "now"), [(None, 9), (20, 20), (8, 8)])
def test_an_open_case_is_judged_as_of_the_export_and_any_other_at_its_last_event(as_of, now):
    cases = {"p": [("a", 0)], "q": [("a", 1), ("E", 4)], "r": [("a", 2), ("b", 5), ("X", 7)]}
    trained = read(random_cases(0), outcome="X", end="E")
    log = read(cases | {"s": [("a", 3), ("a", 9)]}, like=trained, as_of=as_of)
    assert log.status.tolist() == ["open", "ended", "outcome", "open"]
    assert log.moments().now.tolist() == [now, 1, 5, now]


def test_folds_are_of_cases_and_share_the_end_of_the_log():
    from sklearn.model_selection import train_test_split

    log = read(random_cases(1), outcome="X", end="E", within=5)
    train, test, labels, _ = train_test_split(log, log.labels, random_state=0)
    assert train.labels == labels
    assert Counter(listing(train) + listing(test)) == Counter(listing(log))
    assert log[3].cases == [log.cases[3]]


def test_what_was_fitted_on_whole_cases_is_judged_on_them():
    class Released:
        reading_ = {"case": "case", "event": ["event"], "time": ["time"], "outcome": ["X"]}  # noqa: RUF012

    assert read(random_cases(0), like=Released, outcome="Y").schema.question.judged == "end"
    with pytest.warns(LatchWarning, match="--within has no effect"):
        assert read(random_cases(0), like=Released, within=5).schema.question.horizon is None


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"outcome": "X", "time": False}, "After each event of a case: will 'X' come later?"),
        (
            {"outcome": "X", "within": 5, "recurring": True},
            "After each event of a case, and between them: will 'X' come (again) within 5s?",
        ),
        (
            {"outcome": ["X", "Y"], "within": 5, "at_step": 1},
            "After a case's first event: will 'X' or 'Y' come within 5s, and which first?",
        ),
        ({"slower_than": 9, "at_age": 2}, "When a case is 2s old: will it take longer than 9s?"),
        (
            {"remaining_time": True, "end": "E", "at_event": "b"},
            "When 'b' first occurs in a case: how long is it until 'E', up to 15s?",
        ),
        (
            {"outcome": "X", "window": 60, "lead": 5},
            "At any time, from the last 1m: will 'X' come within 1m, with at least 5s of warning?",
        ),
    ],
)
def test_the_question_is_one_sentence(options, sentence):
    assert read(random_cases(0), **options).schema.question.sentence == sentence


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": 5}, "needs --outcome or --incidents"),
        ({"within": 5, "remaining_time": True}, "needs --outcome or --incidents"),
        ({"outcome": "X", "remaining_time": True}, "both give labels"),
        ({"outcome": "X", "at_step": 1, "at_age": 1}, "choose one"),
        ({"outcome": "X", "at_step": 0}, "from 1"),
        ({"outcome": "X", "at_step": 1.5}, "whole number"),
        ({"outcome": "X", "at_step": 50}, "every case is left out.*--at-step"),
        ({"outcome": "X", "at_event": "bb"}, "'bb' matches no event"),
        ({"outcome": "X", "at_event": "X"}, "--at-event 'X' is also"),
        ({"outcome": "X", "within": 2, "lead": 2}, "shorter than --within"),
        ({"outcome": "X", "within": 500}, "Give a shorter --within"),
        ({"outcome": "X", "window": 5, "at_step": 1}, "judged by the clock"),
        ({"outcome": "X", "within": 5, "time": False}, "--within needs times"),
        ({"remaining_time": True, "time": False}, "--remaining-time needs times"),
        ({"slower_than": 5, "at_age": 5}, "every case is slow"),
        ({"slower_than": 5, "use": "time"}, "give its label away"),
        ({}, "no labels"),
    ],
)
def test_senseless_questions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(random_cases(0), **options).examples()
