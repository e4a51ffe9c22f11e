"""What a fit is given besides data: threads, a time limit, Ctrl-C and a display of progress."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache

from threadpoolctl import ThreadpoolController

from latchhmm.workers import SERIAL, Workers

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


@contextmanager
def deferred_interrupt(control: Control) -> Iterator[None]:
    """The first Ctrl-C marks `control` as stopped, and a second one interrupts as usual."""
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        control.stop(KeyboardInterrupt())

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def should_stop(control: Control) -> bool:
    try:
        control.check()
    except OutOfTimeError as cause:
        control.stop(cause)
    return control.stopped is not None


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS rounds differently on each number of threads, and gains little on our sizes."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    """Finding the loaded libraries is slow, so it is done once."""
    return ThreadpoolController()
