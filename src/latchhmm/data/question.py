"""What a model is asked: at which moments of a case, and about what."""

from dataclasses import dataclass
from typing import Literal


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
    uses_time: bool = False  # whether rules may test times
    uses_clock: bool = False  # whether those are dates, so that rules may test hour and weekday
    id_columns: tuple[str, ...] = ()  # whose values are only ever compared with earlier ones
    is_duration: bool = False  # whether a number to predict is in seconds
    sentence: str = ""  # the question in words, as `fit` states it

    @property
    def has_stage(self) -> bool:
        """Whether cases are judged at many stages, so that the stage predicts by itself."""
        return self.judged in ("every step", "stream")
