"""A log on disk: its shards, and what is known of the whole from what each part found."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latchhmm.data.events import Column, Events
from latchhmm.data.histories import Outcomes
from latchhmm.data.symbols import Symbol, in_order
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.assembling.summary import describe_labels, summary_line
from latchhmm.reading.folder.job import TaskResult
from latchhmm.reading.folder.shard import Shard, as_symbols, shard_name
from latchhmm.reading.log import EventLog, outcome_names
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, Tally, added_up

Categories = dict[str, tuple[str, ...]]  # for each column that has them


@dataclass
class Part(TaskResult):
    """What encoding found in one part. It has a shard if it has cases."""

    number: int = 0
    schema: dict[str, Any] = field(default_factory=dict)
    style: str | None = None
    known: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    why_empty: str = ""
    n_cases: int = 0
    n_events: int = 0
    symbols: list[Any] = field(default_factory=list)
    categories: Categories = field(default_factory=dict)
    has_labels: bool = False
    labels: list[tuple[Any, int]] = field(default_factory=list)  # of numbers, the two extremes
    positive: list[Any] | None = None
    origin: str = ""
    warnings: list[str] = field(default_factory=list)  # of the checks on its finished log


@dataclass(frozen=True)
class Store:
    """The attributes that an EventLog also has mean the same."""

    shards: list[Shard]
    n_cases: int
    n_events: int
    symbols: tuple[Symbol, ...]
    classes: dict[Any, int]  # how many cases have each label; of numbers, only the two extremes
    positive: list[Any] | None
    schema: LogSchema
    summary: str
    warnings: list[str]
    categories: Categories
    unused: dict[str, str]

    def log(self, shard: Shard) -> EventLog:
        """One shard's cases, in the symbols and the categories of the whole log."""
        log, shared = shard.log(), ("positive", "schema", "summary", "unused")
        log = replace(log, coded=self._recoded(log.coded), **{n: getattr(self, n) for n in shared})
        if log.uncut is not None:
            log = replace(log, uncut=self._recoded(log.uncut))
        if log.streams is not None:
            events = self._recoded(log.streams.histories.events)
            histories = replace(log.streams.histories, events=events)
            return replace(log, streams=replace(log.streams, histories=histories))
        return _with_outcomes(log) if log.schema.forecasts and log.outcomes is None else log

    def _recoded(self, events: Events) -> Events:
        columns = dict(events.columns)
        for name, categories in self.categories.items():
            columns[name] = Column(columns[name].recode(categories), categories)
        return replace(events.recode(self.symbols), columns=columns)


@dataclass(frozen=True)
class StoreFile:
    """A Store as a checkpoint holds it. Those of the first release lack the last two fields."""

    shards: list[int]
    n_cases: int
    n_events: int
    symbols: list[Any]
    classes: list[tuple[Any, int]]
    positive: list[Any] | None
    recipe: dict[str, Any]  # the schema
    summary: str
    warnings: list[str]
    categories: Categories = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)

    def opened(self, folder: str) -> Store:
        fields: dict[str, Any] = vars(self) | {
            "shards": [Shard(os.path.join(folder, shard_name(part))) for part in self.shards],
            "symbols": as_symbols(self.symbols),
            "classes": dict(self.classes),
        }
        return Store(schema=LogSchema.from_json(fields.pop("recipe")), **fields)


def _with_outcomes(log: EventLog) -> EventLog:
    """A shard of version 2 has only each case's ending and label."""
    assert log.endings is not None
    assert log.labels is not None
    names = outcome_names(log.schema)
    labels = [] if log.schema.remaining_time else log.labels
    rows = np.flatnonzero([label != names[0] for label in labels])
    kinds = np.array([names.index(labels[row]) for row in rows], np.int64)
    endings = log.endings.take(rows)
    seen = endings.steps - endings.attributes
    return replace(log, outcomes=Outcomes(rows, endings.seconds, kinds, endings.is_outcome, seen))


def merged(source: str, parts: Sequence[Part], remarks: Remarks) -> StoreFile:
    filled = _with_cases(parts, remarks)
    first = next((part for part in filled if part.style), filled[0])
    schema = LogSchema.from_json(first.schema)
    symbols = in_order(_union(as_symbols(part.symbols) for part in filled))
    if len(symbols) > limits.SYMBOLS:
        raise InputError(
            f"the log has {len(symbols):,} different events, and the limit is {limits.SYMBOLS:,}. "
            "Choose a column that says what kind of event each row is (--event)"
        )
    classes = Counter[Any]()
    for part in filled:
        classes.update(dict(part.labels))
    roles = list(first.roles)
    if classes:
        roles.append(describe_labels(first.origin, classes, schema.is_number))
    n_cases, n_events = sum(p.n_cases for p in filled), sum(p.n_events for p in filled)
    return StoreFile(
        [part.number for part in filled],
        n_cases,
        n_events,
        list(symbols),
        [(label, classes[label]) for label in in_order(classes)],
        None if first.positive is None else sorted(_union(p.positive or [] for p in filled)),
        first.schema,
        summary_line(source, (n_cases, n_events, len(symbols)), schema, roles, remarks),
        added_up([*remarks.warnings, *(warning for part in filled for warning in part.warnings)]),
        {n: tuple(sorted(_union(p.categories[n] for p in filled))) for n in first.categories},
        remarks.unused,
    )


def _with_cases(parts: Sequence[Part], remarks: Remarks) -> list[Part]:
    """The parts that count, whose remarks join those of the whole."""
    filled = [part for part in parts if part.n_cases]
    if not filled:
        reasons = (part.why_empty for part in parts if part.why_empty)
        raise InputError(next(reasons, "no case has a label"))
    # Where a part has no label at all, reading took it for a log without labels.
    kept = [part for part in filled if part.has_labels] or filled
    if n_unlabelled := sum(p.n_cases for p in filled) - sum(p.n_cases for p in kept):
        remarks.notes.append(Tally(n_unlabelled, "case", "with no label left out"))
    for part in parts:
        if part.has_labels or not (part.n_cases and n_unlabelled):
            remarks.add(part.remarks)
    return kept


def _union(collections: Iterable[Iterable[Any]]) -> set[Any]:
    return set().union(*collections)
