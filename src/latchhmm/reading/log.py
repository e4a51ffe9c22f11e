"""The result of reading: cases, their events in order, their labels, and their moments."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, Events, spans
from latchhmm.data.moments import Examples, Moments
from latchhmm.data.symbols import in_order
from latchhmm.errors import InputError
from latchhmm.reading.assembling import judging
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.assembling.ticks import Streams
from latchhmm.reading.decoding.marks import no_outcome
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.showing import events_table
from latchhmm.reading.times.seconds import time_text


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
    endings: judging.Endings | None = None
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

    def moments(self) -> Moments:
        """One for each case, at which to predict: its last event, or its --at-age."""
        if self.streams is not None:
            return self.streams.at_windows(self.schema)
        moments = Moments.at_end(self.coded)  # Reading has cut it at any --at-* point.
        if self.schema.at_age is None:
            return moments
        return replace(moments, now=judging.first_times(self.coded) + self.schema.at_age)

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
        if self.streams is not None and schema.forecasts:
            examples = self.streams.examples(schema)
        else:
            examples = self._of_cases(schema, self.labels)
        if not len(examples):
            raise NothingLeftError(f"there is no moment to learn from: {_why_none(schema)}")
        return examples if schema.is_number else _with_classes_present(examples)

    def _of_cases(self, schema: LogSchema, labels: list[Any]) -> Examples:
        endings, question = self.endings, schema.question
        if endings is not None and question.has_stage:
            moments = judging.at_steps(self.coded, endings)
        else:
            moments = replace(self, streams=None).moments()
        case = moments.case
        classes: dict[Any, int] = {}
        if schema.is_number:
            targets = np.array(labels, float)[case]
        else:
            classes[no_outcome(schema.outcome)] = 0
            targets = np.array([classes.setdefault(x, len(classes)) for x in labels])[case]
        examples = Examples(moments, targets, tuple(classes), np.ones(len(case)), case, question)
        if endings is None:
            return examples.take(np.flatnonzero([label is not None for label in labels]))
        kept = endings.is_known[case] & judging.sees_horizon(moments, schema, endings)
        if schema.forecasts:
            comes = judging.outcome_comes(moments, schema, endings) & (not schema.remaining_time)
            left = judging.seconds_left(moments, endings)
            examples = replace(
                examples,
                targets=left if schema.remaining_time else np.where(comes, targets, 0),
                seconds_left=None if moments.now is None else np.where(comes, left, np.nan),
                steps_left=np.where(comes, endings.steps[case] - moments.seen, ABSENT),
                outcome_id=np.where(comes, case, ABSENT),
            )
        return examples if kept.all() else examples.take(np.flatnonzero(kept))


def _with_classes_present(examples: Examples) -> Examples:
    present = [examples.classes[code] for code in np.flatnonzero(np.bincount(examples.targets))]
    position = {name: i for i, name in enumerate(in_order(set(present)))}
    table = np.array([position.get(name, ABSENT) for name in examples.classes])
    return replace(examples, targets=table[examples.targets], classes=tuple(position))


def _why_none(schema: LogSchema) -> str:
    if schema.horizon:
        return "the log ends within the horizon of each. Give a shorter --within"
    if schema.slower_than:
        return "no case began as long as --slower-than before the log's end"
    return "no case has both an event and a known label"
