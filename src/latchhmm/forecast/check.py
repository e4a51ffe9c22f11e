"""The user's own rules, counted and tested on a log as findings are. It fits no model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, overload

import numpy as np

from latchhmm.data.moments import Examples, Moments
from latchhmm.errors import InputError, warn
from latchhmm.forecast import holding_out, labels
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.leaky_columns import leaky_columns
from latchhmm.forecast.evidence.quality import whole_if_possible
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.evidence.significance import holm
from latchhmm.forecast.evidence.trial import Trial, spoken_of
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding
from latchhmm.forecast.explain.rate_wording import RateWords, noun_of
from latchhmm.forecast.explain.rules import condition_words, counted_where
from latchhmm.hmm import logistic
from latchhmm.latches.additive import Additive
from latchhmm.latches.expressions.parsing import parse_rule
from latchhmm.latches.expressions.syntax import Expression, expressions_of
from latchhmm.latches.expressions.vocabulary import Vocabulary
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.rules import Rule
from latchhmm.reading.log import EventLog
from latchhmm.words import quoted, unmarked

_RULES_AT_ONCE = 50


@dataclass(frozen=True)
class CheckedRule:
    """`share` is that of the class `label` among its `cases`, or the mean of their numbers."""

    text: str
    expression: str
    label: Any
    cases: float
    share: float | None
    interval: list[float] | None  # 95%
    overall: float  # among all cases, or in a forecast those at the same stage
    p_value: float  # two-sided, for this rule alone
    holds_up: bool  # at a 1% chance that any of those checked together does so falsely

    def __str__(self) -> str:
        return self.text


class Onsets(NamedTuple):
    """The cases of one rule, and when it first held in each. Each part is (cases,)."""

    case: list[str]
    step: np.ndarray  # the events that had come
    seconds: np.ndarray | None
    label: list[Any]


class Checked(Sequence[CheckedRule]):
    """What `check` returns: a `CheckedRule` for each rule, in the order given."""

    def __init__(self, log: EventLog, expressions: Any, positive: Any) -> None:
        if not isinstance(log, EventLog):
            raise InputError(f"check needs a log from read_events, not {type(log).__name__}")
        if not (expressions := expressions_of(expressions)):
            raise InputError("there is no rule to check")
        self._log, self._examples = log, log.examples()
        examples = holding_out.with_copies_grouped(self._examples)
        vocabulary = Vocabulary(examples.events, examples.question)
        self._rules = [parse_rule(expression, vocabulary) for expression in expressions]
        _warn_of_leaks(examples, self._rules)

        named = labels.positive(positive, log.positive, examples.classes)
        classes = spoken_of(examples, named)
        explainer = _explainer(examples, self._rules, classes)
        cohort = Cohort(examples)
        self._where = counted_where(examples.question, cohort.n_subjects)
        figures = list(_figures(cohort, self._rules, classes))
        passes = holm(np.array([p_value for _, _, p_value in figures])).tolist()
        self._checked, self._paragraphs = list[CheckedRule](), list[list[str]]()
        for i, (label, rate, p_value) in enumerate(figures):
            raises = rate.total > rate.usual * rate.cases
            finding = Finding(explainer, -1, [], np.zeros(0), i, label, raises=raises)
            condition = unmarked(condition_words(finding))
            seen = f"it holds in no {noun_of(examples.question)}"
            if rate.share is not None:
                seen = str(RateWords(finding, rate, cohort.n_subjects))
            self._paragraphs.append([f"{condition}:", seen, _verdict(p_value, passes[i])])
            self._checked.append(
                CheckedRule(
                    text=f"{condition}: {seen}",
                    expression=expressions[i].text,
                    label=examples.classes[label] if examples.classes else None,
                    cases=whole_if_possible(rate.cases),
                    share=rate.share,
                    interval=None if rate.share is None else list(rate.interval),
                    overall=rate.usual,
                    p_value=p_value,
                    holds_up=passes[i],
                )
            )

    def __len__(self) -> int:
        return len(self._checked)

    @overload
    def __getitem__(self, index: int) -> CheckedRule: ...
    @overload
    def __getitem__(self, index: slice) -> list[CheckedRule]: ...
    def __getitem__(self, index: int | slice) -> CheckedRule | list[CheckedRule]:
        return self._checked[index]

    def __str__(self) -> str:
        sentence, width = self._examples.question.sentence, len(str(len(self)))
        lines = [sentence, ""] if sentence else []
        for number, (condition, *others) in enumerate(self._paragraphs, 1):
            lines.append(f"{number:{width}}. {condition}")
            lines += [f"{'':{width}}  {line}" for line in others]
        lines += ["", f"Counted on {self._where}, with 95% intervals."]
        lines.append("A p-value holds only for a rule that was not chosen from this log.")
        return "\n".join(lines)

    __repr__ = __str__

    def to_json(self) -> dict[str, Any]:
        return {"rules": [asdict(rule) for rule in self]}

    def onsets(self, index: int) -> Onsets:
        """The cases that a rule was counted on, or in a stream the occasions."""
        examples, log = self._examples, self._log
        rule_set = RuleSet([self._rules[index]], len(examples.events.symbols))
        rows = Cohort(examples).onsets(rule_set.at(examples.moments)[:, 0])
        moments = examples.moments.take(rows)
        if not examples.question.has_stage:
            moments = _first_held(rule_set, moments)
        targets = examples.targets[rows].tolist()
        return Onsets(
            _case_names(log, examples, rows),
            moments.seen,
            moments.now,
            [examples.classes[y] for y in targets] if examples.classes else targets,
        )


def check(log: EventLog, rules: str | Iterable[str | Expression], positive: Any = None) -> Checked:
    """Count and test your own rules on a labelled log. Print the result, index it, or `to_json()`.

    Parameters
    ----------
    log : from `read_events`, with `use=` or `use_all=True` for any column that a rule tests.
    rules : expressions such as 'count("Retry") >= 3', or one text with one on each line.
    positive : the class, or the classes, to speak of. By default, as findings do.
    """
    return Checked(log, rules, positive)


def _explainer(examples: Examples, rules: list[Rule], positive: list[int]) -> Explainer:
    """Of a model that has these rules and no weights, to put them into words."""
    weights = np.zeros((1 + len(rules), logistic.n_logits(len(examples.classes))))
    model = Additive((), weights, tuple(rules)).model(examples.events.symbols, examples.classes)
    return Explainer(model, Evidence(positive, examples.question))


def _figures(
    cohort: Cohort, rules: list[Rule], positive: list[int]
) -> Iterator[tuple[int, Rate, float]]:
    """Each rule's class, rate and p-value, which allows for the choice of that class."""
    trial = Trial(cohort.examples, positive)
    for start in range(0, len(rules), _RULES_AT_ONCE):
        some = rules[start : start + _RULES_AT_ONCE]
        holds = RuleSet(some, len(cohort.examples.events.symbols)).at(cohort.moments).T
        for row, subject in zip(holds, trial.subjects(some), strict=True):
            verdict = trial.judge(subject)
            p_value = min(verdict.contrast.p_value * len(positive), 1.0)
            yield verdict.label, Rate.of(cohort, row, verdict.label), p_value


def _verdict(p_value: float, holds_up: bool) -> str:
    figure = "p < 1e-15" if p_value < 1e-15 else f"p = {p_value:.2g}"
    return f"It holds up ({figure})." if holds_up else f"It may be chance ({figure})."


def _warn_of_leaks(examples: Examples, rules: list[Rule]) -> None:
    tested = {name for rule in rules for test in rule.tests for name in test.latch.columns}
    for leak in leaky_columns(examples, examples.events.columns.keys() - tested):
        warn(
            f"column {quoted(leak.names[0])} gives the answer away, and was probably filled in "
            "afterwards. A rule that tests it says nothing of what was known in time"
        )


def _first_held(rule_set: RuleSet, judged: Moments) -> Moments:
    """For cases that are judged once, and in which the rule then holds: the first step at which it
    did, or else that moment."""
    steps = Moments.at_every_step(judged.events)
    rows = np.flatnonzero(rule_set.at(steps)[:, 0]) if len(steps) else np.zeros(0, np.int64)
    cases, firsts = np.unique(steps.case[rows], return_index=True)
    seen = judged.seen.copy()
    seen[cases] = steps.seen[rows[firsts]]
    now = None if judged.now is None else judged.now.copy()
    if now is not None and steps.now is not None:
        now[cases] = steps.now[rows[firsts]]
    return Moments(judged.events, judged.case, seen, now)


def _case_names(log: EventLog, examples: Examples, rows: np.ndarray) -> list[str]:
    subjects = examples.groups[rows]
    if examples.histories is not None and examples.history is not None:
        subjects = examples.histories.subject[examples.history[rows]]
    return [log.subjects[subject] for subject in subjects.tolist()]
