"""The parts of several shards as one. They must be in the codes of the whole log."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT, Column, Events, offsets_of, spans
from latchhmm.data.histories import Histories, Outcomes
from latchhmm.data.moments import Examples, Moments
from latchhmm.reading.assembling.judging import Endings
from latchhmm.reading.log import EventLog
from latchhmm.reading.question.streams import Streams


def joined_examples(parts: Sequence[Examples]) -> Examples:
    """Each shard numbers its own cases and outcomes, but all share a stream's stretches of time."""
    first, moments = parts[0], [part.moments for part in parts]
    case = _renumbered([one.case for one in moments], [len(one.events) for one in moments])
    events = _joined_events([part.events for part in parts])
    fields = {
        name: _joined(parts, name)
        for name in ("targets", "weights", "groups", "seconds_left", "steps_left", "units")
    }
    if first.question.judged != "stream":
        fields["groups"] = _renumbered([part.groups for part in parts])
    n_outcomes = None
    if histories := [part.histories for part in parts if part.histories is not None]:
        fields["histories"] = _joined_histories(histories, [*map(_n_subjects, histories)])
        counts = [len(one.subject) for one in histories]
        fields["history"] = _renumbered([part.history for part in parts], counts)
        n_outcomes = [len(one.outcomes.subject) for one in histories]
    if first.outcome_id is not None:
        fields["outcome_id"] = _renumbered([part.outcome_id for part in parts], n_outcomes)
    together = Moments(events, case, _joined(moments, "seen"), _joined(moments, "now"))
    return replace(first, moments=together, **fields)


def joined_logs(logs: Sequence[EventLog], places: np.ndarray) -> EventLog:
    """In the order of the files, where the cases of all the logs have these `places`."""
    first, coded = logs[0], _joined_events([log.coded for log in logs])
    log = replace(
        first,
        cases=[*chain.from_iterable(log.cases for log in logs)],
        coded=coded,
        labels=[*chain.from_iterable(log.labels or () for log in logs)] or None,
        times=coded.times,
        units=_joined(logs, "units"),
    )
    if starts := [log.starts for log in logs if log.starts is not None]:
        n_readings = max(map(len, starts))  # Some shards can read their dates in one way only.
        log = replace(log, starts=np.hstack([np.resize(s, (n_readings, len(s.T))) for s in starts]))
    if endings := [log.endings for log in logs if log.endings is not None]:
        log = replace(log, endings=Endings(*(_joined(endings, name) for name in Endings._fields)))
    if outcomes := [log.outcomes for log in logs if log.outcomes is not None]:
        log = replace(log, outcomes=_joined_outcomes(outcomes, [*map(len, logs)]))
    if uncut := [log.uncut for log in logs if log.uncut is not None]:
        log = replace(log, uncut=_joined_events(uncut))
    if streams := [log.streams for log in logs if log.streams is not None]:
        log = replace(log, streams=_in_file_order(_joined_streams(streams), places))
    return log.take(np.argsort(places, kind="stable"))


def _joined_outcomes(parts: Sequence[Outcomes], n_subjects: Sequence[int]) -> Outcomes:
    outcomes = Outcomes(*(_joined(parts, name) for name in Outcomes._fields))
    return outcomes._replace(subject=_renumbered([one.subject for one in parts], n_subjects))


def _n_subjects(histories: Histories) -> int:
    return max(histories.subject.max(), histories.outcomes.subject.max(initial=0)) + 1


def _joined_histories(parts: Sequence[Histories], counts: Sequence[int]) -> Histories:
    """`counts` are those of their subjects."""
    return replace(
        parts[0],
        events=_joined_events([part.events for part in parts]),
        n_attributes=_joined(parts, "n_attributes"),
        subject=_renumbered([part.subject for part in parts], counts),
        closed=_joined(parts, "closed"),
        point=_joined(parts, "point"),
        outcomes=_joined_outcomes([part.outcomes for part in parts], counts),
    )


def _joined_streams(parts: Sequence[Streams]) -> Streams:
    histories = [part.histories for part in parts]
    return Streams(
        _joined_histories(histories, [len(part.names) for part in parts]),
        _renumbered([part.lasts for part in parts], [len(one.events.codes) for one in histories]),
        _renumbered([part.windows for part in parts], [len(part.lasts) for part in parts]),
        tuple(chain.from_iterable(part.names for part in parts)),
    )


def _in_file_order(streams: Streams, places: np.ndarray) -> Streams:
    histories, events = streams.histories, streams.histories.events
    place = np.full(len(streams.names), places.max() + 1)
    place[histories.subject[events.owners[streams.lasts[streams.windows]]]] = places
    subjects = np.argsort(place, kind="stable")
    subject = _inverse(subjects)[histories.subject]
    order = np.argsort(subject, kind="stable")
    positions, offsets = spans(events.offsets[order], events.lengths[order])
    histories = replace(
        histories,
        events=events.gather(positions, offsets),
        n_attributes=histories.n_attributes[order],
        subject=subject[order],
        closed=histories.closed[order],
        outcomes=histories.outcomes.of_subjects(subjects),
    )
    lasts = _inverse(positions)[streams.lasts]
    windows = _inverse(np.argsort(lasts))[streams.windows]
    return Streams(histories, np.sort(lasts), windows, tuple(streams.names[i] for i in subjects))


def _joined_events(parts: Sequence[Events]) -> Events:
    columns = {
        name: Column(_joined([part.columns[name] for part in parts], "values"), column.categories)
        for name, column in parts[0].columns.items()
    }
    codes, offsets = _joined(parts, "codes"), offsets_of(_joined(parts, "lengths"))
    return Events(parts[0].symbols, codes, offsets, _joined(parts, "times"), columns)


def _joined(parts: Sequence[Any], name: str) -> Any:
    arrays = [getattr(part, name) for part in parts]
    return None if arrays[0] is None else np.concatenate(arrays)


def _renumbered(numbers: Sequence[Any], counts: Sequence[int] | None = None) -> np.ndarray:
    """Each part's numbers come after those of the part before, which has `counts` of them."""
    firsts = offsets_of(np.array(counts or [part.max(initial=0) + 1 for part in numbers]))
    pairs = zip(numbers, firsts, strict=False)
    return np.concatenate([np.where(part == ABSENT, ABSENT, part + first) for part, first in pairs])


def _inverse(order: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
