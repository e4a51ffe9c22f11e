"""What a model is asked: at which moments of a case, and about what."""

from dataclasses import dataclass
from typing import Literal

_LONGEST_INSTANT = 1.0  # second, since many logs round to one
_INSTANT_OF_HORIZON = 0.01  # in a fast process


@dataclass(frozen=True)
class Question:
    """The default is the plainest: one label for each whole case. Durations are in seconds.

    `judged` is when a case is judged: at its "end", once at a "point" that `--at-*` names, after
    "every step", or, in a "stream", by the clock.
    """

    judged: Literal["end", "point", "every step", "stream"] = "end"
    is_forecast: bool = False  # whether the target is an outcome that has not yet come
    horizon: float | None = None
    look_back: float | None = None  # in a stream, nothing older than this may count
    at_age: float | None = None  # that of the point, if it is an age
    uses_time: bool = False  # whether rules may test times
    uses_clock: bool = False  # whether those have a time of day, so that rules may test the hour
    uses_weekday: bool = False  # whether they are dates with a year, and so have a weekday
    id_columns: tuple[str, ...] = ()  # whose values are only ever compared with earlier ones
    is_duration: bool = False  # whether a number to predict is in seconds
    outcomes: tuple[str, ...] = ()  # the events that are forecast; none for --incidents
    in_silences: bool = False  # whether a case is judged between its events too, by the clock
    recurs: bool = False  # whether a case or stream goes on after its outcome, which is an input
    burst: float = 0.0  # outcomes closer than this are one incident, during which nothing is asked
    sentence: str = ""  # the question in words, as `fit` states it

    @property
    def has_stage(self) -> bool:
        """Whether cases are judged at many stages, so that the stage predicts by itself."""
        return self.judged in ("every step", "stream")

    @property
    def uses_age(self) -> bool:
        """Whether a case's age is part of its stage. A forecast by the clock needs it even where
        rules test no time, since what is left of a case's chances depends on it."""
        return self.uses_time or self.in_silences

    @property
    def instant(self) -> float:
        """What follows a moment sooner than this was recorded with it, and cannot be warned of."""
        return min(_LONGEST_INSTANT, _INSTANT_OF_HORIZON * (self.horizon or 0.0))
