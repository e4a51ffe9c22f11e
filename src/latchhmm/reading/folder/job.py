"""What the tasks that build a store share, and how each of them is done only once."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from latchhmm.atomic import write_text
from latchhmm.errors import InputError
from latchhmm.reading.assembly import LabelUse
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema

LINE_BITS = 40
"""A row's place is its file's number shifted by this, plus its line. Places order all rows."""


class Runner(Protocol):
    """Threads or a cluster."""

    def map(self, stage: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """The result of each task, in order."""


@dataclass(frozen=True)
class Job:
    scratch: str
    options: Options
    wanted: LogSchema  # before any file was looked at
    schema: LogSchema  # with the columns worked out
    use: LabelUse
    n_parts: int = 1
    spill_rows: int = 0

    def path(self, name: str) -> str:
        return os.path.join(self.scratch, name)


def once(path: str, compute: Callable[[], Any]) -> Any:
    """The JSON value that `compute` gives, or that it gave before a run was killed."""
    if not os.path.exists(path):
        write_text(path, json.dumps(compute()))
    try:
        with open(path, "rb") as stream:
            return json.load(stream)
    except ValueError:
        raise damaged(path) from None


def damaged(path: str) -> InputError:
    return InputError(f"{path} is damaged. Delete its folder, and start again")
