"""What a fit is given besides data: threads, a time limit and someone to tell of progress."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from latchhmm.inference.workers import SERIAL, Workers

Progress = Callable[[str, float], None]
"""Called with a description of the stage, and the fraction of the fit that is done."""


class OutOfTimeError(Exception):
    """The time limit has passed. A search catches this and returns its best so far."""


STOPS = (OutOfTimeError, KeyboardInterrupt)


@dataclass
class Control:
    workers: Workers = SERIAL
    max_time: float | None = None
    progress: Progress = lambda stage, fraction: None
    stopped: str | None = None  # why the search was cut short, if it was
    started: float = field(default_factory=time.monotonic)

    def check(self) -> None:
        overdue = self.max_time is not None and time.monotonic() - self.started > self.max_time
        if self.stopped or overdue:
            raise OutOfTimeError

    def stop(self, cause: BaseException) -> None:
        if self.stopped is None:
            interrupted = isinstance(cause, KeyboardInterrupt)
            self.stopped = "it was interrupted" if interrupted else "max_time was reached"
