"""A model's predictions for cases read from files, and how good they are. Scores add up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.data.moments import Examples, Moments
from latchhmm.data.question import Question
from latchhmm.errors import InputError
from latchhmm.forecast.evidence.alarms import Alarms
from latchhmm.forecast.evidence.cohort import Cohort, in_parts
from latchhmm.forecast.evidence.holding import Selector, rates_of
from latchhmm.forecast.evidence.performance import Figures, Performance, added, prefix_lengths
from latchhmm.forecast.evidence.quality import Quality
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.explain.findings import Findings
from latchhmm.hmm.inference.filtering import at_every_step, predict
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.latches import prediction
from latchhmm.latches.model import RuleModel
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed
from latchhmm.workers import SERIAL, Workers


def positions(values: Iterable[Any], known: Sequence[Any]) -> np.ndarray:
    """Where each value is in `known`, or ABSENT. A file's "7" is a model's number 7."""
    position: dict[Any, int] = {}
    for spell in str, _as_in_a_file, lambda value: value:
        position |= {spell(value): i for i, value in enumerate(known)}
    return np.array([position.get(value, ABSENT) for value in values], np.int32)


def _as_in_a_file(value: Any) -> Any:
    return tuple(map(as_text, value)) if isinstance(value, tuple) else as_text(value)


def unseen_warning(model: BlockModel, symbols: Sequence[Any]) -> str | None:
    codes = positions(symbols, model.input_symbols)
    unseen = [symbol for symbol, code in zip(symbols, codes, strict=True) if code == ABSENT]
    if not unseen:
        return None
    share = "none of the events was" if len(unseen) == len(symbols) else "some events were not"
    return f"{share} seen in training, and they leave the state as it is: {listed(unseen, 5)}"


def step_probabilities(
    model: SequenceModel, inputs: Events, workers: Workers = SERIAL
) -> np.ndarray:
    """(events, outputs), from the inputs alone."""
    return predict(model, at_every_step(model, in_codes_of(model, inputs)), workers)


def in_codes_of(model: BlockModel, events: Events) -> Events:
    if events.symbols == model.input_symbols:
        return events
    table = np.append(positions(events.symbols, model.input_symbols), np.int32(ABSENT))
    return replace(events, symbols=model.input_symbols, codes=table[events.codes])


def moments_of(model: RuleModel, log: EventLog) -> Moments:
    """One for each case, at which to predict."""
    moments = at_usual_pace(log.moments(), log.schema)
    return replace(moments, events=in_codes_of(model, moments.events))


def at_usual_pace(moments: Moments, schema: LogSchema) -> Moments:
    """A forecast goes by a case's age even if nobody asked for tests of time. So that it can still
    judge events with no times, they are taken to have come as fast as they did in training."""
    events = moments.events
    if events.times is not None or schema.uses_time or schema.usual_wait is None:
        return moments
    steps = np.arange(len(events.codes)) - events.offsets[events.owners]
    paced = replace(events, times=steps * schema.usual_wait)
    return Moments.after(paced, moments.case, moments.seen)


def examples_of(log: EventLog, has_labels: bool = True) -> Examples:
    """Without labels, the moments at which it would be scored, with no class and a target of 0."""
    if has_labels and log.labels is not None:
        return log.examples()
    if log.schema.forecasts:  # With no target to wait for, the latest moments count too.
        examples = replace(log, period=log.period._replace(is_complete=True)).forecasts()
        targets = np.zeros(len(examples))
        return replace(examples, targets=targets, classes=(), seconds_left=None, steps_left=None)
    moments, zeros = log.moments(), np.zeros(len(log))
    examples = Examples(moments, zeros, (), zeros + 1, moments.case, log.schema.question)
    if log.schema.has_point:
        return examples.take(np.flatnonzero(log.histories().point != ABSENT))
    return examples


def as_fitted(question: Question, examples: Examples) -> Examples:
    """A model that was fitted `early` was asked about whole cases' labels after every event."""
    is_early = question.has_stage and not examples.question.has_stage
    return examples.at_every_step()[0] if is_early else examples


def in_terms_of(model: RuleModel, examples: Examples) -> tuple[Examples, Counter[Any]]:
    """Those whose label the model knows, and how often each other label occurs."""
    moments = replace(examples.moments, events=in_codes_of(model, examples.events))
    if (histories := examples.histories) is not None:
        histories = replace(histories, events=in_codes_of(model, histories.events))
        examples = replace(examples, histories=histories)
    if not examples.classes:
        return replace(examples, moments=moments), Counter()
    truth = positions(examples.classes, model.output_symbols)[examples.targets].astype(np.int64)
    unknown = _counted(examples.classes, examples.targets[truth == ABSENT])
    examples = replace(examples, moments=moments, targets=truth, classes=model.output_symbols)
    return examples.take(np.flatnonzero(truth != ABSENT)) if unknown else examples, unknown


@dataclass(frozen=True, eq=False)
class Score:
    performance: Performance | None = None  # of the moments whose label the model knows
    unknown: Counter[Any] = field(default_factory=Counter)  # how often each other label occurs
    rates: list[Rate] | None = None  # of each of `Findings.all`

    @classmethod
    def of_steps(
        cls, model: SequenceModel, inputs: Events, outputs: Events, *, workers: Workers = SERIAL
    ) -> Self:
        """Each step that has an output counts as a case."""
        found = step_probabilities(model, inputs, workers)
        found, labels = (part[outputs.codes != ABSENT] for part in (found, outputs.codes))
        truth = positions(outputs.symbols, model.output_symbols)[labels]
        quality = Quality.of(found[truth != ABSENT], truth[truth != ABSENT])
        unknown = _counted(outputs.symbols, labels[truth == ABSENT])
        return cls(Performance(quality.cases, quality) if quality.cases else None, unknown)

    def __add__(self, other: "Score") -> "Score":
        return Score(*map(added, vars(self).values(), vars(other).values()))

    @property
    def n_counted(self) -> float:
        """The cases, or a stream's moments, that `rates` are out of."""
        return 0.0 if self.performance is None else self.performance.cases

    @property
    def quality(self) -> Quality:
        assert self.performance is not None
        assert self.performance.quality is not None
        return self.performance.quality

    @property
    def total(self) -> int:
        return round(self.quality.cases) + self.unknown.total()

    @property
    def accuracy(self) -> float:
        """A label that the model never saw is a mistake."""
        return float(np.trace(self.quality.confusion)) / self.total

    def to_json(self) -> Figures:
        assert self.performance is not None
        figures = self.performance.to_json()
        return figures | {"accuracy": self.accuracy} if self.unknown else figures


class Scorer(NamedTuple):
    """Scores examples, here or on a worker."""

    model: RuleModel
    selectors: list[Selector]
    question: Question
    positive: list[int]
    has_labels: bool
    prefixes: bool  # whether whole cases are also judged by their first events
    typical: np.ndarray | None = None  # the mean of each feature in training

    @classmethod
    def of(cls, findings: Findings, has_labels: bool = True, prefixes: bool = False) -> Self:
        explainer, selectors = findings.explainer, [finding.selector for finding in findings.all]
        if not has_labels:
            selectors = [selector._replace(label=0) for selector in selectors]
        model, evidence = explainer.rule_model, explainer.evidence
        typical = None if evidence.trained is None else evidence.trained.typical
        asked = evidence.question, evidence.positive, has_labels, prefixes
        return cls(model, selectors, *asked, typical)

    def __call__(self, examples: Examples, workers: Workers = SERIAL) -> Score:
        is_number = self.model.output.is_number
        if self.has_labels and bool(examples.classes) == is_number:
            wanted = "a number: give --target" if is_number else "a class: give --label"
            raise InputError(f"this model predicts {wanted}")
        known, unknown = in_terms_of(self.model, examples)
        parts = (self._score(part, workers) for part in in_parts(known) if len(part))
        score = reduce(add, parts, Score(unknown=unknown))
        if score.performance is None or not self.has_labels:
            return score
        alarms = Alarms.of(self.model, self.typical, known, self.positive, is_part=False)
        return replace(score, performance=replace(score.performance, alarms=alarms))

    def _score(self, examples: Examples, workers: Workers) -> Score:
        cohort = Cohort(as_fitted(self.question, examples))
        rates = rates_of(self.model, self.selectors, cohort)
        if not self.has_labels:
            return Score(Performance(cohort.n_subjects), rates=rates)
        cohort = cohort if cohort.examples is examples else Cohort(examples)
        answers = prediction.predict(self.model, examples.moments, workers)
        performance = Performance.of(cohort, answers, by_prefix=True)
        if self.prefixes and not examples.question.has_stage:
            case, seen = examples.moments.case, examples.moments.seen
            for length in prefix_lengths(int(seen.max())):
                rows = np.flatnonzero(seen >= length)
                starts = examples.events.take(case[rows], np.full(len(rows), length))
                answers = prediction.predict(self.model, Moments.at_end(starts), workers)
                performance.by_prefix[length] = Quality.of(answers, examples.targets[rows])
        return Score(performance, rates=rates)


def _counted(classes: Sequence[Any], labels: np.ndarray) -> Counter[Any]:
    return Counter({classes[y]: n for y, n in enumerate(np.bincount(labels).tolist()) if n})
