"""All that a log shows of its cases or streams, whether or not a moment is taken from it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from latchhmm.data.events import ABSENT, Events, spans
from latchhmm.data.question import Question

# A stretch of time is several times as long as the moments that overlap. Holding out a fifth
# needs a few dozen of them, and longer ones are safer against slow drifts.
_OVERLAPS_IN_A_STRETCH = 5
_FEWEST_STRETCHES, _MOST_STRETCHES = 30, 200


class Period(NamedTuple):
    """The time that a whole log covers, in seconds. NaN without times."""

    first: float = np.nan
    as_of: float = np.nan
    is_complete: bool = False  # whether every case is over, so that nothing more can come

    def stretches(self, question: Question, seconds: np.ndarray) -> np.ndarray:
        """The stretch of a stream's time that each of `seconds` lies in."""
        whole = self.as_of - self.first
        overlap = (question.look_back or 0) + (question.horizon or 0)
        length = np.clip(
            _OVERLAPS_IN_A_STRETCH * overlap, whole / _MOST_STRETCHES, whole / _FEWEST_STRETCHES
        )
        return (np.maximum(seconds - self.first, 0) // (length or 1.0)).astype(np.int64)


class Outcomes(NamedTuple):
    """Each array is (outcomes,), in order of subject and then of time."""

    subject: np.ndarray
    seconds: np.ndarray  # NaN without times
    kind: np.ndarray  # positions in `Histories.names`, from 1
    is_line: np.ndarray  # False for one of --incidents, which the log itself does not show
    seen: np.ndarray  # the subject's steps before it

    @classmethod
    def none(cls) -> Self:
        return cls(*(np.zeros(0, kind) for kind in (int, float, int, bool, int)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in self))

    def of_subjects(self, subjects: np.ndarray) -> Self:
        """Those of the given subjects, which are numbered afresh in that order."""
        starts, stops = (
            np.searchsorted(self.subject, subjects, side) for side in ("left", "right")
        )
        taken = self.take(spans(starts, stops - starts)[0])
        return taken._replace(subject=np.repeat(np.arange(len(subjects)), stops - starts))

    def starts_incident(self, burst: float) -> np.ndarray:
        """False for those that only go on with the burst of the one before."""
        gaps = np.diff(self.seconds, prepend=-np.inf)
        return (np.diff(self.subject, prepend=ABSENT) != 0) | ((gaps >= burst) & (gaps > 0))

    def around(self, subject: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each moment: the position of its subject's next outcome, the seconds until that,
        and the seconds since the latest. Those are infinite where there is none."""
        following = position_in_time(self.subject, self.seconds, subject, now, "right")
        owners, seconds = np.append(self.subject, ABSENT), np.append(self.seconds, np.nan)
        left = np.where(owners[following] == subject, elapsed(now, seconds[following]), np.inf)
        latest = following - 1
        since = np.where(owners[latest] == subject, elapsed(seconds[latest], now), np.inf)
        return following, left, since


@dataclass(frozen=True, eq=False)
class Histories:
    """A subject is a case or a stream. A case has one history, and a stream starts another each
    time that it is cleared."""

    events: Events  # a case for each history, with every event that is an input
    n_attributes: np.ndarray  # (histories,) of its first events, which are no steps
    subject: np.ndarray  # (histories,) ascending
    closed: np.ndarray  # (histories,) when it ends or is cleared, or infinity; NaN without times
    outcomes: Outcomes
    names: tuple[str, ...]  # of no outcome, and then of each
    period: Period
    point: np.ndarray | None = None  # (histories,) its events at the --at-* point, or ABSENT

    @property
    def outcome_positions(self) -> np.ndarray:
        """(outcomes,): how many of `events` come before each. One that is an input is the next."""
        events, subject = self.events, self.outcomes.subject
        first_steps = events.offsets[:-1] + self.n_attributes
        steps = np.flatnonzero(np.arange(len(events.codes)) >= first_steps[events.owners])
        starts, stops = (
            events.offsets[np.searchsorted(self.subject, subject, side)]
            for side in ("left", "right")
        )
        positions = np.append(steps, len(events.codes))
        return np.minimum(positions[np.searchsorted(steps, starts) + self.outcomes.seen], stops)


def elapsed(start: Any, end: Any) -> np.ndarray:
    """Times are exact to a microsecond, and their differences in floating point are not."""
    return np.round(end - start, 6)


def position_in_time(
    cases: np.ndarray,
    times: np.ndarray,
    case: np.ndarray,
    time: np.ndarray,
    side: Literal["left", "right"],
) -> np.ndarray:
    """`searchsorted` by case and then by time, which is how NumPy orders complex numbers."""
    keys, wanted = cases.astype(complex), case.astype(complex)
    keys.imag, wanted.imag = times, time
    return np.searchsorted(keys, wanted, side)
