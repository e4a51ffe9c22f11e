"""What an experiment measures, and what the paper reports of it."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from latchhmm.paper.systems import System, Training


class Run(NamedTuple):
    """One replication of one system."""

    learnt: bool  # every validation sequence is right
    fits_training: bool  # every training sequence is right
    updates: int
    seconds: float
    errors: dict[int, float]  # by test length, or by `a`; empty for a stuck run


class Reported(NamedTuple):
    stuck: float
    updates: int | None = None
    seconds: float | None = None  # on a 400 MHz PC


_REPORTED = {
    ("latch", "MIOFHMM"): Reported(0),
    ("latch", "IOFHMM"): Reported(0.85),
    ("latch", "IOHMM"): Reported(0.35),
    ("order", "MIOFHMM"): Reported(0.65, 162),
    ("order", "IOFHMM"): Reported(1),
    ("value", "MIOFHMM"): Reported(0.47, 15, 77 * 60),
    ("value", "LSTM"): Reported(0, 130, 36),
    ("marker", "MIOFHMM"): Reported(0.15, 50, 19 * 3600),
    ("marker", "LSTM"): Reported(0, 976, 7.75 * 60),
}
REPORTED_LAG = 5


@dataclass(frozen=True)
class Result:
    """The replications of one system. As in the paper, means leave the stuck runs out."""

    task: str
    setting: int | None  # the lag of the latch task, or the length of the order task
    system: System
    training: Training
    runs: tuple[Run, ...]  # none if the system cannot represent the task

    @property
    def learnt(self) -> list[Run]:
        return [run for run in self.runs if run.learnt]

    @property
    def n_stuck(self) -> int:
        return len(self.runs) - len(self.learnt)

    @property
    def updates(self) -> float | None:
        return fmean(run.updates for run in self.learnt) if self.learnt else None

    @property
    def seconds(self) -> float | None:
        return fmean(run.seconds for run in self.learnt) if self.learnt else None

    @property
    def errors(self) -> dict[int, float]:
        tests = self.learnt[0].errors if self.learnt else {}
        return {test: fmean(run.errors[test] for run in self.learnt) for test in tests}

    @property
    def reported(self) -> Reported | None:
        if self.task == "latch" and self.setting != REPORTED_LAG:
            return None
        return _REPORTED.get((self.task, self.system.name))

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "setting": self.setting,
            "system": self.system.name,
            "size": self.system.size,
            "training": self.training,
            "representable": bool(self.runs),
            "stuck": self.n_stuck if self.runs else None,
            "updates": self.updates,
            "seconds": self.seconds,
            "errors": self.errors,
            "paper": self.reported and self.reported._asdict(),
            "runs": [run._asdict() for run in self.runs],
        }
