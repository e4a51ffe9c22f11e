"""The alerts that `watch` would raise on a log that has been read whole."""

from typing import NamedTuple

import numpy as np

from latchhmm.data.events import spans
from latchhmm.data.histories import Histories
from latchhmm.forecast.alerting.episodes import Policy
from latchhmm.forecast.alerting.loop import CLOCK, END, STEP, Batch, Loop
from latchhmm.forecast.alerting.rows import CaseRows
from latchhmm.latches.registers import TIME

_SUBJECTS_AT_ONCE = 1024


class Raised(NamedTuple):
    """Each array is (alerts,), in order of subject and then of time."""

    subject: np.ndarray
    seconds: np.ndarray  # 0 without times
    watch: np.ndarray  # a position among the policy's


def replay(rows: CaseRows, policy: Policy, histories: Histories, subjects: np.ndarray) -> Raised:
    """Of the ascending `subjects`. The loop takes them one after another, since no case's alerts
    depend on another's events. Each history is ended by a mark, at the time when it closes."""
    policy = policy._replace(is_stream=True)
    loop, feed = Loop(rows, policy), _Feed(rows, policy, histories)
    raised = [Raised(subjects[:0], np.zeros(0), subjects[:0])]
    for start in range(0, len(subjects), _SUBJECTS_AT_ONCE):
        some = subjects[start : start + _SUBJECTS_AT_ONCE]
        batch, own = feed.of(some)
        numbers = np.zeros((len(some), rows.fresh.shape[1]))
        levels = np.repeat(rows.tables.fresh_levels, len(some), axis=0)
        loop.set_timers(numbers)
        done = 0
        while done < len(own):
            done, found = loop.run(batch, own[done:], done, numbers, levels)
            seconds = found.numbers[:, rows.layout.registers + TIME].copy()
            raised.append(Raised(some[found.rows], seconds, found.watches.copy()))
    return Raised(*map(np.concatenate, zip(*raised, strict=True)))


class _Feed:
    """The lines of a log, as far as its histories tell them."""

    def __init__(self, rows: CaseRows, policy: Policy, histories: Histories) -> None:
        self._rows, self._histories = rows, histories
        outcomes, events = histories.outcomes, histories.events
        is_heeded = outcomes.is_line & (policy.recurs or policy.burst > 0)
        self._outcomes = outcomes.take(is_heeded)
        self._positions = np.zeros(0, np.int64)
        if is_heeded.any():
            self._positions = histories.outcome_positions[is_heeded]
        if not rows.question.recurs:  # It comes before a history's attributes, not among them.
            first_steps = events.offsets[:-1] + histories.n_attributes
            history = np.searchsorted(first_steps, self._positions).clip(max=len(events) - 1)
            is_first = first_steps[history] == self._positions
            self._positions = np.where(is_first, events.offsets[history], self._positions)

    def of(self, subjects: np.ndarray) -> tuple[Batch, np.ndarray]:
        """The lines of some subjects, and the position among those of each line's subject."""
        histories = self._histories
        chosen, owner = _rows_of(histories.subject, subjects)
        starts, stops = histories.events.offsets[chosen], histories.events.offsets[chosen + 1]
        positions, offsets = spans(starts, stops - starts)
        events = histories.events.gather(positions, offsets).recode(self._rows.model.input_symbols)
        seconds = np.zeros(len(positions)) if events.times is None else events.times
        steps = _lines(STEP, seconds, self._rows.latches.values(events))
        steps.inputs[:, 0] = events.codes
        history = chosen[events.owners]
        n_seen = positions - starts[events.owners] + 1
        if histories.point is None:
            steps.progress[:] = n_seen > histories.n_attributes[history]
        elif self._rows.question.at_age is None:  # An age is reached by the clock.
            steps.progress[:] = n_seen == histories.point[history]

        last_times = np.append(seconds, 0.0)[offsets[1:] - 1]
        closed = np.fmax(np.minimum(histories.closed[chosen], histories.period.as_of), last_times)
        heeded, outcome_owner = _rows_of(self._outcomes.subject, subjects)
        if self._rows.question.recurs:
            steps.is_outcome[:] = np.isin(positions, self._positions[heeded])
            heeded, outcome_owner = heeded[:0], outcome_owner[:0]
        outcomes = self._blank(CLOCK, np.nan_to_num(self._outcomes.seconds[heeded]))
        outcomes.is_outcome[:] = True

        batch = steps.followed_by(outcomes).followed_by(self._blank(END, closed))
        owners = np.concatenate([owner[events.owners], outcome_owner, owner])
        places = np.concatenate([positions, self._positions[heeded] - 0.5, stops - 0.5])
        order = np.lexsort((batch.seconds, places, owners))
        return batch.take(order), owners[order]

    def _blank(self, mark: int, seconds: np.ndarray) -> Batch:
        n_sources = len(self._rows.latches.registers.sources)
        return _lines(mark, seconds, np.full((n_sources, len(seconds)), np.nan))


def _lines(mark: int, seconds: np.ndarray, values: np.ndarray) -> Batch:
    batch = Batch.blank(mark, seconds, 1, len(values))
    batch.values[:, :-1] = values
    return batch


def _rows_of(owners: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose ascending `owners` are among `subjects`, and the position of each there."""
    starts = np.searchsorted(owners, subjects, "left")
    counts = np.searchsorted(owners, subjects, "right") - starts
    return spans(starts, counts)[0], np.repeat(np.arange(len(subjects)), counts)
