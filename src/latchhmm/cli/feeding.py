"""The input and output of a long run, and the signals that ask it to stop."""

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from latchhmm.errors import InputError

_READ_BYTES = 2**20
_MOST_WAITING = 32  # reads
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


def arriving(should_stop: Callable[[], bool]) -> Iterator[bytes]:
    """All that has come since the last piece, until the input ends or a stop is asked for.

    A quiet input gives empty pieces, a few a second. A busy one gives large pieces.
    """
    reads: queue.Queue[bytes | OSError] = queue.Queue(_MOST_WAITING)
    threading.Thread(target=_pump, args=(_reader(), reads, should_stop), daemon=True).start()
    while True:
        pieces, is_stopping = [], should_stop()
        with suppress(queue.Empty):
            pieces.append(reads.get(timeout=_WAKE_SECONDS))
        pieces += [reads.get() for _ in range(reads.qsize())]
        yield b"".join(piece for piece in pieces if isinstance(piece, bytes))
        if pieces and isinstance(pieces[-1], OSError):
            raise pieces[-1]
        if b"" in pieces or (is_stopping and not pieces):
            return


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


def _pump(
    read: Callable[[], bytes],
    reads: "queue.Queue[bytes | OSError]",
    should_stop: Callable[[], bool],
) -> None:
    try:
        while not should_stop() and (data := read()):
            reads.put(data)
        reads.put(b"")
    except OSError as error:
        reads.put(error)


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
