"""What the tasks that build a store share, and how each of them is done only once."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
import numpy as np

from latchhmm.atomic import write_text
from latchhmm.data.histories import Period
from latchhmm.errors import InputError
from latchhmm.reading.options import LabelUse, Options
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks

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
    n_parts_to_settle: int = 1  # the first, from which the question is settled
    spill_rows: int = 0
    span: tuple[float, float] | None = None  # the first time and the export's, where they matter
    period: Period | None = None  # the same, once the question is settled

    def path(self, name: str) -> str:
        return os.path.join(self.scratch, name)


@dataclass
class TaskResult:
    """What a task noticed in its rows."""

    remarks: Remarks = field(default_factory=Remarks)
    faults: list[tuple[int, str]] = field(default_factory=list)  # the first few: place and reason
    n_bad: int = 0
    has_rows: bool = False


def once(path: str, compute: Callable[[], Any], kind: Any = Any) -> Any:
    """What `compute` gives, or gave before a run was killed. It is kept as JSON of this type."""
    if not os.path.exists(path):
        write_text(path, json.dumps(msgspec.to_builtins(compute(), enc_hook=np.generic.item)))
    try:
        with open(path, "rb") as stream:
            return msgspec.convert(json.load(stream), kind)
    except (ValueError, msgspec.ValidationError):
        raise damaged(path) from None


def damaged(path: str) -> InputError:
    return InputError(f"{path} is damaged. Delete its folder, and start again")
