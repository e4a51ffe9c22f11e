"""The input and output of a long run, and the signals that ask it to stop."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from latchhmm.errors import InputError

_READ_BYTES = 2**20
_MOST_WAITING = 16  # reads
_LONGEST_BURST_SECONDS = 5.0  # A snapshot can be saved only between two.
_WAKE_SECONDS = 0.2
_STOPPING = ("SIGINT", "SIGTERM", "SIGHUP")


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the signals that would end the process, so that it can stop between two steps."""
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _STOPPING if is_main and hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays so.
    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def catch(number: int, _: Any) -> None:
        caught.append(number)
        restore()  # A second signal is not put off.

    for number in before:
        signal.signal(number, catch)
    try:
        yield caught
    finally:
        restore()


class StandardInput:
    """A thread reads it, until it ends or a stop is asked for."""

    def __init__(self, should_stop: Callable[[], bool], piece_bytes: int) -> None:
        self._should_stop, self._piece_bytes = should_stop, piece_bytes
        self._reads: queue.Queue[bytes] = queue.Queue(_MOST_WAITING)  # The last is empty.
        self._has_ended = False
        self._failure: OSError | None = None
        threading.Thread(target=self._pump, args=[_reader()], daemon=True).start()

    def bursts(self) -> Iterator[Iterator[bytes] | None]:
        """The pieces that come without a pause, or None, a few times a second, in a quiet time."""
        while not self._has_ended:
            is_stopping = self._should_stop()
            try:
                first = self._reads.get(timeout=_WAKE_SECONDS)
            except queue.Empty:
                self._has_ended = is_stopping
                yield None
            else:
                yield self._burst(first)
        if self._failure:
            raise self._failure

    def _burst(self, first: bytes) -> Iterator[bytes]:
        deadline = time.monotonic() + _LONGEST_BURST_SECONDS
        yield self._piece(first)
        while not self._reads.empty() and time.monotonic() < deadline:
            yield self._piece(self._reads.get())

    def _piece(self, first: bytes) -> bytes:
        reads, size = [first], len(first)
        while size < self._piece_bytes and not self._reads.empty():
            reads.append(self._reads.get())
            size += len(reads[-1])
        self._has_ended = not reads[-1]
        return b"".join(reads)

    def _pump(self, read: Callable[[], bytes]) -> None:
        try:
            while not self._should_stop() and (data := read()):
                self._reads.put(data)
        except OSError as error:
            self._failure = error
        self._reads.put(b"")


def write_out(text: str) -> None:
    """Write all of it to standard output, or raise. Under `python -u`, Python's own stream would
    drop the rest of a write that a full disk cut short."""
    try:
        descriptor = sys.stdout.fileno()
    except OSError:  # Standard output was replaced by something in memory.
        print(text, end="", flush=True)
    else:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(text.encode())


def _reader() -> Callable[[], bytes]:
    if sys.stdin is None:
        raise InputError("there is no standard input to watch")
    try:
        descriptor = sys.stdin.fileno()
    except OSError:  # Standard input was replaced by something in memory.
        if hasattr(sys.stdin, "buffer"):
            return partial(sys.stdin.buffer.read, _READ_BYTES)
        return lambda: sys.stdin.read(_READ_BYTES).encode()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # A pipe holds 64 KiB unless asked, which makes batches small.
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _READ_BYTES)
    return partial(os.read, descriptor, _READ_BYTES)
