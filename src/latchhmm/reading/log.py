"""The result of reading: cases, their events in order, their labels, and their moments."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, Events, spans
from latchhmm.data.histories import Histories, Outcomes, Period
from latchhmm.data.moments import Examples, Moments
from latchhmm.data.symbols import in_order
from latchhmm.errors import InputError
from latchhmm.reading.assembling import judging
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.assembling.labels import INCIDENT
from latchhmm.reading.decoding.marks import no_outcome
from latchhmm.reading.question.cases import with_silences
from latchhmm.reading.question.futures import examples_at
from latchhmm.reading.question.streams import Streams
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.showing import events_table
from latchhmm.reading.times.seconds import time_text
from latchhmm.words import duration_text


class CutSequence(list[Any]):
    """A case's events up to its outcome or its end. Where it stops gives its label away, so no
    model is fitted on it. Each sequence carries the mark, which thus survives a split."""


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """What `read_events` returns. Indexing it gives a log of some of its cases.

    Attributes
    ----------
    cases : the id of each case, in order of first appearance.
    sequences : the events of each case, in order of time.
    labels : the label of each case, or None if the log has none.
    outputs : the output at each step of each case (None where there is none), or None.
    positive : the classes that stand for an outcome, where the options say which.
    times : seconds since 1970 (UTC) for all events, case after case, or None.
    status : for each case of a forecast, "open", "ended" or "outcome".
    summary : one line on how the data was understood.
    warnings : what may change how to read a result.
    unused : for each column that plays no part, why not.
    """

    cases: list[str]
    coded: Events
    labels: list[Any] | None = None
    coded_outputs: Events | None = None
    positive: list[Any] | None = None
    times: np.ndarray | None = None
    summary: str = ""
    warnings: list[str] = field(default_factory=list)
    schema: LogSchema = field(default_factory=LogSchema)
    is_dated: bool = True  # False where times are plain numbers
    starts: np.ndarray | None = None  # (readings, cases): several if dates could be either way
    unused: dict[str, str] = field(default_factory=dict)
    origin: str = ""  # of the labels, in words
    period: Period = field(default_factory=Period)
    endings: judging.Endings | None = None
    outcomes: Outcomes | None = None  # where the log forecasts cases
    uncut: Events | None = None  # the cases with the events that --lead takes from `coded`
    units: np.ndarray | None = None  # (cases,) int64: equal within a --group
    streams: Streams | None = None  # where the log forecasts streams, whose windows its cases are
    id_texts: dict[float, str] = field(default_factory=dict)  # what the numbers of ids stand for

    def __len__(self) -> int:
        return len(self.cases)

    def __repr__(self) -> str:
        return f"<EventLog of {len(self):,} cases and {len(self.coded.codes):,} events>"

    def __getitem__(self, rows: Any) -> "EventLog":
        return self.take(rows)

    @property
    def shape(self) -> tuple[int]:
        """With this, scikit-learn splits a log as it does an array."""
        return (len(self),)

    @cached_property
    def sequences(self) -> list[list[Any]]:
        is_cut = self.schema.question.has_stage and not self.schema.remaining_time
        if is_cut and self.labels is not None:
            return [CutSequence(events) for events in self.coded]
        return list(self.coded)

    @cached_property
    def outputs(self) -> list[list[Any]] | None:
        return None if self.coded_outputs is None else list(self.coded_outputs)

    @property
    def status(self) -> np.ndarray:
        assert self.endings is not None
        is_open = self.endings.are_open(self.schema, self.period)
        is_outcome = self.endings.is_outcome
        if self.streams is not None:
            is_open = self.streams.are_open
            if self.schema.window:  # No outcome closes such a stream.
                is_outcome = is_outcome & ~self.streams.are_latest
        closed = np.where(is_outcome, judging.HAD_OUTCOME, judging.ENDED)
        return np.where(is_open, judging.OPEN, closed)

    def time_text(self, seconds: float) -> str:
        """One of `times` as a date (in UTC if the log gave zones), or as the number it was."""
        return time_text(seconds, self.is_dated)

    def to_polars(self) -> pl.DataFrame:
        """What was read, an event a row: `case`, `event`, `time` and each used column."""
        return events_table(self)

    def take(self, rows: Any) -> "EventLog":
        """The cases at the given positions, or those marked by a boolean array."""
        rows = np.atleast_1d(np.arange(len(self))[rows])
        events, _ = spans(self.coded.offsets[rows], self.coded.lengths[rows])
        return replace(
            self,
            cases=[self.cases[row] for row in rows.tolist()],
            coded=self.coded.take(rows),
            labels=None if self.labels is None else [self.labels[row] for row in rows.tolist()],
            coded_outputs=None if self.coded_outputs is None else self.coded_outputs.take(rows),
            times=None if self.times is None else self.times[events],
            starts=None if self.starts is None else self.starts[:, rows],
            endings=self.endings and self.endings.take(rows),
            outcomes=self.outcomes and self.outcomes.of_subjects(rows),
            uncut=None if self.uncut is None else self.uncut.take(rows),
            units=None if self.units is None else self.units[rows],
            streams=self.streams and self.streams.take(rows),
        )

    def latest(self, fraction: float) -> np.ndarray:
        """Mark the given share of the cases: those that start last."""
        if not 0 < fraction < 1:
            raise InputError(f"the share of latest cases must lie between 0 and 1, not {fraction}")
        if self.starts is None:
            raise InputError("a split by time needs times: name their column with --time")
        count = min(max(round(fraction * len(self)), 1), len(self) - 1)
        order = np.argsort(np.nan_to_num(self.starts, nan=-np.inf), axis=1, kind="stable")
        marks = np.zeros(order.shape, bool)
        np.put_along_axis(marks, order[:, len(self) - count :], True, axis=1)
        if (marks != marks[0]).any():
            raise InputError(
                f"the dates in column {self.schema.time[0]!r} could be day first or month first, "
                "which changes the latest cases. Give --time-format day-first or month-first"
            )
        return marks[0]

    def histories(self) -> Histories:
        """Those of streams are whole, whichever of their windows were taken."""
        if self.streams is not None:
            return self.streams.histories
        schema, endings, point = self.schema, self.endings, None
        assert endings is not None
        if schema.has_point:
            moments, reached = judging.at_point(self.coded, schema, endings, self.period)
            point = np.where(reached, moments.seen, ABSENT)
        closed = endings.seconds
        if not (schema.forecasts or schema.end):  # Nothing in the log shows that a case is over.
            closed = np.where(endings.is_outcome, closed, np.inf)
        return Histories(
            self.coded if self.uncut is None else self.uncut,
            endings.attributes,
            np.arange(len(self)),
            closed,
            self.outcomes or Outcomes.none(),
            outcome_names(schema),
            self.period,
            point,
        )

    @property
    def subjects(self) -> Sequence[str]:
        """The name of each case or stream that `histories` numbers."""
        return self.cases if self.streams is None else self.streams.names

    def moments(self) -> Moments:
        """One for each case, at which to predict: its --at-* point, or now if it is open, or else
        its last event."""
        schema = self.schema
        if self.streams is not None:
            return self.streams.at_windows(schema)
        moments = Moments.at_end(self.coded)  # Reading has cut it at any --at-* point.
        if schema.at_age is not None:
            return replace(moments, now=judging.first_times(self.coded) + schema.at_age)
        if schema.has_point or schema.spacing is None or moments.now is None:
            return moments
        now = np.maximum(moments.now, self.period.as_of)
        return replace(moments, now=np.where(self.status == judging.OPEN, now, moments.now))

    def examples(self) -> Examples:
        """What is learnt from and scored: the moments whose target is known.

        A group is a position in `cases`, or a stretch of a stream's time.
        """
        schema = self.schema
        if self.labels is None:
            raise InputError(
                "the log has no labels. Say what to learn with label=, labels=, outcome=, "
                "slower_than=, incidents=, target= or remaining_time=True"
            )
        examples = self.forecasts() if schema.forecasts else self._labelled(self.labels)
        if not len(examples):
            raise NothingLeftError(f"there is no moment to learn from: {_why_none(self)}")
        return examples if schema.is_number else _with_classes_present(examples)

    def forecasts(self) -> Examples:
        """The moments of a log that forecasts, whose classes are all of `outcome_names`."""
        if self.streams is not None:
            return self._with_units(*self.streams.examples(self.schema))
        schema, endings, histories = self.schema, self.endings, self.histories()
        assert endings is not None
        if schema.has_point:
            moments = self.moments()
        else:
            moments = with_silences(judging.at_steps(self.coded, endings), histories, schema)
        case = moments.case
        examples, is_fair = examples_at(moments, case, histories, schema)
        if examples.outcome_id is not None and not schema.recurring:
            steps = endings.steps[case] - moments.seen
            steps[examples.outcome_id == ABSENT] = ABSENT
            examples = replace(examples, steps_left=steps)
        return _where(self._with_units(examples, case), is_fair & endings.is_known[case])

    def _labelled(self, labels: list[Any]) -> Examples:
        if self.streams is not None:
            return replace(self, streams=None)._labelled(labels)
        moments = self.moments()
        classes: dict[Any, int] = {}
        if self.schema.is_number:
            targets = np.array(labels, float)
        else:
            targets = np.array([classes.setdefault(label, len(classes)) for label in labels])
        case, question = moments.case, self.schema.question
        examples = Examples(moments, targets, tuple(classes), np.ones(len(case)), case, question)
        is_known = np.array([label is not None for label in labels])
        if self.endings is not None:
            is_known &= self.endings.is_known
            examples = replace(examples, histories=self.histories(), history=case)
        return _where(self._with_units(examples, case), is_known)

    def _with_units(self, examples: Examples, case: np.ndarray) -> Examples:
        return examples if self.units is None else replace(examples, units=self.units[case])


def outcome_names(schema: LogSchema) -> tuple[str, ...]:
    """Of no outcome, and then of each."""
    return no_outcome(schema.outcome), *schema.outcome, INCIDENT


def _where(examples: Examples, is_kept: np.ndarray) -> Examples:
    return examples if is_kept.all() else examples.take(np.flatnonzero(is_kept))


def _with_classes_present(examples: Examples) -> Examples:
    present = [examples.classes[code] for code in np.flatnonzero(np.bincount(examples.targets))]
    position = {name: i for i, name in enumerate(in_order(set(present)))}
    table = np.array([position.get(name, ABSENT) for name in examples.classes])
    return replace(examples, targets=table[examples.targets], classes=tuple(position))


def _why_none(log: EventLog) -> str:
    schema = log.schema
    if schema.horizon:
        return (
            f"no case has been followed for {duration_text(schema.horizon)} before the log ends, "
            f"at {log.time_text(log.period.as_of)}. Give a shorter --within"
        )
    if schema.slower_than:
        return "no case began as long as --slower-than before the log's end"
    return "no case has both an event and a known label"
