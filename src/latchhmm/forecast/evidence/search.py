"""The search for findings. It sees all the cases and no fold, so no seed changes what it finds."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.dependence import Dependence
from latchhmm.forecast.evidence.late import is_outcome
from latchhmm.forecast.evidence.significance import LEVEL, threshold
from latchhmm.forecast.evidence.trial import Subject, Trial, Verdict, of_interest, spoken_of
from latchhmm.forecast.learners import Goal
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.learner.conjunctions import ALWAYS
from latchhmm.latches.learner.ensemble import Ensemble, Limits
from latchhmm.latches.learner.search import RuleSearch
from latchhmm.latches.learner.settings import MOST_DESCRIBED
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event

_MOST_GROWN = 9  # rules, beyond one for each class
_LEVEL = 1.2  # of the learner: hardly a rule of several parts holds up below it
_MOST_NEXT_BEST, _MOST_ROUNDS = 4, 3
_MOST_SIGNS = 12
_ENOUGH = 8  # findings, after which no single test is looked for
_REAL_DIFFERENCE = 0.001  # a p-value
_COMMON = 0.35  # of the cases
_MOST_UNKNOWN = 0.05  # the cases that are on neither side of a threshold
_OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}


class Finder:
    """For `Goal.find`. It keeps the `verdicts` on the rules that it gave, in order.

    `examples` are all that there are, or a sample with these `shares` of a folder's classes.
    """

    def __init__(
        self, examples: Examples, positive: list[int] | None, shares: np.ndarray | None = None
    ) -> None:
        self.examples = examples
        self.positive = of_interest(examples, positive, shares)
        self.labels = spoken_of(examples, positive, shares)
        self.has_room = False
        self.verdicts: dict[Rule, Verdict] | None = None

    def in_goal(self, goal: Goal) -> Goal:
        """A model whose size or rules the user has chosen has no room for findings. Its own rules
        are tested instead."""
        is_limited = goal.is_block_only or goal.max_rules or goal.most_latches
        is_chosen = is_limited or goal.rules or not goal.searches
        self.has_room = not is_chosen
        return goal if is_chosen else dataclasses.replace(goal, find=self)

    def __call__(self, learner: RuleSearch, weights: np.ndarray) -> list[Rule]:
        """The greedy learner's strong rules, and then single tests, as far as they hold up."""
        start = learner.staged(weights)
        if len(periods := Dependence(learner.examples).periods):  # No rule is spent on a trend.
            start = start.beside(periods, 0)
        learner.add_latches(start)
        trial = Trial(self.examples, self.labels)
        question = self.examples.question
        has_whole_history = question.judged == "stream" and question.look_back is None
        signs = _signs(learner, start, trial) if has_whole_history else []
        self.verdicts = verdicts = _held_up(trial, signs + _grown(learner, start))
        for _ in range(_MOST_ROUNDS):
            if len(verdicts) >= _ENOUGH:
                break
            if not (more := _held_up(trial, _next_best(learner, start, list(verdicts)))):
                break
            verdicts |= more
        return list(verdicts)


def _grown(learner: RuleSearch, start: Ensemble) -> list[Rule]:
    most = len(start.strong) + _MOST_GROWN + len(start.scores)
    grown = learner.grow(dataclasses.replace(start, limits=Limits(most)), _LEVEL)
    return [one.rule for one in grown.own]


def _signs(learner: RuleSearch, start: Ensemble, trial: Trial) -> list[Rule]:
    """For each event, that it came within the time that raises an outcome most. A stream's whole
    history offers so many other tests that these would be crowded out, or lumped together."""
    latches = [Latch(Event(events=(x,)), "ago") for x in learner.candidates.log.ranked]
    scan = start.rescaled().proposer(1.0).scan(ALWAYS, learner.binned.add(latches))
    tests = [term.test for k in scan.best(_MOST_SIGNS) for term in scan.sides(k)]
    rules = [Rule((test,)) for test in tests if test.holds and test.comparison.operator == "<="]
    pairs = zip(rules, trial.subjects(rules), strict=True)
    return [rule for rule, subject in pairs if trial.judge(subject).contrast.z > 0]


def _next_best(learner: RuleSearch, start: Ensemble, findings: list[Rule]) -> list[Rule]:
    """The single tests that add most to the findings. Those hold up on less evidence than the
    learner asks of them, and some were hidden behind a grown rule that did not hold up."""
    if findings:
        start = start.beside(np.array([one.holds for one in learner.conjunctions(findings)]), 0)
    scan = start.rescaled().proposer(1.0).scan(ALWAYS)
    return [Rule((scan.sides(k)[0].test,)) for k in scan.best(_MOST_NEXT_BEST)]


def _held_up(trial: Trial, rules: list[Rule]) -> dict[Rule, Verdict]:
    tests = [test for rule in rules for test in rule.tests]
    trial.prepare(tests + [_opposite(test) for test in tests if test.comparison.has_threshold])
    waiting = list(zip(rules, trial.subjects(rules), strict=True))
    verdicts = {}
    while waiting:
        rule, subject = waiting.pop(0)
        if rule.is_stage and trial.examples.question.has_stage:
            continue
        if parts := _simpler(trial, rule, subject):
            waiting[:0] = parts
            continue
        rule, subject = _unqualified(trial, rule, subject)
        rule, subject = _of_an_event(trial, rule, subject)
        rule, subject = _of_what_happens(trial, rule, subject)
        rule, subject, verdict = _of_the_exception(trial, rule, subject)
        if verdict.contrast.z < 0 and any(_is_of_outcome(trial, test) for test in rule.tests):
            continue  # Nobody needs telling that an incident has only just been.
        if verdict.holds_up and (listed := _with_tidy_lists(trial, rule, verdict)) != rule:
            rule, (subject,) = listed, trial.subjects([listed])
            verdict = trial.judge(subject, verdict.label)
        if verdict.holds_up and trial.admits(rule, subject.holds, verdict):
            verdicts[rule] = verdict
    return verdicts


def _is_of_outcome(trial: Trial, test: Test) -> bool:
    """Whether, in a stream, it is about an earlier line of the outcome itself."""
    question, symbols = trial.examples.question, trial.examples.events.symbols
    named = (symbols[code] for code in test.latch.events)
    return question.judged == "stream" and any(is_outcome(one, question) for one in named)


def _simpler(trial: Trial, rule: Rule, subject: Subject) -> list[tuple[Rule, Subject]]:
    """What should be tried in place of a rule of several tests, or nothing if it stands whole."""
    if len(rule.tests) == 1:
        return []
    verdict = trial.judge(subject)
    shorter = [Rule(rule.tests[:i] + rule.tests[i + 1 :]) for i in range(len(rule.tests))]
    singles = [Rule((test,)) for test in rule.tests]
    subjects = trial.subjects(shorter + singles)
    rests, alone = subjects[: len(shorter)], subjects[len(shorter) :]

    def z(one: Subject, *others: Subject) -> float:
        return abs(trial.beside(one, [other.holds for other in others], verdict.label).z)

    for i, test in enumerate(rule.tests):
        if not test.holds and _is_of_outcome(trial, test):
            return [(shorter[i], rests[i])]
    # Each test must hold up among the cases that pass the others.
    margins = [
        z(subject, rest) - threshold(LEVEL * trial.multiplicity.of_test(test))
        for test, rest in zip(rule.tests, rests, strict=True)
    ]
    i = int(np.argmin(margins))
    parts = [(shorter[i], rests[i]), (singles[i], alone[i])]
    if margins[i] < 0 or not verdict.holds_up:
        return parts
    # Two causes that simply add up are two findings.
    is_sum = max(z(rests[i], subject), z(alone[i], subject)) > z(subject, rests[i], alone[i])
    return parts if is_sum else []


def _unqualified(trial: Trial, rule: Rule, subject: Subject) -> tuple[Rule, Subject]:
    """Without an "after", an "until" or a second condition that makes no real difference."""
    for i, test in enumerate(rule.tests):
        latch = test.latch
        unguarded = replace(latch, set_by=replace(latch.set_by, also=()))
        for plainer in unguarded, replace(latch, after=(), until=()):
            if plainer == latch:
                continue
            other = _with_test(rule, i, replace(test, latch=plainer))
            (its,) = trial.subjects([other])
            if trial.overlap(subject.holds, its.holds):
                added = trial.beside(subject, [its.holds], trial.judge(its).label)
                if added.p_value > _REAL_DIFFERENCE:
                    return _unqualified(trial, other, its)
    return rule, subject


def _of_an_event(trial: Trial, rule: Rule, subject: Subject) -> tuple[Rule, Subject]:
    """Where a case's length only says that some event came, that event."""
    if not (rule.is_stage and rule.tests[0].latch.unit == "count"):
        return rule, subject
    totals = np.bincount(trial.examples.events.codes)
    codes = np.argsort(-totals, kind="stable")[:MOST_DESCRIBED].tolist()
    occurs = [Rule((Test(Latch(Event(events=(x,))), Comparison(">=", 1.0)),)) for x in codes]
    for other, its in zip(occurs, trial.subjects(occurs), strict=True):
        if trial.overlap(subject.holds, its.holds):
            return other, its
    return rule, subject


def _of_what_happens(trial: Trial, rule: Rule, subject: Subject) -> tuple[Rule, Subject]:
    """A negated test becomes its opposite, where it holds from a case's start or for most cases."""
    first, *others = rule.tests
    is_usual = trial.examples.question.judged == "every step" or subject.holds.mean() > 0.5
    if others or first.holds or not is_usual:
        return rule, subject
    return Rule((Test(first.latch, first.comparison),)), subject._replace(holds=~subject.holds)


def _of_the_exception(trial: Trial, rule: Rule, subject: Subject) -> tuple[Rule, Subject, Verdict]:
    """Of the two sides of a test, the rare one, or else the one that raises the outcome."""
    verdict = trial.judge(subject)
    test, *others = rule.tests
    if others or not test.holds or trial.examples.question.has_stage:
        return rule, subject, verdict
    share, raises = np.average(subject.holds, weights=trial.cohort.weights), verdict.contrast.z > 0
    other_sides = []
    is_threshold = test.comparison.has_threshold and test.latch.unit != "count"
    if is_threshold and share > (1 - _COMMON if raises else _COMMON):
        other_sides.append(Rule((_opposite(test),)))
    if not raises and share > 1 - _COMMON:  # This side takes in the cases that have no value.
        other_sides.append(Rule((replace(test, holds=False),)))
    for other, its in zip(other_sides, trial.subjects(other_sides), strict=True):
        if (its.holds == subject.holds).mean() <= _MOST_UNKNOWN:
            turned = trial.judge(its, verdict.label)
            if turned.holds_up:
                return other, its, turned
    return rule, subject, verdict


def _opposite(test: Test) -> Test:
    return Test(test.latch, replace(test.comparison, operator=_OPPOSITES[test.comparison.operator]))


def _with_tidy_lists(trial: Trial, rule: Rule, verdict: Verdict) -> Rule:
    """Each list of categories with the largest first, and without any whose own rate would say the
    opposite of the rule."""
    for i, test in enumerate(rule.tests):
        if len(test.comparison.among) < 2 or not test.holds or test.latch.unit == "weekday":
            continue
        members = zip(test.comparison.among, trial.subjects(by_member(rule, i)), strict=True)
        sizes = {
            name: len(trial.cohort.onsets(member.holds))
            for name, member in members
            if trial.bears_out(member.holds, verdict)
        }
        if sizes:
            rule = _with_list(rule, i, tuple(sorted(sizes, key=lambda name: -sizes[name])))
    return rule


def by_member(rule: Rule, i: int) -> list[Rule]:
    """The rule for each category that its test i lists."""
    return [_with_list(rule, i, (member,)) for member in rule.tests[i].comparison.among]


def _with_list(rule: Rule, i: int, among: tuple[str | int, ...]) -> Rule:
    test = rule.tests[i]
    return _with_test(rule, i, replace(test, comparison=replace(test.comparison, among=among)))


def _with_test(rule: Rule, i: int, test: Test) -> Rule:
    return Rule((*rule.tests[:i], test, *rule.tests[i + 1 :]))
