"""The parts of several shards as one. They must be in the codes of the whole log."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT, Column, Events, offsets_of, spans
from latchhmm.data.moments import Examples, Moments
from latchhmm.reading.assembling.cases import Timeline
from latchhmm.reading.assembling.judging import Endings
from latchhmm.reading.assembling.ticks import Streams
from latchhmm.reading.log import EventLog


def joined_examples(parts: Sequence[Examples]) -> Examples:
    """Each shard numbers its own cases and outcomes, but all share a stream's stretches of time."""
    first, moments = parts[0], [part.moments for part in parts]
    case = _renumbered([one.case for one in moments], [len(one.events) for one in moments])
    events = _joined_events([part.events for part in parts])
    arrays = {
        name: _joined(parts, name)
        for name in ("targets", "weights", "groups", "seconds_left", "steps_left")
    }
    if first.question.judged != "stream":
        arrays["groups"] = _renumbered([part.groups for part in parts])
    if first.outcome_id is not None:
        arrays["outcome_id"] = _renumbered([part.outcome_id for part in parts])
    together = Moments(events, case, _joined(moments, "seen"), _joined(moments, "now"))
    return replace(first, moments=together, **arrays)


def joined_logs(logs: Sequence[EventLog], places: np.ndarray) -> EventLog:
    """In the order of the files, where the cases of all the logs have these `places`."""
    first, coded = logs[0], _joined_events([log.coded for log in logs])
    log = replace(
        first,
        cases=[*chain.from_iterable(log.cases for log in logs)],
        coded=coded,
        labels=[*chain.from_iterable(log.labels or () for log in logs)] or None,
        times=coded.times,
    )
    if starts := [log.starts for log in logs if log.starts is not None]:
        n_readings = max(map(len, starts))  # Some shards can read their dates in one way only.
        log = replace(log, starts=np.hstack([np.resize(s, (n_readings, len(s.T))) for s in starts]))
    if endings := [log.endings for log in logs if log.endings is not None]:
        arrays = {name: _joined(endings, name) for name in Endings._fields[:-1]}
        log = replace(log, endings=Endings(**arrays, log_end=max(e.log_end for e in endings)))
    if streams := [log.streams for log in logs if log.streams is not None]:
        log = replace(log, streams=_in_file_order(_joined_streams(streams), places))
    return log.take(np.argsort(places, kind="stable"))


def _joined_streams(parts: Sequence[Streams]) -> Streams:
    counts = [max(part.stream.max(), part.outcomes.case.max(initial=0)) + 1 for part in parts]
    outcomes = [part.outcomes for part in parts]
    timeline = Timeline(*(_joined(outcomes, name) for name in Timeline._fields))
    return replace(
        parts[0],
        events=_joined_events([part.events for part in parts]),
        stream=_renumbered([part.stream for part in parts], counts),
        cleared=_joined(parts, "cleared"),
        outcomes=timeline._replace(case=_renumbered([one.case for one in outcomes], counts)),
        lasts=_renumbered([p.lasts for p in parts], [len(p.events.codes) for p in parts]),
        windows=_renumbered([p.windows for p in parts], [len(p.lasts) for p in parts]),
    )


def _in_file_order(streams: Streams, places: np.ndarray) -> Streams:
    events, outcomes = streams.events, streams.outcomes
    place = np.full(max(streams.stream.max(), outcomes.case.max(initial=0)) + 1, places.max() + 1)
    place[streams.stream[events.owners[streams.lasts[streams.windows]]]] = places
    rank = _inverse(np.argsort(place, kind="stable"))
    order = np.argsort(rank[streams.stream], kind="stable")
    positions, offsets = spans(events.offsets[order], events.lengths[order])
    lasts, outcomes = (
        _inverse(positions)[streams.lasts],
        outcomes._replace(case=rank[outcomes.case]),
    )
    return replace(
        streams,
        events=events.gather(positions, offsets),
        stream=rank[streams.stream[order]],
        cleared=streams.cleared[order],
        outcomes=outcomes.take(np.argsort(outcomes.case, kind="stable")),
        lasts=np.sort(lasts),
        windows=_inverse(np.argsort(lasts))[streams.windows],
    )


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
