"""Ctrl-C as a request to stop after the current update."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from latchhmm.learning.control import Control, OutOfTimeError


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
