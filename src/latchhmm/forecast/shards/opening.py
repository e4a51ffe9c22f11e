"""A log that is too large for memory, opened as shards in a scratch folder or a checkpoint."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from latchhmm.atomic import StrPath
from latchhmm.control import Progress
from latchhmm.errors import InputError, LatchWarning
from latchhmm.forecast.shards import checkpoint
from latchhmm.forecast.shards.cluster import Cluster, Threads
from latchhmm.reading.folder.building import build
from latchhmm.reading.folder.files import list_files
from latchhmm.reading.folder.store import Store
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import LabelUse, Options
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks


@dataclass(frozen=True)
class Placement:
    """Where the work is done, and who hears of it."""

    client: Any
    n_jobs: int | None
    scratch: StrPath | None
    checkpoint: StrPath | None
    progress: Progress


@dataclass
class Folder:
    store: Store
    runner: Threads | Cluster
    path: str  # of the scratch folder or the checkpoint
    is_checkpoint: bool
    is_finished: bool = True  # False keeps the checkpoint for another run

    def sample(self) -> EventLog:
        """Some whole cases, taken at random."""
        return self.store.log(self.store.shards[0])


@contextmanager
def open_folder(
    sources: Sequence[StrPath],
    options: Options,
    reading: dict[str, Any] | None,
    labels: LabelUse,
    placement: Placement,
    tell: Callable[[str], None] = lambda summary: None,
) -> Iterator[Folder]:
    """The shards last as long as the block. Those of a checkpoint also outlast its failure."""
    remarks, remembered = Remarks(), None if reading is None else LogSchema.from_json(reading)
    is_raw = "pattern" in options.settings or (remembered is not None and remembered.raw)
    files, progress = list_files(sources, remarks, is_raw), placement.progress
    inputs = files
    for name in "labels", "incidents":
        if isinstance(side := getattr(options, name), str | os.PathLike):
            inputs = [*files, *list_files([side], remarks)[:1]]
            whole_path: Any = os.path.abspath(os.path.expanduser(side))
            options = replace(options, **{name: whole_path})
    runner: Threads | Cluster = Threads(placement.n_jobs, progress)
    if placement.client is not None:
        runner = Cluster(placement.client, progress)
    with ExitStack() as stack:
        if placement.checkpoint is None:
            path = stack.enter_context(checkpoint.scratch_folder(placement.scratch))
        else:
            how = {name: value for name, value in vars(options).items() if _is_given(value)}
            how.pop("may_forecast", None)
            path = stack.enter_context(checkpoint.opened(placement.checkpoint, inputs, how))
        runner.check_reach(inputs, path)
        store = build(files, options, remembered, labels, path, runner)
        tell(store.summary)
        for message in map(str, [*remarks.warnings, *store.warnings]):
            warnings.warn(message, LatchWarning, stacklevel=4)
        if labels == "required" and not store.classes:
            raise InputError(
                "the log has no labels. Say what to learn with --label COLUMN, --labels FILE, "
                "--outcome EVENT, --slower-than DURATION, --incidents FILE, --target COLUMN or "
                "--remaining-time"
            )
        folder = Folder(store, runner, path, placement.checkpoint is not None)
        yield folder
        if folder.is_checkpoint and folder.is_finished:
            checkpoint.clear(path)


def _is_given(option: Any) -> bool:
    return bool(option) if isinstance(option, dict | tuple | bool) else option is not None
