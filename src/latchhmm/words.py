"""Small pieces of the messages about a log."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import SupportsIndex


@dataclass(frozen=True)
class Tally:
    """A remark with a count, such as `3 cases left out`, which the parts of a log can add up."""

    number: int
    noun: str
    after: str
    before: str = ""
    examples: str = ""  # those of the first part serve for all

    def __str__(self) -> str:
        return (
            f"{self.before} {counted(self.number, self.noun)} {self.after}{self.examples}".strip()
        )


@dataclass
class Remarks:
    """What reading has to say: `notes` join the summary line, and `warnings` stand alone."""

    notes: list[str | Tally] = field(default_factory=list)
    warnings: list[str | Tally] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)  # columns left out, and why

    def add(self, other: "Remarks") -> None:
        self.notes += other.notes
        self.warnings += other.warnings
        self.unused |= other.unused


def added_up(remarks: Iterable[str | Tally]) -> list[str]:
    """Each remark once, in words. Tallies of the same thing become one."""
    merged: dict[object, str | Tally] = {}
    for remark in remarks:
        key = remark if isinstance(remark, str) else (remark.before, remark.noun, remark.after)
        first = merged.get(key)
        if isinstance(first, Tally) and isinstance(remark, Tally):
            merged[key] = replace(first, number=first.number + remark.number)
        else:
            merged[key] = remark
    return list(map(str, merged.values()))


def counted(number: SupportsIndex, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]}...{text[-1]}"


def listed(values: Iterable[object], most: int = 12) -> str:
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def duration_text(seconds: float) -> str:
    """In the largest unit that measures it exactly."""
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds >= size and seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.10g}s"
